"""A sweep with its place in the world, and the step from one to another."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import to_camera
from dc_ros.geometry.points import thinned
from dc_ros.geometry.rigid import invert
from dc_ros.msgs.sweep import Sweep
from dc_ros.rig.mounting import Base
from dc_ros.world.beams import Beams
from dc_ros.world.floor import Plane
from dc_ros.world.ground import Ground, Limits
from dc_ros.world.point_times import PointTimes
from dc_ros.world.poses import Fix, Tracking
from dc_ros.world.tf_motion import Motion


class Rig(NamedTuple):
    """What else is where, as a LiDAR sees it."""

    base: Base | None = None
    cameras: tuple[np.ndarray, ...] = ()  # camera_from_lidar of each
    lead_from_lidar: np.ndarray | None = None  # if another LiDAR leads


class Shape(NamedTuple):
    """What the robot is, and what it can drive over."""

    limits: Limits
    height_m: float
    box: np.ndarray | None  # [2, 3]: its body's corners, in the frame on the floor
    min_range_m: float  # what is nearer to a camera is its body too


class Survey(NamedTuple):
    """What a sweep has measured, in a level frame at its LiDAR."""

    lidar_from_level: np.ndarray
    floor: Plane  # in the LiDAR's own frame
    beams: Beams
    ground: Ground
    returns: np.ndarray  # [n, 3], without the robot's body
    heights: np.ndarray  # of those that are obstacles; 0 for the others
    brinks: np.ndarray  # [n, 3]: where a beam found no ground at the level before a drop
    edges: np.ndarray  # [n, 3]: the strips before those, in which the edge lies


@dataclass(eq=False)
class Placed:
    """A sweep and what TF says of it. `World.add` corrects that, and fills in the rest."""

    sweep: Sweep
    motion: Motion
    lidar: str = ""
    arrival_s: float = 0.0
    leads: bool = True  # its LiDAR is the one that is tracked
    rig: Rig = field(default_factory=Rig)
    point_times: PointTimes | None = None

    middle_ns: int = field(init=False)  # the instant of its pose
    fix: Fix | None = None
    tracked_since_ns: int = 0  # every step since then is known
    started_ns: int = 0  # poses from before are in another world
    guessed_s: float = 0.0  # for how long its pose has been carried on by the last velocity
    returns: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))  # deskewed; NaN for none
    survey: Survey | None = None

    def __post_init__(self) -> None:
        self.middle_ns = self.sweep.middle_ns

    @property
    def tracking(self) -> Tracking:
        return self.fix.tracking if self.fix else Tracking.OFF

    @property
    def world_from_lidar(self) -> np.ndarray:
        assert self.fix
        return self.fix.world_from_lidar

    @property
    def world_from_level(self) -> np.ndarray:
        assert self.survey
        return self.world_from_lidar @ self.survey.lidar_from_level

    def deskewed(self, most: int) -> np.ndarray:
        """At most that many of its points, at its middle."""
        seconds = self.sweep.seconds_after(self.middle_ns)
        seconds = thinned(seconds, most) if seconds.ndim else seconds
        return to_camera(thinned(self.sweep.points, most), np.eye(4), self.motion.twist, seconds)


def step_by_tf(last: Placed, placed: Placed) -> np.ndarray | None:
    """The LiDAR's pose at one sweep's middle, from that at an earlier one's."""
    start, end = last.motion, placed.motion
    if start.odom_from_lidar is None or end.odom_from_lidar is None or start.odom != end.odom or end.jumped:
        return None
    return invert(start.odom_from_lidar) @ end.odom_from_lidar


def step_between(last: Placed, placed: Placed) -> np.ndarray | None:
    """The same as the world has it, or else as TF does. None where neither knows."""
    if last.fix and placed.tracking.tracked and placed.tracked_since_ns <= last.middle_ns:
        return invert(last.world_from_lidar) @ placed.world_from_lidar
    return step_by_tf(last, placed)
