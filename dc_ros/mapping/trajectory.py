"""The camera's pose for each frame of a drive, all in one frame."""

import numpy as np

from dc_ros.geometry.motion import along
from dc_ros.geometry.rigid import invert
from dc_ros.stream.result import Result
from dc_ros.world.poses import Tracking
from dc_ros.world.world import Placed

BRIDGED_S = 0.35  # at the last velocity, where nothing tells the motion
NO_POSE = "no pose: TF has no odometry, and the sweeps alone do not show the motion. Record /tf, with odometry"


class Trajectory:
    """It starts in the odometry frame or, without one, in the LiDAR's. Each step is the best that is known.

    Once the motion has been unknown for too long, no later frame has a pose: a guess would bend all that follows.
    """

    def __init__(self) -> None:
        self._last: tuple[Placed, np.ndarray] | None = None  # a sweep, and map_from_lidar at its middle
        self._twist: np.ndarray | None = None
        self._unknown_s, self._lost = 0.0, False
        self.without_pose = 0  # frames

    def map_from_camera(self, result: Result) -> np.ndarray | None:
        placed = result.job.sightings[0].placed
        if self._last is None:
            pose = np.eye(4) if placed.motion.odom_from_lidar is None else placed.motion.odom_from_lidar
        elif not self._lost and (step := self._step(self._last[0], placed, result.memory)) is not None:
            pose = self._last[1] @ step
        else:
            self._lost, self.without_pose = True, self.without_pose + 1
            return None
        self._last, self._twist = (placed, pose), self._twist if placed.motion.twist is None else placed.motion.twist
        return pose @ invert(result.projected.camera_from_sweeps[0])

    def _step(self, last: Placed, placed: Placed, memory: Tracking) -> np.ndarray | None:
        if last.lidar != placed.lidar:
            return None
        seconds, unknown_s, self._unknown_s = (placed.middle_ns - last.middle_ns) / 1e9, self._unknown_s, 0.0
        before, after = last.world_from_lidar, placed.world_from_lidar
        tracked = memory.tracked or memory is Tracking.STANDING or placed is last
        if before is not None and after is not None and tracked and placed.started_ns == last.started_ns:
            return invert(before) @ after
        before, after = last.motion.odom_from_lidar, placed.motion.odom_from_lidar
        if before is not None and after is not None and not placed.motion.jumped:
            return invert(before) @ after
        twist = self._twist if placed.motion.twist is None else placed.motion.twist
        self._unknown_s = unknown_s + abs(seconds) * (placed.motion.twist is None or abs(seconds) > BRIDGED_S)
        return along(twist, seconds) if twist is not None and self._unknown_s < BRIDGED_S else None
