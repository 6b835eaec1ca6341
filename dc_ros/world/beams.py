"""A sweep as ranges by direction, which says of any place whether the sweep saw through it."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import moved
from dc_ros.kernels import F, U, inline, kernel

# Bins of about half a degree. Rows are even in the sine of the elevation, and columns are sectors.
ROWS, COLUMNS = 240, 720
WIDEST_RING_GAP = 10  # rows
MARGIN_M, MARGIN_SHARE = F(0.08), F(0.015)  # for noise, and for the error of a pose

# What a sweep says of a place. Where several LiDARs differ, the earliest in this list holds.
SEEN_THROUGH, AGREES, OCCLUDED, UNSEEN, OUTSIDE = range(5)


class Ranges(NamedTuple):
    bounds: np.ndarray  # [row from `first_row`, column, 2]: the least and greatest range around; 0 where unseen
    first_row: int
    field: np.ndarray  # [2, column]: the lowest and highest row that the LiDAR reaches


def ranges_of(points: np.ndarray) -> tuple[Ranges, np.ndarray]:
    """Also whether each point lies on a surface that faces the LiDAR, as obstacles do and the ground does not."""
    bounds, first_row, field, facing = _survey(points)
    return Ranges(bounds, first_row, field), facing


def widest(fields: list[np.ndarray]) -> np.ndarray:
    """One sweep of a rosette leaves out much of its field."""
    lowest, highest = np.stack(fields, axis=1)
    return np.stack([lowest.min(axis=0), highest.max(axis=0)])


@inline
def sector_of(x: float, y: float, sectors: int) -> int:
    """Sectors are even in a cheap stand-in for azimuth."""
    quarter = y / (abs(x) + abs(y) + F(1e-6))
    turn = quarter + F(1) if x >= 0 else F(3) - quarter
    return min(max(int(np.int32(turn * F(sectors / 4))), 0), sectors - 1)


@kernel
def _bins(points: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, column and distance of each point, once moved. It is a loop of its own so that it vectorises."""
    count, flat = len(points), points.reshape(-1)
    rows, columns, distances = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, F)
    for i in range(count):
        x, y, z = moved(pose, flat[3 * i], flat[3 * i + 1], flat[3 * i + 2])
        distances[i] = np.sqrt(x * x + y * y + z * z) + F(1e-6)
        rows[i] = min(max((z / distances[i] + F(1)) * F(ROWS / 2), F(0)), F(ROWS - 1))
        columns[i] = sector_of(x, y, COLUMNS)
    return rows, columns, distances


@kernel
def verdicts_of(ranges: Ranges, lidar_from_points: np.ndarray, points: np.ndarray) -> np.ndarray:
    """What the sweep says of each point's place. The pose and the points are float32."""
    (rows, columns, distances), (bounds, first_row, field) = _bins(points, lidar_from_points), ranges
    verdicts = np.empty(len(points), np.uint8)
    for i in range(len(points)):
        column, distance, row = U(columns[i]), distances[i], rows[i] - first_row
        nearest_row = U(min(max(row, 0), len(bounds) - 1))
        least, greatest = bounds[nearest_row, column, 0], bounds[nearest_row, column, 1]
        margin = MARGIN_M + MARGIN_SHARE * distance
        said = SEEN_THROUGH if distance + margin < least else OCCLUDED if distance - margin > greatest else AGREES
        said = UNSEEN if (row != np.int64(nearest_row)) | (greatest == 0) else said
        verdicts[i] = said if (field[0, column] <= rows[i]) & (rows[i] <= field[1, column]) else OUTSIDE
    return verdicts


@kernel
def _survey(points: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    count = len(points)
    rows, columns, distances = _bins(points, np.eye(4, dtype=F))
    first_row, height = rows.min(), rows.max() - rows.min() + 1
    own = np.zeros((height, COLUMNS, 2), F)
    own[:, :, 0] = np.inf
    field = np.empty((2, COLUMNS), np.int32)
    field[0], field[1] = ROWS, -1
    for i in range(count):
        for beside in range(columns[i] - 1, columns[i] + 2):  # beams may be further apart than columns
            row, column = U(rows[i] - first_row), U(beside + COLUMNS * ((beside < 0) - (beside >= COLUMNS)))
            own[row, column, 0] = min(own[row, column, 0], distances[i])
            own[row, column, 1] = max(own[row, column, 1], distances[i])
            field[0, column], field[1, column] = min(field[0, column], rows[i]), max(field[1, column], rows[i])

    below, above = _next_rows(own, 1), _next_rows(own, -1)
    bounds = np.zeros_like(own)
    for y in range(height):
        for x in range(COLUMNS):
            if own[y, x, 1] > 0 or min(below[y, x], above[y, x]) >= 0:
                low, high = U(y if below[y, x] < 0 else below[y, x]), U(y if above[y, x] < 0 else above[y, x])
                bounds[y, x, 0] = min(own[y, x, 0], own[low, x, 0], own[high, x, 0])
                bounds[y, x, 1] = max(own[y, x, 1], own[low, x, 1], own[high, x, 1])

    facing = np.zeros(count, np.bool_)
    for i in range(count):
        y, x = rows[i] - first_row, columns[i]
        # The adjacent rows are skipped, since a ring may run along the border between two.
        for other in (below[max(y - 1, 0), x], above[min(y + 1, height - 1), x]):
            if other >= 0:  # at 45 degrees, range changes by as much as the beams are apart
                apart = distances[i] * F(abs(other - y) * 2 / ROWS)
                facing[i] |= abs(own[other, x, 0] - distances[i]) < apart + F(0.02)
    return bounds, first_row, field, facing


@kernel
def _next_rows(own: np.ndarray, step: int) -> np.ndarray:
    """For each bin, the nearest row before it, going by `step`, that has a return in its column; or -1."""
    found, last = np.empty(own.shape[:2], np.int32), np.full(COLUMNS, -1, np.int32)
    for y in range(len(own)) if step > 0 else range(len(own) - 1, -1, -1):
        for x in range(COLUMNS):
            found[y, x] = last[x] if abs(y - last[x]) <= WIDEST_RING_GAP else -1
            last[x] = y if own[y, x, 1] > 0 else last[x]
    return found
