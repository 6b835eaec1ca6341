"""The camera's pose for each frame of a drive, and the frame that the drive is written in."""

import numpy as np

from dc_ros.geometry.rigid import invert
from dc_ros.stream.result import Result
from dc_ros.world.poses import Tracking
from dc_ros.world.tracker import BRIDGED_S

NO_POSE = "no pose: TF has no odometry, and the sweeps alone do not show the motion. Record /tf, with odometry"

SETTLING_NS = 350_000_000


class Trajectory:
    """Once the motion has been unknown for too long, no later frame has a pose: a guess would bend all that follows."""

    def __init__(self) -> None:
        self._started_ns: int | None = None
        self._first_ns, self._in_odom = 0, False
        self.settling = True  # LiDAR odometry may take a few sweeps to find its first velocity
        self.begins = False  # with the last frame, so that the poses of any earlier ones are void
        self.map_from_world = np.eye(4)  # odom, once TF has it. Until then it is level, at the LiDAR's first place
        self.without_pose = 0  # frames

    def world_from_camera(self, result: Result) -> np.ndarray | None:
        lead = result.job.sightings[0].placed
        self._first_ns = self._first_ns or lead.middle_ns
        self.settling = 0 <= lead.middle_ns - self._first_ns < SETTLING_NS and not self._in_odom
        found_late = self.settling and lead.started_ns != self._started_ns and lead.tracking.tracked
        self.begins = self._started_ns is None or found_late
        if self.begins:
            self._started_ns, self.map_from_world = lead.started_ns, invert(lead.world_from_level)
            self.without_pose = 0
        elif lead.started_ns != self._started_ns or (
            self.without_pose or (lead.guessed_s > BRIDGED_S and result.memory is not Tracking.STANDING)
        ):
            self.without_pose += 1
            return None
        if not self._in_odom and (odom_from_lidar := lead.motion.odom_from_lidar) is not None:
            self._in_odom, self.map_from_world = True, odom_from_lidar @ invert(lead.world_from_lidar)
        return result.projected.world_from_camera
