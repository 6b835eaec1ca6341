"""One LiDAR's point times: filled in where the driver gives none, and set aside where the cloud is deskewed."""

import statistics
from collections import deque
from dataclasses import replace

import numpy as np

from dc_ros.geometry import motion
from dc_ros.msgs.clouds import USUAL_SWEEP_S
from dc_ros.msgs.sweep import Sweep, Timing
from dc_ros.world.spin import WHOLE, Spin, find_spin, is_skewed

SURE = 5  # sweeps that must agree, before only one in RECHECK is examined
RECHECK = 20
SEAM_DRIFT = np.radians(45)  # from one sweep to the next, at most


class PointTimes:
    def __init__(self, deskewed: bool) -> None:
        """`deskewed` is the user's word for it."""
        self._told = deskewed
        self._periods_s: deque[float] = deque(maxlen=9)
        self._ages_s: deque[float] = deque(maxlen=9)
        self._last_ns = 0
        self._seam: float | None = None  # the azimuth at which the last sweep began
        self._steady_seams = SURE
        self._skewed_votes, self._sweeps = 0, 0

    @property
    def period_s(self) -> float:
        return statistics.median(self._periods_s) if self._periods_s else USUAL_SWEEP_S

    def arrived(self, sweep: Sweep, age_s: float | None) -> None:
        """`age_s` is how long after its stamp the sweep came, if that is known."""
        if 0 < sweep.stamp_ns - self._last_ns <= 2 * 10**9:
            self._periods_s.append((sweep.stamp_ns - self._last_ns) / 1e9)
        self._last_ns = sweep.stamp_ns
        if age_s is not None and -0.05 < age_s < 0.5:
            self._ages_s.append(age_s)

    def filled_in(self, sweep: Sweep, kitti: bool) -> Sweep:
        if sweep.times_s is not None or self._told or sweep.planar or sweep.timing is Timing.DESKEWED:
            return sweep
        if kitti:
            return replace(sweep, times_s=motion.kitti_sweep_times(sweep.points), timing=Timing.KITTI)
        if (spin := find_spin(sweep.points)) is None:
            return sweep
        before, self._seam = self._seam, spin.start if spin.span > WHOLE else None
        moved = before is not None and self._seam is not None and np.cos(self._seam - before) < np.cos(SEAM_DRIFT)
        self._steady_seams = 0 if moved else self._steady_seams + 1
        if self._steady_seams < SURE:  # the clouds do not come once a turn, so a turn's length is not known
            return sweep
        return replace(sweep, times_s=self._assumed(spin, sweep.points), timing=Timing.AZIMUTH)

    def checked(self, sweep: Sweep, twist: np.ndarray) -> Sweep:
        """The sweep without its times, if it is deskewed already."""
        self._sweeps += 1
        due = abs(self._skewed_votes) < SURE or self._sweeps % RECHECK == 0
        if due and not self._told and sweep.times_s is not None and len(sweep.points):
            skewed = is_skewed(sweep.points, sweep.times_s, twist, by_seam=sweep.timing is Timing.AZIMUTH)
            if skewed is not None:
                self._skewed_votes = int(np.clip(self._skewed_votes + (1 if skewed else -1), -SURE, SURE))
        if sweep.planar or (not self._told and self._skewed_votes >= 0):
            return sweep
        kept: np.ndarray | slice = slice(None)
        if sweep.times_s is not None:  # deskewing spreads the zeros of missing returns along the LiDAR's path
            kept = np.linalg.norm(sweep.points - sweep.times_s[:, None] * twist[:3], axis=1) > motion.BLIND_M
        rings = None if sweep.rings is None else sweep.rings[kept]
        return replace(sweep, points=sweep.points[kept], rings=rings, times_s=None, timing=Timing.DESKEWED)

    def _assumed(self, spin: Spin, points: np.ndarray) -> np.ndarray:
        """A cloud that comes a sweep after its stamp is stamped at its start; one that comes at once, at its end."""
        age_s = float(np.median(self._ages_s)) if self._ages_s else None
        # A long period may only mean that sweeps are left out, unless each takes that long to arrive.
        whole = self.period_s < 1.25 * USUAL_SWEEP_S or (age_s or 0) > 0.8 * self.period_s
        sweep_s = self.period_s if whole else USUAL_SWEEP_S
        if age_s is None or age_s > sweep_s / 2:
            stamp_phase = 0.0
        else:  # a cropped sweep has no seam to tell it from a simulator's, which is taken in an instant
            stamp_phase = 1.0 if spin.span > WHOLE else 0.5
        return (spin.phases(points) - np.float32(stamp_phase)) * np.float32(sweep_s)
