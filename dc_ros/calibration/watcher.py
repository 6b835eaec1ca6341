"""Watching one camera's calibration while the robot drives: choosing the views, and keeping to a budget."""

import time
from collections import deque
from concurrent.futures import Executor, Future

import numpy as np

from dc_ros.calibration.finding import Finding
from dc_ros.calibration.footage import Trail
from dc_ros.calibration.pairs import progress
from dc_ros.calibration.slips import Sight, SlipDetector
from dc_ros.world.placed import step_between

VIEW_S, SPACING = 0.19, 0.15  # the least time and progress between views
SHARE, BURST_S = 0.08, 0.4  # of a core, and the CPU time that may be saved up


class Watcher:
    """With an executor, which must have one thread, the work is done there, on SHARE of a core at most."""

    def __init__(self, executor: Executor | None = None) -> None:
        self._executor, self._work = executor, deque[Future]()
        self._detector, self._trail = SlipDetector(), Trail(300)
        self._last: Sight | None = None
        self._kept = -np.inf, np.eye(4)  # when and where
        self._credit_s, self._credited_at_s = BURST_S, -np.inf

    @property
    def finding(self) -> Finding:
        return self._detector.finding

    def offer(self, sight: Sight) -> None:
        last, placed = self._last, sight.placed
        if last and placed is last.placed:
            return
        if last and not _same_rig(last, sight):
            self._detector, last = SlipDetector(), None
        if last is None or placed.middle_ns <= last.placed.middle_ns:
            self._trail, self._kept, last = Trail(300), (-np.inf, np.eye(4)), None
        self._last = sight
        self._trail.add(placed.middle_ns / 1e9, last and step_between(last.placed, placed))

        while self._work and self._work[0].done():
            self._work.popleft().result()
        moved = progress(self._kept[1], self._trail.pose, self._detector.range_m) > SPACING
        if moved and sight.time_s - self._kept[0] > VIEW_S and len(placed.sweep.points) and len(self._work) < 5:
            self._kept = sight.time_s, self._trail.pose
            if self._executor:
                self._work.append(self._executor.submit(self._within_budget, self._detector, sight, self._trail.copy()))
            else:
                self._detector.take(sight, self._trail)

    def _within_budget(self, detector: SlipDetector, sight: Sight, trail: Trail) -> None:
        now_s = sight.placed.arrival_s  # by the stamps, a bag that is played fast would get more than the share
        self._credit_s = min(self._credit_s + SHARE * abs(now_s - self._credited_at_s), BURST_S)
        self._credited_at_s, started_s = now_s, time.thread_time()
        if self._credit_s > -BURST_S:
            detector.take(sight, trail, may_look=self._credit_s > 0)
        self._credit_s -= time.thread_time() - started_s


def _same_rig(first: Sight, second: Sight) -> bool:
    lens = first.rgb.shape == second.rgb.shape and np.array_equal(first.K, second.K)
    mount = np.abs(first.camera_from_lidar - second.camera_from_lidar).max() < 1e-5
    return bool(lens and mount and first.placed.lidar == second.placed.lidar)
