"""Committing to a surface. A hedge, a fence or a limb has a near surface and a far one, and their mean is neither.

Where the network wavers, the near one is published around the returns that measured it. The far one never is: depth
that lies behind an obstacle would clear it from a costmap.
"""

import numpy as np

from dc_ros.completion.doubts import weigh_doubts
from dc_ros.completion.features import QUADRANTS, WIDE
from dc_ros.completion.history import cell_of
from dc_ros.completion.inputs import Prepared
from dc_ros.completion.network import Estimate
from dc_ros.completion.prefill import Grid
from dc_ros.completion.returns import colour_at, colour_gap
from dc_ros.kernels import F, U, fast_log, inline, kernel

WAVERING = F(0.034)  # a sigma which, with the sensors' own, is the default limit of trust
COMMITTED = F(0.03)  # the sigma of a cell that a surface has claimed
FARTHEST_CLAIM = 6  # rows of cells, and at most half the gap between rings
SAME_COLOUR = 24  # as `colour_gap`
# These are in log depth.
SAME_SURFACE = F(0.03)
FOREMOST = F(0.1)  # how far behind the nearest return around one may lie, and still be of the near surface
LEANING = F(0.1)  # how far behind a return the estimate may lie, and still be leaning towards its surface


def commit(estimate: Estimate, prepared: Prepared, sparse: np.ndarray) -> None:
    """Changes the estimate in place."""
    (log_ratio, sigma), (grid, newest, has_past) = estimate, prepared
    assert sigma is not None
    reach = min(round(newest.spacing / 2), FARTHEST_CLAIM)
    if reach > 1:  # rings closer than that leave no gap to decide
        _claim(log_ratio, sigma, grid, newest, sparse, reach)
    if reach > 1 or has_past:
        weigh_doubts(log_ratio, sigma, prepared)


@inline
def _is_between(candidates: np.ndarray, reference: np.ndarray, y: int, x: int, depth: float) -> bool:
    """Whether the rings above and below a cell both met a surface at that depth, as they do a mesh."""
    row, column = U(min(max(y, 0), len(reference) - 1)), U(x)
    own = fast_log(depth / reference[row, column])
    above = min(candidates[QUADRANTS, row, column], candidates[QUADRANTS + 1, row, column])
    below = min(candidates[QUADRANTS + 2, row, column], candidates[QUADRANTS + 3, row, column])
    return max(abs(above - own), abs(below - own)) < SAME_SURFACE


@kernel
def _claim(log_ratio: np.ndarray, sigma: np.ndarray, grid: Grid, newest: Grid, sparse: np.ndarray, reach: int) -> None:
    """A foremost return claims the wavering cells within `reach` rows that lie on it, or lean to it in its colour."""
    reference, alone, candidates = grid.reference, newest.reference, newest.features
    for pixel in newest.where:
        (row, x), depth = cell_of(pixel, sparse.shape[1], grid.cell), sparse.flat[pixel]
        y, own_row = row - grid.top, row - newest.top
        if not fast_log(depth / alone[own_row, x]) < candidates[WIDE, own_row, x] + FOREMOST:
            continue
        colour = colour_at(grid.image, x, row)
        for v in range(max(y - reach, 0), min(y + reach + 1, len(sigma))):
            for u in range(max(x - 1, 0), min(x + 2, sigma.shape[1])):  # beams may be further apart than columns
                at = U(v), U(u)
                if sigma[at] > WAVERING:
                    value = fast_log(depth / reference[at])
                    # An estimate that follows the reference is on a slope, such as the floor above the lowest ring.
                    sloping = abs(log_ratio[at]) < SAME_SURFACE / F(2)
                    behind, leaning = log_ratio[at] - value, LEANING if u == x and not sloping else SAME_SURFACE
                    on_it = u == x and _is_between(candidates, alone, own_row + v - y, x, depth)
                    alike = colour_gap(colour, colour_at(grid.image, u, grid.top + v)) < SAME_COLOUR
                    if behind > -SAME_SURFACE and ((behind < leaning and alike) or on_it):
                        log_ratio[at], sigma[at] = value, COMMITTED
