"""The world around the robot as an occupancy grid."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.points import sector_of, transformed
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.kernels import F, kernel
from dc_ros.navigation.scan import Free
from dc_ros.world.beams import COLUMNS

CELL_M, CELLS = 0.05, 280
OCCUPIED, FREE, UNKNOWN = 100, 0, -1  # as nav_msgs has them


class Grid(NamedTuple):
    cells: np.ndarray  # int8 [y, x]
    cell_m: float
    frame_from_grid: np.ndarray  # the grid's origin is the corner of its first cell, on the floor


def grid_of(
    marks: np.ndarray, ground: np.ndarray, frees: Sequence[Free], frame_from_level: np.ndarray, floor_z: float
) -> Grid:
    """`marks` and the returns on the `ground` are in the level frame. Cells are aligned with the other frame."""
    foot = frame_from_level @ (0, 0, floor_z, 1)
    frame_from_grid = rigid(np.eye(3), (*((np.round(foot[:2] / CELL_M) - CELLS // 2) * CELL_M), foot[2]))
    grid_from_level, cells = invert(frame_from_grid) @ frame_from_level, np.full((CELLS, CELLS), UNKNOWN, np.int8)
    # Rings pass over the floor some centimetres apart.
    trodden = cv2.morphologyEx(_taken(transformed(grid_from_level, ground)), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    for free in frees:
        _sweep_free(trodden, free.reach, (free.own_from_level @ invert(grid_from_level)).astype(F))
    cells[trodden > 0] = FREE
    cells[_taken(transformed(grid_from_level, marks)) > 0] = OCCUPIED
    return Grid(cells, CELL_M, frame_from_grid)


@kernel
def _taken(points: np.ndarray) -> np.ndarray:
    taken = np.zeros((CELLS, CELLS), np.uint8)
    for i in range(len(points)):
        column, row = points[i, 0] / CELL_M, points[i, 1] / CELL_M
        if min(column, row) >= 0 and max(column, row) < CELLS:
            taken[int(row), int(column)] = 1
    return taken


@kernel
def _sweep_free(free: np.ndarray, reach: np.ndarray, own_from_grid: np.ndarray) -> None:
    for row in range(CELLS):
        for column in range(CELLS):
            a, b = F((column + 0.5) * CELL_M), F((row + 0.5) * CELL_M)
            x = own_from_grid[0, 0] * a + own_from_grid[0, 1] * b + own_from_grid[0, 3]
            y = own_from_grid[1, 0] * a + own_from_grid[1, 1] * b + own_from_grid[1, 3]
            sector = sector_of(x, y, COLUMNS)
            free[row, column] |= reach[sector, 0] ** 2 <= x * x + y * y < reach[sector, 1] ** 2
