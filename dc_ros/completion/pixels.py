"""From a model's estimate for the band of cells back to pixels, and which of them to trust."""

from typing import NamedTuple

import numpy as np

from dc_ros.completion.features import FROM_ABOVE, FROM_BELOW, QUADRANTS
from dc_ros.completion.network import Estimate
from dc_ros.completion.prefill import Grid
from dc_ros.completion.returns import minmod
from dc_ros.kernels import F, U, fast_exp, inline, kernel, share_rows

UNSUPPORTED_SIGMA = F(1)  # relative, outside the band
SENSOR_SIGMA = F(0.008)  # what no frame shows: ring biases, calibration, rounding to a pixel
NEARER = F(0.9)


class Completion(NamedTuple):
    depth: np.ndarray  # float32 metres, finite and positive everywhere
    sigma: np.ndarray  # float32 metres
    trusted: np.ndarray  # bool


class Cells(NamedTuple):
    """Each is [rows, columns] of the band."""

    inverse: np.ndarray  # 1 / metres
    bounded: np.ndarray  # metres, no farther than the farthest return
    relative: np.ndarray  # sigma / depth
    trusted: np.ndarray


def to_pixels(
    estimate: Estimate, grid: Grid, sparse: np.ndarray, all_visible: bool, max_relative_sigma: float, threads: int
) -> Completion:
    """`all_visible` says that the returns which the camera cannot see have been left out of the grid."""
    sigma = _geometric_sigma(grid.features, estimate.log_ratio) if estimate.sigma is None else estimate.sigma
    cells = _cells(estimate.log_ratio, sigma, grid.reference, grid.supported, grid.farthest, F(max_relative_sigma))
    result = Completion(np.empty(sparse.shape, F), np.empty(sparse.shape, F), np.empty(sparse.shape, np.bool_))
    share_rows(_upsample, threads, len(sparse), cells, grid.cell, grid.top, grid.where, sparse, all_visible, result)
    return result


@kernel
def _geometric_sigma(features: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
    """For a model that predicts none.

    It grows as the surfaces above and below disagree, and as the estimate strays from both.
    """
    sigma = np.empty_like(log_ratio)
    for y in range(sigma.shape[0]):
        for x in range(sigma.shape[1]):
            low = high = features[QUADRANTS, y, x]
            for k in range(QUADRANTS + 1, QUADRANTS + 4):
                low, high = min(low, features[k, y, x]), max(high, features[k, y, x])
            own, above, below = log_ratio[y, x], features[FROM_ABOVE, y, x], features[FROM_BELOW, y, x]
            astray = min(abs(own - above), abs(own - below), abs(own) + high - low)
            sigma[y, x] = F(0.005) + F(0.5) * min(high - low, abs(above - below)) + astray
    return sigma


@kernel
def _cells(
    log_ratio: np.ndarray,
    sigma: np.ndarray,
    reference: np.ndarray,
    supported: np.ndarray,
    farthest: np.float32,
    most: float,
) -> Cells:
    inverse, bounded, relative = np.empty_like(reference), np.empty_like(reference), np.empty_like(reference)
    trusted = np.empty_like(supported)
    for y in range(reference.shape[0]):
        for x in range(reference.shape[1]):
            # Should a model overflow, the reference stands in, untrusted.
            finite = (abs(log_ratio[y, x]) < F(1e9)) & (sigma[y, x] < F(1e9))
            depth = reference[y, x] * fast_exp(min(max(log_ratio[y, x], F(-5)), F(5)) if finite else F(0))
            inverse[y, x], bounded[y, x] = F(1) / depth, min(depth, farthest)
            relative[y, x] = np.sqrt(sigma[y, x] * sigma[y, x] + SENSOR_SIGMA * SENSOR_SIGMA) if finite else F(1)
        for x in range(reference.shape[1]):
            trusted[y, x] = supported[y, x] & (relative[y, x] <= most)
    return Cells(inverse, bounded, relative, trusted)


@kernel
def _upsample(
    first: int,
    last: int,
    cells: Cells,
    cell: int,
    top: int,
    where: np.ndarray,
    sparse: np.ndarray,
    all_visible: bool,
    result: Completion,
) -> None:
    """Rows `first` to `last` of the result. Each row of cells is widened once, and serves several rows of pixels.

    A trusted cell is a small plane with limited slopes, so ground stays flat and an edge stays a step. Elsewhere the
    edge's place is in doubt, and the mean of the depths around is the better estimate.
    """
    (rows, columns), width = cells.inverse.shape, sparse.shape[1]
    parent = (np.arange(width) // cell).astype(U)  # each pixel's column of cells
    aside = ((np.arange(width) + 0.5) / cell - 0.5 - parent).astype(F)  # from that cell's centre, in cells
    before = np.maximum(parent - (aside < 0), 0).astype(U)  # the centre to the pixel's left
    beyond = np.maximum(aside + (parent - before.astype(np.int64)), 0).astype(F)  # from that centre
    across, down = np.zeros(columns, F), np.zeros(columns, F)  # slopes of inverse depth
    level, slope, spread, kept = np.empty(width, F), np.empty(width, F), np.empty(width, F), np.empty(width, np.bool_)
    upper, lower = np.empty(width, F), np.empty(width, F)  # the bounded depths of two rows of cells
    planes_of = upper_of = lower_of = -1
    index = np.searchsorted(where, first * width)
    for v in range(first, last):
        y, under = min(max(v // cell - top, 0), rows - 1), F((v % cell + 0.5) / cell - 0.5)
        if y != planes_of:
            planes_of = y
            own, above, below = cells.inverse[y], cells.inverse[max(y - 1, 0)], cells.inverse[min(y + 1, rows - 1)]
            relative, trusted = cells.relative[y], cells.trusted[y]
            for x in range(columns):
                down[x] = minmod(own[x] - above[x], below[x] - own[x])
            for x in range(columns - 2):
                across[x + 1] = minmod(own[x + 1] - own[x], own[x + 2] - own[x + 1])
            for u in range(width):
                x = parent[u]
                level[u], slope[u], spread[u], kept[u] = own[x] + across[x] * aside[u], down[x], relative[x], trusted[x]

        place = min(max((v + 0.5) / cell - 0.5 - top, 0), rows - 1)
        row, share = int(place), F(place - int(place))
        if row != upper_of:
            if row == lower_of:
                upper[:] = lower
            else:
                _widen(cells.bounded[row], before, beyond, upper)
            upper_of, lower_of = row, min(row + 1, rows - 1)
            _widen(cells.bounded[lower_of], before, beyond, lower)

        inside = y == v // cell - top
        least, depth, sigma, trust = (
            F(0) if inside else UNSUPPORTED_SIGMA,
            result.depth[v],
            result.sigma[v],
            result.trusted[v],
        )
        for u in range(width):
            sharp = F(1) / max(level[u] + slope[u] * under, F(0.5) * level[u])
            soft = upper[u] + share * (lower[u] - upper[u])
            depth[u] = sharp if kept[u] else soft
        for u in range(width):
            sigma[u] = depth[u] * max(spread[u], least)
        for u in range(width):
            trust[u] = kept[u] & inside
        while index < len(where) and where[index] < (v + 1) * width:
            u = U(where[index] - v * width)
            _keep_return(sparse[v, u], all_visible, u, depth, sigma, trust)
            index += 1


@kernel
def _widen(row: np.ndarray, before: np.ndarray, beyond: np.ndarray, wide: np.ndarray) -> None:
    for u in range(len(wide)):
        left, right = row[before[u]], row[U(min(before[u] + 1, len(row) - 1))]
        wide[u] = left + beyond[u] * (right - left)


@inline
def _keep_return(
    measured: float, visible: bool, u: int, depth: np.ndarray, sigma: np.ndarray, trusted: np.ndarray
) -> None:
    """A return in front of the estimate was measured, so it stands: no wire or pole is smoothed away.

    So does one behind an estimate that is in doubt, if the camera can see it.
    """
    estimate = depth[u]
    if measured < (NEARER if trusted[u] else F(1.02)) * estimate or (visible and not trusted[u]):
        depth[u], trusted[u] = measured, True
        sigma[u] = max(SENSOR_SIGMA * measured, min(sigma[u], abs(estimate - measured)))
