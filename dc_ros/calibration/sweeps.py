"""From the scene's sweeps to scans and steps."""

import numpy as np

from dc_ros.calibration.footage import Scan
from dc_ros.geometry.rigid import invert
from dc_ros.msgs.sweep import Sweep
from dc_ros.world.world import Placed


def scan_of(sweep: Sweep, most: int = 30_000) -> Scan:
    return Scan.of(sweep.stamp_ns / 1e9, sweep.points, sweep.times_s, most)


def step_by_tf(last: Placed, placed: Placed) -> np.ndarray | None:
    """The LiDAR's pose at one sweep's middle, from that at an earlier one's."""
    start, end = last.motion, placed.motion
    if start.odom_from_lidar is None or end.odom_from_lidar is None or start.odom != end.odom or end.jumped:
        return None
    return invert(start.odom_from_lidar) @ end.odom_from_lidar


def step_by_sweeps(last: Placed, placed: Placed) -> np.ndarray | None:
    """The same, as the scene has matched them."""
    if last.world_from_lidar is None or placed.world_from_lidar is None or placed.tracked_since_ns > last.middle_ns:
        return None
    return invert(last.world_from_lidar) @ placed.world_from_lidar if placed.tracking.tracked else None
