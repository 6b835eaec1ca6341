"""A sweep's beams by direction, and the one test of what they say of a place.

Points are float32, in a level frame at the sensor. Reach is distance along the level, and slope is rise over reach.
"""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import moved
from dc_ros.geometry.points import sector_of
from dc_ros.kernels import F, U, inline, kernel

# Bins of about half a degree. Rows are even in the sine of the elevation.
ROWS, COLUMNS = 240, 720
WIDEST_RING_GAP = 10  # rows
FIELD_SECTORS = 72
MARGIN_M, MARGIN_SHARE = F(0.08), F(0.015)  # for noise, and for the error of a pose
UPRIGHT_M, UPRIGHT_SHARE = F(0.04), F(0.005)  # how far apart in reach the returns of one face lie, at most
INSET_M = F(0.03)  # a beam this near a face's top or bottom may have passed it by
# A beam has passed through a level surface if it is this near: on its far side, or on the side that the sensor sees.
INSIDE_M, OUTSIDE_M = F(0.02), F(0.003)
TALL_M = F(0.15)  # a hit beside a smaller face may be on the same thing. Beside a taller one, it is on the floor
SWAY_M, SWAY_SHARE = F(0.02), F(0.01)  # how far one scan may pass above or below the last
BLIND_M = F(1)  # nearer, a LiDAR may give no return from what is there

# A bin has its own nearest return's reach, which is 0 for none. With the two beside it, it has the other three.
OWN, SLOPE, LEAST, MOST = range(4)
# What a sweep says of a place. Where several LiDARs differ, the earliest in this list holds.
SEEN_THROUGH, HIT, AGREES, OCCLUDED, BETWEEN, UNSEEN, SILENT, OUTSIDE = range(8)


class Beams(NamedTuple):
    bins: np.ndarray  # [row from `first_row`, column, 4]
    next_rows: np.ndarray  # [row, column, 2]: the nearest rows below and above that have a return; or -1
    first_row: int
    field: np.ndarray  # [sector, 2]: the least and greatest sine of the elevation at which the sensor ever returned
    sensor_from_level: np.ndarray


class Spans(NamedTuple):
    """Of each return: how far the upright face that it lies on goes on."""

    down_up: np.ndarray  # [n, 2]
    lone: np.ndarray  # [n]: no beam near it has ended near it


def no_field() -> np.ndarray:
    return np.tile(np.array([1, -1], F), (FIELD_SECTORS, 1))


@kernel
def widen_field(field: np.ndarray, points: np.ndarray) -> None:
    """`points` are as the sensor gave them. One sweep of a rosette leaves out much of its field."""
    for x, y, z in points:
        sector, sine = sector_of(x, y, FIELD_SECTORS), z / np.sqrt(x * x + y * y + z * z)
        if abs(sine) <= 1:
            field[sector, 0], field[sector, 1] = min(field[sector, 0], sine), max(field[sector, 1], sine)


def beams_of(points: np.ndarray, field: np.ndarray, sensor_from_level: np.ndarray) -> tuple[Beams, Spans]:
    """`points` are finite."""
    rows, columns, reaches = directions(points)
    first_row = int(rows.min()) if len(rows) else 0
    rows -= first_row
    bins, next_rows = _binned(points, rows, columns, reaches)
    spans = Spans(*_spans(points, rows, columns, reaches, bins, next_rows))
    return Beams(bins, next_rows, first_row, field, sensor_from_level.astype(F)), spans


def scan_beams(points: np.ndarray, field: np.ndarray, sensor_from_level: np.ndarray) -> tuple[Beams, Spans]:
    """Of a planar LiDAR. No beam shows how far a face goes on, so each is given what a swaying body needs."""
    beams, spans = beams_of(points, field, sensor_from_level)
    spans.down_up[:] = SWAY_M + SWAY_SHARE * np.linalg.norm(points, axis=1, keepdims=True)
    return beams, spans


@inline
def direction(x: float, y: float, z: float) -> tuple[int, int, float]:
    """Row, column and reach."""
    reach = np.sqrt(x * x + y * y) + F(1e-6)
    row = (z / np.sqrt(reach * reach + z * z) + F(1)) * F(ROWS / 2)
    return int(np.int32(min(max(row, F(0)), F(ROWS - 1)))), sector_of(x, y, COLUMNS), reach


@kernel
def directions(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """It is a loop of its own so that it vectorises."""
    count, flat = len(points), points.reshape(-1)
    rows, columns, reaches = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, F)
    for i in range(count):
        rows[i], columns[i], reaches[i] = direction(flat[3 * i], flat[3 * i + 1], flat[3 * i + 2])
    return rows, columns, reaches


@inline
def in_field(field: np.ndarray, sensor_from_level: np.ndarray, x: float, y: float, z: float) -> bool:
    x, y, z = moved(sensor_from_level, x, y, z)
    sector, sine = U(sector_of(x, y, FIELD_SECTORS)), z / np.sqrt(x * x + y * y + z * z)
    return (field[sector, 0] - F(0.002) <= sine) & (sine <= field[sector, 1] + F(0.002))


@kernel
def verdicts_of(beams: Beams, points: np.ndarray, down_up: np.ndarray) -> np.ndarray:
    """What the beams at, below and above each place say of a surface there, with that span.

    It is seen through only if one of them passed through its span, and none ended there. Beams that pass on either
    side of it say nothing, so a table top stays between two rings.
    """
    (bins, next_rows, first_row, field, sensor_from_level), verdicts = beams, np.empty(len(points), np.uint8)
    rows, columns, reaches = directions(points)
    for i in range(len(points)):
        row, column, reach, z = (
            U(min(max(rows[i] - first_row, 0), len(bins) - 1)),
            U(columns[i]),
            reaches[i],
            points[i, 2],
        )
        bin_m, margin = (reach + z * z / reach) * F(2 / ROWS), MARGIN_M + MARGIN_SHARE * reach
        down, up = down_up[i, 0], down_up[i, 1]
        lowest, highest = (-max(down, INSIDE_M), up + OUTSIDE_M) if z < 0 else (-down - OUTSIDE_M, max(up, INSIDE_M))
        least, most = F(np.inf), F(0)
        below = above = through = stopped = hit = False
        for other in (np.int16(row), next_rows[row, column, 0], next_rows[row, column, 1]):
            at = U(max(other, 0))
            if other < 0 or bins[at, column, MOST] == 0:
                continue
            rise = bins[at, column, SLOPE] * reach - z
            near, within = abs(rise) <= F(WIDEST_RING_GAP) * bin_m, (lowest <= rise) & (rise <= highest)
            if near:
                least, most = min(least, bins[at, column, LEAST]), max(most, bins[at, column, MOST])
                below, above = below | (rise < bin_m / F(2)), above | (rise > -bin_m / F(2))
                hit |= abs(bins[at, column, LEAST] - reach) < margin
            if within:  # a beam must be in its column, or one on each side
                beside = min(bins[at, column_beside(column, -1), OWN], bins[at, column_beside(column, 1), OWN])
                through |= max(bins[at, column, OWN], beside) > 0
            stopped |= within & (bins[at, column, LEAST] < reach + margin)
        passed = least > reach + margin
        if through and not stopped and (up > TALL_M or not hit):
            verdicts[i] = SEEN_THROUGH
        elif below and above:
            verdicts[i] = BETWEEN if passed else HIT if hit else OCCLUDED if most < reach - margin else AGREES
        elif in_field(field, sensor_from_level, points[i, 0], points[i, 1], z):
            verdicts[i] = SILENT if most == 0 and reach > BLIND_M else HIT if hit else UNSEEN
        else:
            verdicts[i] = OUTSIDE
    return verdicts


@inline
def column_beside(column: int, step: int) -> int:
    beside = int(np.int64(column)) + step
    return U(beside + COLUMNS * ((beside < 0) - (beside >= COLUMNS)))


@kernel
def _binned(
    points: np.ndarray, rows: np.ndarray, columns: np.ndarray, reaches: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    height = rows.max() + 1 if len(rows) else 1
    bins = np.zeros((height, COLUMNS, 4), F)
    for i in range(len(points)):
        row, reach = U(rows[i]), reaches[i]
        for step in (0, -1, 1):  # beams may be further apart than columns
            column = column_beside(columns[i], step)
            own, least = bins[row, column, OWN], bins[row, column, LEAST]
            if step == 0 and not 0 < own < reach:
                bins[row, column, OWN], bins[row, column, SLOPE] = reach, points[i, 2] / reach
            elif least == 0:
                bins[row, column, SLOPE] = points[i, 2] / reach
            bins[row, column, LEAST] = min(least, reach) if least else reach
            bins[row, column, MOST] = max(bins[row, column, MOST], reach)
    next_rows = np.empty((height, COLUMNS, 2), np.int16)
    for side in range(2):
        last = np.full(COLUMNS, -1, np.int16)
        for step in range(height):
            y = height - 1 - step if side else step
            for x in range(COLUMNS):
                next_rows[y, x, side] = last[x]
                last[x] = y if bins[y, x, MOST] > 0 else last[x]
    return bins, next_rows


@kernel
def _spans(
    points: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    reaches: np.ndarray,
    bins: np.ndarray,
    next_rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    ends = np.empty((len(bins), COLUMNS, 2, 2), F)  # of each bin's face, at its bottom and at its top: z and reach
    for side in range(2):
        for step in range(len(bins)):
            y = len(bins) - 1 - step if side else step
            for x in range(COLUMNS):
                reach, other = bins[y, x, LEAST], next_rows[y, x, side]
                if reach == 0:
                    continue
                ends[y, x, side, 0], ends[y, x, side, 1] = reach * bins[y, x, SLOPE], reach
                if other >= 0 and abs(other - y) <= WIDEST_RING_GAP:
                    z, end_reach = ends[U(other), x, side, 0], ends[U(other), x, side, 1]
                    if abs(end_reach - reach) < UPRIGHT_M + UPRIGHT_SHARE * reach:
                        ends[y, x, side, 0], ends[y, x, side, 1] = z, end_reach

    down_up, lone = np.zeros((len(points), 2), F), np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        y, x, reach, z = U(rows[i]), U(columns[i]), reaches[i], points[i, 2]
        alike_m = MARGIN_M + F(0.04) * reach
        if reach - bins[y, x, LEAST] < alike_m:
            down_up[i, 0] = max(z - ends[y, x, 0, 0] - INSET_M, F(0))
            down_up[i, 1] = max(ends[y, x, 1, 0] - z - INSET_M, F(0))
        lone[i] = down_up[i, 0] + down_up[i, 1] == 0 and not _has_company(bins, rows[i], columns[i], reach, alike_m)
    return down_up, lone


@inline
def _has_company(bins: np.ndarray, row: int, column: int, reach: float, alike_m: float) -> bool:
    for down in (0, -1, 1, -2, 2):
        for across in (1, -1, 2, -2, 0):
            inside = 0 <= row + down < len(bins) and (down or across)
            if inside and abs(bins[U(row + down), column_beside(column, across), OWN] - reach) < alike_m:
                return True
    return False
