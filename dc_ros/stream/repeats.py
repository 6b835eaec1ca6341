"""Telling a frozen driver, which repeats one message under new stamps, from a noise-free simulator.

Both repeat themselves. A sensor is called frozen only where a simulator could not have done the same.
"""

from collections import deque
from collections.abc import Iterable
from itertools import combinations

import cv2
import numpy as np

from dc_ros.geometry.motion import twist_between
from dc_ros.geometry.points import thinned
from dc_ros.world.placed import Placed, step_between

LASTING_NS = 150_000_000  # drivers double a message now and then to keep their rate, and odometry trails a stop
MOVING_M_S = 0.1
NOISE_M = (0.001, 1.0)  # between sweeps, with the gaps of a rosette; more is a simulator's new world
USUAL_RANGE_M = 5.0  # at which a turn counts as a shift


class Repeats:
    """Of one sensor's messages."""

    def __init__(self) -> None:
        self._data = np.empty(0)
        self._since_ns = self._last_ns = 0
        self.frozen = False  # until the data changes

    @property
    def lasting(self) -> bool:
        return self._last_ns - self._since_ns > LASTING_NS

    def add(self, data: np.ndarray, stamp_ns: int) -> bool:
        """Whether it is new."""
        # The sample spares a live sensor the whole comparison.
        new = not (np.array_equal(data[::997], self._data[::997]) and np.array_equal(data, self._data))
        if new or stamp_ns < self._since_ns:
            self._data, self._since_ns, self.frozen = data, stamp_ns, False
        self._last_ns = stamp_ns
        return new

    def moving_meanwhile(self, sweeps: Iterable[Placed]) -> int:
        """How many of them were taken in motion while the data stayed the same."""
        return sum(
            placed.motion.twist is not None and _size(placed.motion.twist) > MOVING_M_S
            for placed in sweeps
            if self._since_ns + LASTING_NS < placed.middle_ns <= self._last_ns
        )


class SweepRepeats(Repeats):
    """Sweeps that were changing may stop doing so only because the robot has stopped."""

    def __init__(self) -> None:
        super().__init__()
        self._distinct: deque[Placed] = deque(maxlen=3)  # noise makes all of them differ, and one jump does not
        self._changes: list[tuple[float, float]] = []  # between those: of the returns, and of the pose (m)

    def judge(self, placed: Placed) -> None:
        if self.add(placed.sweep.points, placed.middle_ns) or not len(placed.sweep.points):
            self._distinct.extend([placed] if len(placed.sweep.points) else [])
            self._changes = []
        elif self.lasting and len(self._distinct) == self._distinct.maxlen and not self.frozen:
            pairs = combinations(self._distinct, 2)
            self._changes = self._changes or [(_change_m(*pair), _step_m(*pair)) for pair in pairs]
            stopped = not self.moving_meanwhile([placed])
            # A step moves the returns on a slanted surface by more than its own length.
            self.frozen = all(
                NOISE_M[0] + (3 * step if stopped else 0) < change < NOISE_M[1] + step for change, step in self._changes
            )


def _change_m(before: Placed, after: Placed) -> float:
    """How far the median return is from any of the sweep before."""
    distances, _ = cv2.batchDistance(thinned(after.sweep.points, 31), before.sweep.points, cv2.CV_32F, K=1)
    return float(np.median(distances))


def _step_m(before: Placed, after: Placed) -> float:
    """Infinite where it is not known."""
    step = step_between(before, after)
    return np.inf if step is None else _size(twist_between(np.eye(4), step, 1))


def _size(twist: np.ndarray) -> float:
    return float(np.linalg.norm(twist[:3]) + USUAL_RANGE_M * np.linalg.norm(twist[3:]))
