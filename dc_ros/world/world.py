"""The scene: every sweep of every LiDAR, located and remembered."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dc_ros.geometry.motion import along, carried, to_camera
from dc_ros.msgs.sweep import Sweep
from dc_ros.world.beams import Ranges
from dc_ros.world.memory import SURVEYED, Memory, Remembered, thinned
from dc_ros.world.point_times import PointTimes
from dc_ros.world.poses import LONGEST_GAP_S, Fix, Odometry, Tracking
from dc_ros.world.registration import SAMPLED
from dc_ros.world.tf_motion import Compensation, Motion

BY_LIDAR = "compensated by LiDAR odometry"


@dataclass(eq=False)
class Placed:
    """A sweep and what TF says of it. `Scene.add` corrects that, and fills in the rest."""

    sweep: Sweep
    motion: Motion
    lidar: str = ""
    arrival_s: float = 0.0
    leads: bool = True  # its LiDAR is the one that is tracked
    lead_from_lidar: np.ndarray | None = None  # for any other, where it is known
    point_times: PointTimes | None = None

    middle_ns: int = field(init=False)  # the instant of its pose
    tracking: Tracking = Tracking.OFF
    world_from_lidar: np.ndarray | None = None
    loosest: np.ndarray = field(default_factory=lambda: np.zeros(3))  # the direction that the sweeps measure least
    ranges: Ranges | None = None
    memory: tuple[Remembered, ...] = ()  # as it was when this sweep came
    tracked_since_ns: int = 0  # sweeps from before are in place only if the robot has stood
    started_ns: int = 0  # poses from before are in another world

    def __post_init__(self) -> None:
        self.middle_ns = self.sweep.middle_ns

    def deskewed(self, most: int) -> np.ndarray:
        """At most that many of its points, at its middle."""
        seconds = self.sweep.seconds_after(self.middle_ns)
        seconds = thinned(seconds, most) if seconds.ndim else seconds
        return to_camera(thinned(self.sweep.points, most), np.eye(4), self.motion.twist, seconds)


class Scene:
    def __init__(self, memory_s: float) -> None:
        self._memory = Memory(memory_s) if memory_s else None
        self._odometry = Odometry()
        self._lead: Placed | None = None
        self._chores: list[Callable[[], None]] = []

    def add(self, placed: Placed) -> None:
        """Does only what the sweep's own frames need. `tidy` does the rest."""
        self.tidy()
        if placed.point_times and (twist := self._best_twist(placed)) is not None:
            placed.sweep = placed.point_times.checked(placed.sweep, twist)
        if self._memory is None or not len(placed.sweep.points):
            return
        if placed.leads:
            self._locate(placed, self._memory)
        else:
            self._place_beside_lead(placed)
        if (pose := placed.world_from_lidar) is not None:
            memory = self._memory
            placed.memory = memory.sweeps
            placed.ranges = ranges = memory.add(placed.lidar, placed.middle_ns, placed.deskewed(SURVEYED), pose)
            self._chores.append(lambda: memory.forget_seen_through(ranges, placed.middle_ns, pose))

    def tidy(self) -> None:
        """Call this when no frame is waiting."""
        while self._chores:
            self._chores.pop(0)()

    def _best_twist(self, placed: Placed) -> np.ndarray | None:
        lead = self._lead
        if placed.motion.twist is not None or placed.motion.state is Compensation.OFF:
            return placed.motion.twist
        if lead is None or lead.motion.twist is None or abs(placed.middle_ns - lead.middle_ns) > LONGEST_GAP_S * 1e9:
            return None
        if placed.leads:
            return lead.motion.twist if lead.lidar == placed.lidar and lead.middle_ns < placed.middle_ns else None
        return None if placed.lead_from_lidar is None else carried(lead.motion.twist, placed.lead_from_lidar)

    def _locate(self, placed: Placed, memory: Memory) -> None:
        last, from_tf = self._lead, placed.motion
        if last and last.lidar != placed.lidar:
            self._odometry = Odometry()
        guessed = self._best_twist(placed)
        placed.motion = from_tf._replace(twist=guessed)
        fix = self._odometry.locate(placed.deskewed(SAMPLED), placed.sweep.stamp_ns, from_tf)
        placed.motion = _motion_after(fix, from_tf)
        placed.tracking, placed.world_from_lidar, self._lead = fix.tracking, fix.world_from_lidar, placed
        placed.loosest = self._odometry.loosest

        # Until its velocity is first measured, a LiDAR's sweeps and the map made of them are still skewed.
        was_skewed = guessed is None and placed.motion.twist is not None
        if last and fix.tracking.continues:
            tracked = fix.tracking.tracked and not was_skewed
            placed.tracked_since_ns = last.tracked_since_ns if tracked else placed.middle_ns
            placed.started_ns = last.started_ns
        else:
            memory.clear()
            placed.tracked_since_ns = placed.started_ns = placed.middle_ns
        odometry = self._odometry
        self._chores.append(lambda: odometry.update_map(placed.deskewed(SAMPLED) if was_skewed else None))

    def _place_beside_lead(self, placed: Placed) -> None:
        lead, mount = self._lead, placed.lead_from_lidar
        if placed.motion.twist is None and (twist := self._best_twist(placed)) is not None:
            placed.motion = Motion(Compensation.DONE, BY_LIDAR, twist)
        if lead is None or lead.world_from_lidar is None or mount is None:
            return
        if abs(seconds := (placed.middle_ns - lead.middle_ns) / 1e9) < LONGEST_GAP_S:
            since = np.eye(4) if lead.motion.twist is None else along(lead.motion.twist, seconds)
            placed.world_from_lidar = lead.world_from_lidar @ since @ mount
            placed.tracking, placed.started_ns = lead.tracking, lead.started_ns
            placed.tracked_since_ns = lead.tracked_since_ns


def _motion_after(fix: Fix, from_tf: Motion) -> Motion:
    """The sweeps' own velocity stands in where TF has none, or one that they contradict."""
    doubted = from_tf.twist is None or fix.tracking is Tracking.CONTRADICTED
    if fix.twist is None or not doubted or from_tf.state is Compensation.OFF:
        return from_tf
    if from_tf.state is Compensation.FAILED:  # odometry that fails is still worth a warning
        return Motion(Compensation.FAILED, f"{BY_LIDAR}, and otherwise {from_tf.note}", fix.twist)
    return Motion(Compensation.DONE, BY_LIDAR, fix.twist)
