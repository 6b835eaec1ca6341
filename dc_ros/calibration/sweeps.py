"""From the world's sweeps to scans and steps."""

from dc_ros.calibration.footage import Scan
from dc_ros.msgs.sweep import Sweep


def scan_of(sweep: Sweep, most: int = 30_000) -> Scan:
    return Scan.of(sweep.stamp_ns / 1e9, sweep.points, sweep.times_s, most)
