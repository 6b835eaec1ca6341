"""What moves does so as a whole: no beam may ever aim at a hand or a shoe, so they go with their body."""

from typing import NamedTuple

import numpy as np

from dc_ros.kernels import F, U, inline, kernel
from dc_ros.world.beams import HIT, SEEN_THROUGH

CELL_M, CELLS = F(0.1), 256
LEAST_VOTES, LEAST_SHARE = 6, 0.4
LIMBS = 2  # cells


class Bodies(NamedTuple):
    """The columns around a sensor whose upright faces a sweep has mostly seen through."""

    cells: np.ndarray

    @staticmethod
    def of(points: np.ndarray, down_up: np.ndarray, verdicts: np.ndarray) -> "Bodies":
        return Bodies(_voted(points, down_up, verdicts))

    def hold(self, points: np.ndarray) -> np.ndarray:
        return _within(self.cells, points)


@inline
def _cell(coordinate: float) -> int:
    return U(min(max(np.int32(coordinate / CELL_M + F(CELLS / 2)), 0), CELLS - 1))


@kernel
def _voted(points: np.ndarray, down_up: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    votes, bodies = np.zeros((2, CELLS, CELLS), np.int16), np.zeros((CELLS, CELLS), np.bool_)
    for i in range(len(points)):
        if down_up[i, 1] > 0 and verdicts[i] <= HIT:
            votes[U(verdicts[i]), _cell(points[i, 0]), _cell(points[i, 1])] += 1
    for row in range(LIMBS + 1, CELLS - LIMBS - 1):  # the border has all that lies beyond it
        for column in range(LIMBS + 1, CELLS - LIMBS - 1):
            if votes[SEEN_THROUGH, row, column]:
                through = hit = 0
                for n in range(9):
                    y, x = row + n // 3 - 1, column + n % 3 - 1
                    through, hit = through + votes[SEEN_THROUGH, y, x], hit + votes[HIT, y, x]
                if through >= max(LEAST_VOTES, LEAST_SHARE * (through + hit)):
                    bodies[row - LIMBS : row + LIMBS + 1, column - LIMBS : column + LIMBS + 1] = True
    return bodies


@kernel
def _within(bodies: np.ndarray, points: np.ndarray) -> np.ndarray:
    inside = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        inside[i] = bodies[_cell(points[i, 0]), _cell(points[i, 1])]
    return inside
