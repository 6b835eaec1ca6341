"""What a sweep's beams show about the ground: its roughness, its drops, its reflections, and how far it is free."""

import cv2
import numpy as np

from dc_ros.geometry.points import heading_of
from dc_ros.kernels import F, kernel
from dc_ros.world.beams import (
    COLUMNS,
    HIT,
    MOST,
    OWN,
    ROWS,
    SLOPE,
    WIDEST_RING_GAP,
    Beams,
    Spans,
    column_beside,
    directions,
    in_field,
    verdicts_of,
)
from dc_ros.world.ground import (
    BEND,
    BINS,
    BINS_PER_ROOT_M,
    PATCH,
    SECTORS,
    SEEN,
    Ground,
    ground_at,
    middle_m,
    polar_cell,
    polar_cells,
)

JAG_M, JAGGED_SHARE, LEAST_PAIRS = F(0.012), 0.45, 12  # ground is rough where so many neighbours differ by that much
ROUGH_HEIGHT, ROUGHEST_M = 4.0, 0.25  # its blades and stones are up to so many of those differences tall
HILLY = 0.03  # roughness is measured this far above the floor's plane, for each metre; higher, it is furniture's
DROP_WITHIN = 11.0  # LiDAR heights; from farther, any gentle descent hides behind its crest
DROP_STEP_M, DROP_BAND_M = 0.05, 1.0
LOW_M = F(0.15)  # a beam this near the ground would have hit what stands there
WIDEST_PUDDLE_M = 3.0
LEAST_DARK_ROWS = 6


def least_heights(points: np.ndarray, spans: Spans, beams: Beams, floor_z: float, step_m: float) -> np.ndarray:
    """Of an obstacle, in each patch. A lawn's edge shares its patch with smooth ground, so roughness spreads by one."""
    rough = np.pad(_roughness(points, spans.down_up, beams, floor_z), ((1, 1), (0, 0)), "wrap")
    return np.maximum(cv2.dilate(rough, np.ones((3, 3), np.uint8))[1:-1], F(step_m))


@kernel
def _roughness(points: np.ndarray, down_up: np.ndarray, beams: Beams, floor_z: float) -> np.ndarray:
    """Neighbouring beams end at one height on a floor, and at one reach on a face. In grass they do neither."""
    sums = np.zeros((SECTORS // PATCH[0], BINS // PATCH[1], 3), F)  # pairs, jagged pairs, their jags
    (rows, columns, reaches), bins = directions(points), beams.bins
    for i in range(len(points)):
        if points[i, 2] < floor_z + ROUGHEST_M + HILLY * reaches[i] and down_up[i, 0] + down_up[i, 1] == 0:
            row, beside, reach = rows[i] - beams.first_row, column_beside(columns[i], 1), reaches[i]
            other = bins[row, beside, OWN]
            if other > 0:
                jag = min(abs(points[i, 2] - other * bins[row, beside, SLOPE]), abs(reach - other) / F(3), F(0.1))
                sector = columns[i] * SECTORS // COLUMNS // PATCH[0]
                index = min(int(np.sqrt(reach) * BINS_PER_ROOT_M), BINS - 1) // PATCH[1]
                sums[sector, index, 0] += 1
                sums[sector, index, 1] += jag > JAG_M
                sums[sector, index, 2] += jag
    pairs, jagged, jags = sums[:, :, 0], sums[:, :, 1], sums[:, :, 2]
    rough = (pairs >= LEAST_PAIRS) & (jagged > JAGGED_SHARE * pairs)
    return (rough * np.minimum(ROUGH_HEIGHT * jags / np.maximum(pairs, 1), ROUGHEST_M)).astype(F)


def reflections(points: np.ndarray, beams: Beams, ground: Ground) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the returns that came by way of a wet floor, and the share of each beam that lies before that.

    Such a beam seems to pass beneath ground that was seen. So does one through a hatch, but the sweep has no
    surface where its mirror image would be.
    """
    indices, levels = _beneath(points, ground)
    mirrored = points[indices]
    shares, mirrored[:, 2] = levels / mirrored[:, 2], 2 * levels - mirrored[:, 2]
    verdicts = verdicts_of(beams, mirrored, np.zeros((len(indices), 2), F))
    likely = verdicts == HIT
    return indices[likely], shares[likely]


@kernel
def _beneath(points: np.ndarray, ground: Ground) -> tuple[np.ndarray, np.ndarray]:
    """Those points' indices, and the z of the ground that each beam passed beneath."""
    (level, known, least, falls), (sectors, bins, reaches) = ground, polar_cells(points)
    horizons = np.empty((SECTORS, BINS, 2), F)  # the greatest slope to any ground before each cell, and its z
    for s in range(SECTORS):
        slope, z, last_m = F(-np.inf), F(0), -4 * level[s, 0]
        for b in range(BINS):
            horizons[s, b, 0], horizons[s, b, 1] = slope, z
            unbroken = middle_m(b) < last_m + WIDEST_PUDDLE_M and not 0 <= falls[s, 0] < middle_m(b - 1)
            if known[s, b] == SEEN and level[s, b] < 0 and unbroken:
                last_m = middle_m(b)
                own = (level[s, b] - ground_at(level, least, s, b, middle_m(b))[1]) / middle_m(b)
                slope, z = (own, level[s, b]) if own > slope else (slope, z)
    indices, levels, count = np.empty(len(points), np.int64), np.empty(len(points), F), 0
    for i in range(len(points)):
        if points[i, 2] < horizons[sectors[i], bins[i], 0] * reaches[i]:
            indices[count], levels[count] = i, horizons[sectors[i], bins[i], 1]
            count += 1
    return indices[:count], levels[:count]


@kernel
def drops(points: np.ndarray, ground: Ground) -> tuple[np.ndarray, np.ndarray]:
    """The brinks, where a beam found no ground at the level before a fall; and the strips in which the edges lie."""
    (level, _, least, falls), (sectors, bins, reaches) = ground, polar_cells(points)
    farthest_m = -DROP_WITHIN * np.float64(level[0, 0])
    nearest = np.full(SECTORS, farthest_m)
    for i in range(len(points)):
        s, reach = sectors[i], reaches[i]
        last_m, z = falls[s, 0], falls[s, 1]
        if 0 <= last_m < reach and points[i, 2] < z - ground_at(level, least, s, bins[i], reach)[1] - BEND * (
            reach - last_m
        ):
            brink_m = reach * z / points[i, 2]
            nearest[s] = min(nearest[s], brink_m) if brink_m > last_m - 0.1 else nearest[s]
    found = (nearest > 0) & (nearest < farthest_m)
    found &= np.roll(found, 1) | np.roll(found, -1)  # one sector alone is a stray beam
    across = np.where(found, np.minimum(nearest, 20) * 8 / SECTORS / DROP_STEP_M + 1, 0).astype(np.int64)
    deep = round(DROP_BAND_M / DROP_STEP_M)
    brinks, edges, count, edge_count = np.empty((across.sum(), 3), F), np.empty((across.sum() * deep, 3), F), 0, 0
    for s in range(SECTORS):
        for part in range(across[s]):
            (x, y), reach, z = heading_of(s + (part + 0.5) / across[s], SECTORS), nearest[s], falls[s, 1]
            brinks[count, 0], brinks[count, 1], brinks[count, 2] = reach * x, reach * y, z
            count += 1
            for _ in range(min(int((reach - falls[s, 0]) / DROP_STEP_M), deep) if falls[s, 0] else 0):
                reach -= DROP_STEP_M
                edges[edge_count, 0], edges[edge_count, 1], edges[edge_count, 2] = reach * x, reach * y, z
                edge_count += 1
    return brinks, edges[:edge_count]


@kernel
def free_reach(beams: Beams, ground: Ground) -> np.ndarray:
    """[column, 2]: from where the lowest beam is low, to where beam after beam has got before the first obstacle.

    It ends at a fall, and where beams are missing, as on something black: the ones above may have passed over that.
    """
    (bins, next_rows, first_row, field, sensor_from_level), (level, _, least, falls) = beams, ground
    usual, spread = np.zeros(len(bins)), np.zeros(len(bins))  # of the gap above a return, at each row
    for y in range(len(bins)):
        count = total = squares = 1e-6
        for x in range(0, COLUMNS, 2):
            gap = next_rows[y, x, 1] - y
            if bins[y, x, MOST] > 0 and 0 < gap <= 2 * WIDEST_RING_GAP:
                count, total, squares = count + 1, total + gap, squares + gap * gap
        usual[y], spread[y] = total / count, np.sqrt(max(squares / count - (total / count) ** 2, 0))
    free = np.zeros((COLUMNS, 2), F)
    for x in range(COLUMNS):
        (ahead, left), sector = heading_of(x + 0.5, COLUMNS), x * SECTORS // COLUMNS
        y = 0 if bins[0, x, MOST] > 0 else next_rows[0, x, 1]
        sine = (first_row + y + 0.5 - max(0.6 * usual[y] + 2.5 * spread[y], 3.0)) * 2 / ROWS - 1
        if y < 0 or in_field(field, sensor_from_level, F(ahead), F(left), F(sine / np.sqrt(max(1 - sine**2, 1e-6)))):
            continue
        free[x, 0] = min(level[sector, 0] + LOW_M, F(0)) / min(bins[y, x, SLOPE], F(-1e-3))
        while True:
            reach, above = bins[y, x, OWN] or bins[y, x, MOST], next_rows[y, x, 1]
            z, least_m = ground_at(level, least, sector, polar_cell(reach, F(0))[1], reach)
            free[x, 1] = max(free[x, 1], reach)
            if (
                reach * bins[y, x, SLOPE] - z >= least_m
                or above < 0
                or above - y > max(1.4 * usual[y], usual[y] + 4 * spread[y], LEAST_DARK_ROWS)
            ):
                break
            y = above
        if falls[sector, 0] >= 0:
            free[x, 1] = min(free[x, 1], falls[sector, 0])
    return free
