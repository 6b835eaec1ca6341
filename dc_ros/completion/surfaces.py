"""Committing to a surface. A hedge, a fence or a limb has a near surface and a far one, and their mean is neither.

Where the network wavers, the near one is published around the returns that measured it. The far one never is: depth
that lies behind an obstacle would clear it from a costmap.
"""

import numpy as np

from dc_ros.completion.doubts import DOUBTED, weigh_doubts
from dc_ros.completion.features import NEAR, QUADRANTS, WIDE
from dc_ros.completion.history import cell_of
from dc_ros.completion.inputs import Prepared
from dc_ros.completion.network import Estimate
from dc_ros.completion.prefill import Grid
from dc_ros.kernels import F, U, fast_log, inline, kernel

WAVERING = F(0.034)  # a sigma which, with the sensors' own, is the default limit of trust
COMMITTED = F(0.03)  # the sigma of a cell that a surface has claimed
FARTHEST_CLAIM = 6  # rows of cells, and at most half the gap between rings
STILL_WITHIN_M = F(8)  # farther, past returns may be the trail of something that moved unnoticed
# These are in log depth.
SAME_SURFACE = F(0.03)
FOREMOST = F(0.1)  # how far behind the nearest return around one may lie, and still be of the near surface
LEANING = F(0.1)  # how far behind a return the estimate may lie, and still be leaning towards its surface


def commit(estimate: Estimate, prepared: Prepared, sparse: np.ndarray) -> None:
    """Changes the estimate in place."""
    (log_ratio, sigma), (grid, newest, past) = estimate, prepared
    assert sigma is not None
    reach = min(round(newest.spacing / 2), FARTHEST_CLAIM)
    if reach <= 1 and past is None:  # rings this close leave no gap to decide
        return
    width, depths = sparse.shape[1], sparse.take(newest.where)
    _close(log_ratio, sigma, grid, newest, F(np.inf))
    if past is not None:
        _close(log_ratio, sigma, grid, grid, STILL_WITHIN_M)
    _claim(log_ratio, sigma, grid, newest, newest.where, depths, width, reach, False)
    if past is not None:
        _claim(log_ratio, sigma, grid, newest, past.pixels, past.depth, width, reach, True)
    _uncover(log_ratio, sigma, grid, newest.where, depths, width)
    weigh_doubts(log_ratio, sigma, prepared)


@kernel
def _close(log_ratio: np.ndarray, sigma: np.ndarray, grid: Grid, newest: Grid, within_m: float) -> None:
    """Amid four returns on the foremost surface, an estimate on it stands, whatever is painted there."""
    reference, alone, candidates, between = grid.reference, newest.reference, newest.features, newest.between
    lower = newest.top - grid.top
    for row in range(max(-lower, 0), min(len(sigma) - lower, len(alone))):
        y, at = U(row + lower), U(row)
        for x in range(sigma.shape[1]):
            own, gap = log_ratio[y, x] + fast_log(reference[y, x] / alone[at, x]), F(0)
            for k in range(QUADRANTS, QUADRANTS + 4):
                gap = max(gap, abs(candidates[k, at, x] - own))
            amid = between[at, x] & (gap < SAME_SURFACE) & (own < candidates[WIDE, at, x] + FOREMOST)
            sigma[y, x] = min(sigma[y, x], COMMITTED) if amid & (reference[y, x] < within_m) else sigma[y, x]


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
    grid: Grid,
    newest: Grid,
    pixels: np.ndarray,
    depths: np.ndarray,
    width: int,
    reach: int,
    old: bool,
) -> None:
    """A foremost return claims its cell if that wavers, and those within `reach` rows that lean or lie on it."""
    reference, alone, candidates, supported = grid.reference, newest.reference, newest.features, newest.supported
    for i in range(len(pixels)):
        row, x = cell_of(pixels[i], width, grid.cell)
        y, own_row = row - grid.top, row - newest.top
        if not (0 <= own_row < len(alone) and 0 <= y < len(sigma)):
            continue
        first, last, most = max(y - reach, 0), min(y + reach + 1, len(sigma)), F(0)
        for v in range(y, y + 1) if old else range(first, last):
            most = max(most, sigma[U(v), U(x)])
        if most < COMMITTED:
            continue
        own = fast_log(depths[i] / alone[own_row, x])
        if old and not (supported[own_row, x] and _is_borne_out(candidates, own_row, x, own)):
            continue
        if not own < candidates[WIDE, own_row, x] + FOREMOST:  # then an old one claims its own cell alone
            first, last = y, y + old
        for v in range(first, last):
            for u in range(max(x - 1, 0), min(x + 2, sigma.shape[1])):  # beams may be further apart than columns
                at = U(v), U(u)
                if sigma[at] > WAVERING:
                    value = fast_log(depths[i] / reference[at])
                    # An estimate that follows the reference is on a slope, such as the floor above the lowest ring.
                    sloping = abs(log_ratio[at]) < SAME_SURFACE / F(2)
                    behind, leaning = log_ratio[at] - value, LEANING if u == x and not sloping else SAME_SURFACE
                    on_it = u == x and (v == y or _is_between(candidates, alone, own_row + v - y, x, depths[i]))
                    if behind > -SAME_SURFACE and (behind < leaning or on_it):
                        log_ratio[at], sigma[at] = value, COMMITTED


@kernel
def _uncover(
    log_ratio: np.ndarray, sigma: np.ndarray, grid: Grid, pixels: np.ndarray, depths: np.ndarray, width: int
) -> None:
    """A present return that came through a claimed cell shows that there is a gap."""
    for i in range(len(pixels)):
        row, x = cell_of(pixels[i], width, grid.cell)
        at = U(row - grid.top), U(x)
        if sigma[at] == COMMITTED:
            own = fast_log(depths[i] / grid.reference[at])
            if own > log_ratio[at] + SAME_SURFACE:
                log_ratio[at], sigma[at] = own, DOUBTED
