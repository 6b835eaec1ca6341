"""Near obstacles as upright columns, which are held until a beam looks where they stood.

So a low box stays marked between two rings and under the lowest one, and someone who has left does not.
"""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.rigid import apply
from dc_ros.kernels import F, kernel
from dc_ros.world.beams import sector_of

CELL_M, CELLS = 0.05, 320  # so columns are held within 8 m
AROUND = np.ones((9, 9), np.uint8)  # the cells that a column takes its top and bottom from, so that a foot has a body
SECTORS = 360
STANDS_BELOW_M = 0.4  # what reaches this low is taken to stand on the ground
TOUCH_M, RAISED_M = F(0.1), F(0.05)  # a return this near a column and this far above the ground is on it
TALLER_M = F(0.15)  # a return this far above a column shows it to be the foot of something that the LiDAR sees
BODY_M, LIMB_M = 0.3, 1.0  # how tall a body is at least, and how far its parts reach
LEFT_M = 0.3  # a body has left if nothing is this near its place: beams may just miss a table's leg
BETWEEN_BEAMS_S = 5.0  # how long a column is held that the LiDAR could hit, and does not
KEPT, OUT_OF_FIELD, SUPERSEDED, GONE = range(4)


class Columns(NamedTuple):
    points: np.ndarray  # [n, 3]: one mark of each
    heights: np.ndarray  # of those, above the ground
    spans: np.ndarray  # [n, 2]: the bottom and the top, from the mark. The bottom is -inf for what stands on the ground
    ages_s: np.ndarray
    found_at: np.ndarray  # [n, 3]: where each was then, from the robot

    @staticmethod
    def none() -> "Columns":
        return Columns(np.empty((0, 3), F), np.empty(0, F), np.empty((0, 2), F), np.empty(0, F), np.empty((0, 3), F))

    @staticmethod
    def of(marks: np.ndarray, heights: np.ndarray) -> "Columns":
        """From measured returns."""
        chosen, cells, bottoms, tops = _extents(marks)
        points, heights = marks[chosen], heights[chosen]
        spans = np.c_[cv2.erode(bottoms, AROUND).flat[cells], cv2.dilate(tops, AROUND).flat[cells]] - points[:, 2:]
        spans[heights + spans[:, 0] < STANDS_BELOW_M, 0] = -np.inf
        return Columns(points, heights, spans, np.zeros(len(points), F), points)

    @staticmethod
    def of_drops(marks: np.ndarray, height_m: float) -> "Columns":
        """Their marks are `height_m` above the ground, where no beam says anything of a drop."""
        spans = np.tile(np.array([-np.inf, -height_m], F), (len(marks), 1))
        return Columns(marks, np.full(len(marks), height_m, F), spans, np.zeros(len(marks), F), marks)

    def only(self, chosen: np.ndarray) -> "Columns":
        return Columns(*(part[chosen] for part in self))

    def moved(self, pose: np.ndarray, seconds: float = 0) -> "Columns":
        return self._replace(points=apply(pose.astype(F), self.points), ages_s=self.ages_s + F(seconds))

    def joined(self, *older: "Columns") -> "Columns":
        """One a cell, and the newer where there are two."""
        every = Columns(*map(np.concatenate, zip(self, *older, strict=True)))
        return every.only(_first_in_cell(every.points))

    def held(
        self, returns: np.ndarray, heights: np.ndarray, lidar_m: float, moving: bool, ahead: np.ndarray
    ) -> "Columns":
        """Those that a sweep does not refute. Any that is not `ahead`, in the camera's view, must be out of its field.

        A standing LiDAR aims just where it hit before. The beam of a moving one that grazes a top says nothing.
        """
        verdicts = _judge(self.points, self.spans, returns, heights, F(lidar_m), F(-0.02 if moving else 0.01))
        kept = (verdicts == OUT_OF_FIELD) | ((verdicts == KEPT) & ahead & (self.ages_s < BETWEEN_BEAMS_S))
        # No beam may ever aim at a sliver of something, such as a car's mirror, so it goes with the body.
        tall = self.spans[:, 1] - np.maximum(self.spans[:, 0], -self.heights) > BODY_M
        if len(bodies := self.points[(verdicts == GONE) & tall]):
            left = bodies[~beside(bodies, returns[heights > BODY_M], LEFT_M)]
            kept &= ~(beside(self.points, left, LIMB_M) & np.isfinite(self.spans[:, 0]))
        # The robot's own body is found again in the same place, and must leave no trail behind it.
        if (behind := kept & (self.points[:, 0] < 0)).any():
            kept &= ~(behind & beside(self.found_at, returns[heights > RAISED_M], 0.0))
        return self.only(kept)


@kernel
def _cells(points: np.ndarray) -> np.ndarray:
    """Flat indices, or -1."""
    cells = np.empty(len(points), np.int64)
    for n in range(len(points)):
        i, j = points[n, 0] / F(CELL_M) + F(CELLS / 2), points[n, 1] / F(CELL_M) + F(CELLS / 2)
        cells[n] = int(i) * CELLS + int(j) if min(i, j) >= 0 and max(i, j) < CELLS else -1
    return cells


@kernel
def _first_in_cell(points: np.ndarray) -> np.ndarray:
    cells, taken, first = _cells(points), np.zeros(CELLS * CELLS, np.bool_), np.zeros(len(points), np.bool_)
    for n in range(len(points)):
        if cells[n] >= 0 and not taken[cells[n]]:
            first[n] = taken[cells[n]] = True
    return np.flatnonzero(first)


@kernel
def _extents(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A point of each cell that has any, those cells, and the least and greatest z in every cell."""
    cells, chosen = _cells(points), _first_in_cell(points)
    bottoms, tops = np.full(CELLS * CELLS, 1e6, F), np.full(CELLS * CELLS, -1e6, F)
    for n in range(len(points)):
        cell = cells[n]
        if cell >= 0:
            bottoms[cell], tops[cell] = min(bottoms[cell], points[n, 2]), max(tops[cell], points[n, 2])
    return chosen, cells[chosen], bottoms.reshape(CELLS, CELLS), tops.reshape(CELLS, CELLS)


@kernel
def _judge(
    points: np.ndarray, spans: np.ndarray, returns: np.ndarray, heights: np.ndarray, lidar_m: float, margin_m: float
) -> np.ndarray:
    count = len(points)
    first, following = np.full(SECTORS, -1, np.int32), np.empty(count, np.int32)  # a list of each sector's columns
    distances, low, high = np.empty(count, F), np.empty(count, F), np.empty(count, F)  # the last two as beams' slopes
    for n in range(count):
        sector = sector_of(points[n, 0], points[n, 1], SECTORS)
        following[n], first[sector] = first[sector], n
        distances[n] = np.hypot(points[n, 0], points[n, 1]) + F(1e-3)
        low[n] = (points[n, 2] + spans[n, 0] - margin_m - lidar_m) / distances[n]
        high[n] = (points[n, 2] + spans[n, 1] + margin_m - lidar_m) / distances[n]

    aimed, touched, taller = np.zeros(count, np.bool_), np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    beneath, over = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    for i in range(len(returns)):
        n = first[sector_of(returns[i, 0], returns[i, 1], SECTORS)]
        if n < 0:
            continue
        distance = np.sqrt(returns[i, 0] ** 2 + returns[i, 1] ** 2) + F(1e-3)
        slope = (returns[i, 2] - lidar_m) / distance
        while n >= 0:
            beneath[n] |= slope <= high[n]
            over[n] |= slope >= low[n]
            if low[n] <= slope <= high[n]:
                aimed[n] = True
                touched[n] |= abs(distance - distances[n]) < TOUCH_M and heights[i] > RAISED_M
            taller[n] |= abs(distance - distances[n]) < 2 * TOUCH_M and (slope - high[n]) * distance > TALLER_M
            n = following[n]
    verdicts = np.empty(count, np.uint8)
    for n in range(count):
        if aimed[n] and (taller[n] or not touched[n]):
            verdicts[n] = SUPERSEDED if taller[n] or touched[n] else GONE
        else:
            verdicts[n] = KEPT if beneath[n] and over[n] else OUT_OF_FIELD
    return verdicts


@kernel
def beside(points: np.ndarray, others: np.ndarray, reach_m: float) -> np.ndarray:
    """Which points, seen from above, are within about that reach of one of the others. None is beyond 20 m."""
    side, cells, reach = 0.1, 400, round(reach_m / 0.1)
    taken, near = np.zeros((cells, cells), np.uint8), np.zeros(len(points), np.bool_)
    for n in range(len(others)):
        i, j = int(others[n, 0] / side + cells / 2), int(others[n, 1] / side + cells / 2)
        if min(i, j) >= reach and max(i, j) < cells and taken[i, j] < 2:
            for row in range(i - reach, min(i + reach + 1, cells)):
                for column in range(j - reach, min(j + reach + 1, cells)):
                    taken[row, column] |= 1
            taken[i, j] = 3  # so that the next point in this cell costs nothing
    for n in range(len(points)):
        i, j = int(points[n, 0] / side + cells / 2), int(points[n, 1] / side + cells / 2)
        near[n] = min(i, j) >= 0 and max(i, j) < cells and taken[i, j] > 0
    return near
