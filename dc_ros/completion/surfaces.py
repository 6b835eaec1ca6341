"""Committing to a surface. A hedge, a fence or a limb has a near surface and a far one, and their mean is neither.

Where the network wavers, the near one is published around the returns that measured it. The far one never is: depth
that lies behind an obstacle would clear it from a costmap.
"""

import cv2
import numpy as np

from dc_ros.completion.bars import DOUBTED, doubt_bars
from dc_ros.completion.features import NEAR, NEWEST, QUADRANTS, SINGLE, WIDE
from dc_ros.completion.history import cell_of
from dc_ros.completion.inputs import Prepared
from dc_ros.completion.network import Estimate
from dc_ros.kernels import F, U, fast_exp, fast_log, inline, kernel

WAVERING = F(0.034)  # a sigma which, with the sensors' own, is the default limit of trust
COMMITTED = F(0.03)  # the sigma of a cell that a return has claimed
CONFIRMED = F(0.7)  # a factor on sigma
FARTHEST_CLAIM = 6  # rows of cells, and at most half the gap between rings
# These are in log depth.
SAME_SURFACE = F(0.03)
AGREEMENT = F(0.06)  # between the ground with its past and without
STEEPEST_GROUND = F(1.5)  # for each radian of elevation; what changes less is upright
FOREMOST = F(0.1)  # how far behind the nearest return around one may lie, and still be of the near surface
LEANING = F(0.1)  # how far behind a return the estimate may lie, and still be leaning towards its surface
# What lies this much behind a cell so close to it may as well be a part of that nearer thing.
STEP, BESIDE = F(1.2), np.ones((5, 5), np.uint8)


def commit(estimate: Estimate, prepared: Prepared, sparse: np.ndarray) -> None:
    """Changes the estimate in place."""
    (log_ratio, sigma), (grid, newest, past) = estimate, prepared
    assert sigma is not None
    reach = min(round(newest.spacing / 2), FARTHEST_CLAIM)
    if reach <= 1 and past is None:  # rings this close leave no gap to decide
        return
    cells = log_ratio, sigma, grid.reference, grid.top, grid.cell, sparse.shape[1]
    alone = newest.features, newest.reference, newest.supported, newest.top
    depths = sparse.take(newest.where)
    _close(*cells[:4], newest.features, newest.reference, newest.between, newest.top)
    _claim(*cells, *alone, newest.where, depths, reach, False)
    if past is not None:
        _claim(*cells, *alone, past.pixels, past.depth, reach, True)
    _uncover(*cells, newest.where, depths)
    nearness = _nearness(log_ratio, grid.reference)
    if past is not None:
        _confirm_ground(log_ratio, sigma, nearness, grid.history[NEWEST - SINGLE], grid.camera[0])
    _doubt_behind(sigma, nearness, cv2.dilate(nearness, BESIDE))
    doubt_bars(sigma, nearness, grid.image, grid.top, grid.camera[0], round(newest.spacing))


@kernel
def _close(
    log_ratio: np.ndarray,
    sigma: np.ndarray,
    reference: np.ndarray,
    top: int,
    newest_candidates: np.ndarray,
    newest_reference: np.ndarray,
    newest_between: np.ndarray,
    newest_top: int,
) -> None:
    """Amid four present returns on the foremost surface, an estimate on it stands, whatever is painted there."""
    for row in range(max(top - newest_top, 0), min(top + len(sigma) - newest_top, len(newest_reference))):
        y, at = U(row + newest_top - top), U(row)
        for x in range(sigma.shape[1]):
            own, gap = log_ratio[y, x] + fast_log(reference[y, x] / newest_reference[at, x]), F(0)
            for k in range(QUADRANTS, QUADRANTS + 4):
                gap = max(gap, abs(newest_candidates[k, at, x] - own))
            amid = newest_between[at, x] & (gap < SAME_SURFACE) & (own < newest_candidates[WIDE, at, x] + FOREMOST)
            sigma[y, x] = min(sigma[y, x], COMMITTED) if amid else sigma[y, x]


@inline
def _is_borne_out(candidates: np.ndarray, y: int, x: int, log_ratio: float) -> bool:
    """Whether an old return lies on the near surface that a present one beside it has met. A mover's trail does not."""
    gap = abs(candidates[NEAR, y, x] - log_ratio)
    for k in range(QUADRANTS, QUADRANTS + 4):
        gap = min(gap, abs(candidates[k, y, x] - log_ratio))
    return gap < SAME_SURFACE and log_ratio < candidates[NEAR, y, x] + 2 * FOREMOST


@inline
def _is_between(candidates: np.ndarray, reference: np.ndarray, y: int, x: int, depth: float) -> bool:
    """Whether the rings above and below a cell both met a surface at that depth, as they do a mesh."""
    row, column = U(min(max(y, 0), len(reference) - 1)), U(x)
    own = fast_log(depth / reference[row, column])
    above = min(candidates[QUADRANTS, row, column], candidates[QUADRANTS + 1, row, column])
    below = min(candidates[QUADRANTS + 2, row, column], candidates[QUADRANTS + 3, row, column])
    return max(abs(above - own), abs(below - own)) < SAME_SURFACE


@kernel
def _claim(
    log_ratio: np.ndarray,
    sigma: np.ndarray,
    reference: np.ndarray,
    top: int,
    cell: int,
    width: int,
    newest_candidates: np.ndarray,
    newest_reference: np.ndarray,
    newest_supported: np.ndarray,
    newest_top: int,
    pixels: np.ndarray,
    depths: np.ndarray,
    reach: int,
    old: bool,
) -> None:
    """A foremost return claims its cell if that wavers, and those within `reach` rows that lean or lie on it."""
    for i in range(len(pixels)):
        row, x = cell_of(pixels[i], width, cell)
        y, own_row = row - top, row - newest_top
        if not (0 <= own_row < len(newest_reference) and 0 <= y < len(sigma)):
            continue
        first, last, most = max(y - reach, 0), min(y + reach + 1, len(sigma)), F(0)
        for v in range(y, y + 1) if old else range(first, last):
            most = max(most, sigma[U(v), U(x)])
        if most < COMMITTED:
            continue
        at = U(own_row), U(x)
        own = fast_log(depths[i] / newest_reference[at])
        if old and not (newest_supported[at] and _is_borne_out(newest_candidates, *at, own)):
            continue
        if not own < newest_candidates[WIDE, at[0], at[1]] + FOREMOST:
            first, last = y, y + old
        for v in range(first, last):
            for u in range(max(x - 1, 0), min(x + 2, sigma.shape[1])):
                at = U(v), U(u)
                if sigma[at] > WAVERING:
                    value = fast_log(depths[i] / reference[at])
                    behind, row = log_ratio[at] - value, v + top - newest_top
                    on_it = u == x and (v == y or _is_between(newest_candidates, newest_reference, row, x, depths[i]))
                    if behind > -SAME_SURFACE and (behind < (LEANING if u == x else SAME_SURFACE) or on_it):
                        log_ratio[at], sigma[at] = value, COMMITTED


@kernel
def _uncover(
    log_ratio: np.ndarray,
    sigma: np.ndarray,
    reference: np.ndarray,
    top: int,
    cell: int,
    width: int,
    pixels: np.ndarray,
    depths: np.ndarray,
) -> None:
    """A present return that came through a claimed cell shows that there is a gap."""
    for i in range(len(pixels)):
        row, x = cell_of(pixels[i], width, cell)
        at = U(row - top), U(x)
        if sigma[at] == COMMITTED:
            own = fast_log(depths[i] / reference[at])
            if own > log_ratio[at] + SAME_SURFACE:
                log_ratio[at], sigma[at] = own, DOUBTED


@kernel
def _nearness(log_ratio: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Inverse depth."""
    nearness = np.empty_like(reference)
    for y in range(reference.shape[0]):
        for x in range(reference.shape[1]):
            nearness[y, x] = fast_exp(min(-log_ratio[y, x], F(5))) / reference[y, x]
    return nearness


@kernel
def _confirm_ground(
    log_ratio: np.ndarray, sigma: np.ndarray, nearness: np.ndarray, newest: np.ndarray, focal: float
) -> None:
    """Where the past leaves the ground as the newest sweep alone has it, two measurements agree."""
    least_rise = F(1) + F(6) * STEEPEST_GROUND / focal
    for y in range(3, sigma.shape[0] - 3):
        for x in range(sigma.shape[1]):
            ground = nearness[y + 3, x] > least_rise * nearness[y - 3, x]
            agrees = (abs(log_ratio[y, x] - newest[y, x]) < AGREEMENT) & (sigma[y, x] != DOUBTED)
            sigma[y, x] *= CONFIRMED if ground & agrees else F(1)


@kernel
def _doubt_behind(sigma: np.ndarray, nearness: np.ndarray, nearest_around: np.ndarray) -> None:
    for y in range(sigma.shape[0]):
        for x in range(sigma.shape[1]):
            sigma[y, x] = max(sigma[y, x], DOUBTED * F(nearest_around[y, x] > STEP * nearness[y, x]))
