"""A sweep as ranges by direction, which says of any place whether the sweep saw through it."""

from typing import NamedTuple

import numpy as np

from dc_ros.kernels import F, U, inline, kernel

# Bins of about half a degree. Rows are even in the sine of the elevation, and columns in a cheap stand-in for azimuth.
ROWS, COLUMNS = 240, 720
WIDEST_RING_GAP = 10  # rows
MARGIN_M, MARGIN_SHARE = F(0.08), F(0.015)  # for noise, and for the error of a pose

# What a sweep says of a place.
AGREES, SEEN_THROUGH, OCCLUDED, UNSEEN, OUTSIDE = range(5)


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
def _bin(x: float, y: float, z: float) -> tuple[int, int, float]:
    distance = np.sqrt(x * x + y * y + z * z) + F(1e-6)
    quarter = y / (abs(x) + abs(y) + F(1e-6))
    turn = quarter + F(1) if x >= 0 else F(3) - quarter
    row = int((z / distance + F(1)) * F(ROWS / 2))
    return min(max(row, 0), ROWS - 1), min(max(int(turn * F(COLUMNS / 4)), 0), COLUMNS - 1), distance


@inline
def verdict(ranges: Ranges, x: float, y: float, z: float) -> int:
    """Of a place in the sweep's frame."""
    row, column, distance = _bin(x, y, z)
    if not ranges.field[0, U(column)] <= row <= ranges.field[1, U(column)]:
        return OUTSIDE
    row -= ranges.first_row
    if not 0 <= row < len(ranges.bounds) or ranges.bounds[U(row), U(column), 1] == 0:
        return UNSEEN
    margin = MARGIN_M + MARGIN_SHARE * distance
    if distance + margin < ranges.bounds[U(row), U(column), 0]:
        return SEEN_THROUGH
    return OCCLUDED if distance - margin > ranges.bounds[U(row), U(column), 1] else AGREES


@kernel
def _survey(points: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    count = len(points)
    rows, columns, distances = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, F)
    for i in range(count):
        rows[i], columns[i], distances[i] = _bin(points[i, 0], points[i, 1], points[i, 2])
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
