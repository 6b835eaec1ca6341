"""What the store keeps, and how finely. Things age as the robot drives, so waiting makes nothing older."""

from collections import deque

import numpy as np

from dc_ros.kernels import F, kernel
from dc_ros.world.surfaces import COARSE, DROPPED, FINE

HELD_M, FINE_M = F(8), F(3)  # obstacles are held within the first distance, and in full detail within the second
GROUND_WITHIN_M, GROUND_FOR_M = F(5), 5.0  # of the robot; and of travel, after which the poses have drifted
WIDEST_VIEW = F(0.5)  # the cosine of the angle from a camera's axis
DRIVING_M_S, STANDING_M_S = 0.1, 0.03  # time counts in full from the first speed, and not at all below the second
MOST_ELEMENTS = 400_000


class Retention:
    def __init__(self, memory_s: float) -> None:
        self._memory_s = memory_s
        self._readings = deque([(0.0, 0.0)])  # the seconds and the metres driven, back to `memory_s` ago

    @property
    def odometer_m(self) -> float:
        return self._readings[-1][1]

    def advance(self, step_m: float, seconds: float) -> None:
        driven_s, odometer_m = self._readings[-1]
        if step_m > STANDING_M_S * seconds:
            self._readings.append((driven_s + min(seconds, step_m / DRIVING_M_S), odometer_m + step_m))
        while self._readings[0][0] < driven_s - self._memory_s:
            self._readings.popleft()

    def detail(self, traits: np.ndarray, places: np.ndarray, views: np.ndarray, height_m: float) -> np.ndarray:
        """The obstacles around the robot up to that height are kept, and the ground that it is on.

        So is all that is recent, if it lies about one of the cameras' axes, the `views`.
        """
        recent_m = self._readings[0][1]
        return _detail(
            traits, places, views, F(height_m), F(recent_m), F(min(recent_m, self.odometer_m - GROUND_FOR_M))
        )


@kernel
def _detail(
    traits: np.ndarray, places: np.ndarray, views: np.ndarray, height_m: float, recent_m: float, ground_since_m: float
) -> np.ndarray:
    detail = np.full(len(traits), DROPPED, np.uint8)
    for i in range(min(len(traits), MOST_ELEMENTS)):  # the oldest are last
        own, x, y, z = traits[i], places[i, 0], places[i, 1], places[i, 2]
        square, viewed, obstacle = x * x + y * y, not len(views), (own.height > 0) | own.brink
        for n in range(len(views)):
            along = views[n, 0] * x + views[n, 1] * y + views[n, 2] * z
            viewed |= along * abs(along) > WIDEST_VIEW**2 * (square + z * z)
        held = obstacle & (square < HELD_M**2) & (own.height <= height_m)
        trodden = (not obstacle) & (square < GROUND_WITHIN_M**2) & (own.seen_m >= ground_since_m)
        fine = viewed & (own.seen_m >= recent_m) | held & (square < FINE_M**2)
        detail[i] = FINE if fine else COARSE if held | trodden else DROPPED
    return detail
