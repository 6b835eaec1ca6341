"""From the band of cells back to pixels, and which of them to trust."""

import cv2
import numpy as np

from dc_ros.completion.prefill import Grid
from dc_ros.completion.returns import minmod
from dc_ros.kernels import F, kernel

UNSUPPORTED_SIGMA = F(1)  # relative, outside the band
SENSOR_SIGMA = F(0.008)  # what no frame shows: ring biases, calibration, rounding to a pixel
NEARER = F(0.9)


def upsample(
    inverse: np.ndarray, relative: np.ndarray, trusted: np.ndarray, grid: Grid, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Depth, sigma and trust for each pixel.

    A trusted cell is a small plane with limited slopes, so ground stays flat and an edge stays a step.
    Elsewhere the edge's place is in doubt, and the mean of the depths around is the better estimate,
    kept within the LiDAR's reach.
    """
    smooth = cv2.resize(
        np.minimum(1 / inverse, grid.farthest), None, fx=grid.cell, fy=grid.cell, interpolation=cv2.INTER_LINEAR
    )
    return _upsample(inverse, smooth, relative, trusted, grid.cell, grid.top, shape[0], shape[1])


@kernel
def _upsample(
    inverse: np.ndarray,
    smooth: np.ndarray,
    relative: np.ndarray,
    trusted: np.ndarray,
    cell: int,
    top: int,
    height: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns = inverse.shape
    depth, sigma = np.empty((height, width), F), np.empty((height, width), F)
    trust = np.zeros((height, width), np.bool_)
    level, slope, spread, kept = np.empty(width, F), np.empty(width, F), np.empty(width, F), np.empty(width, np.bool_)
    parent = (np.arange(width) // cell).astype(np.uint32)
    aside = ((np.arange(width) + 0.5) / cell - 0.5 - parent).astype(F)
    across, down = np.zeros(columns, F), np.zeros(columns, F)
    spread_from = -1
    for v in range(height):
        y = min(max(v // cell - top, 0), rows - 1)
        if y != spread_from:
            spread_from = y
            own, above, below = inverse[y], inverse[max(y - 1, 0)], inverse[min(y + 1, rows - 1)]
            for x in range(columns):
                down[x] = minmod(own[x] - above[x], below[x] - own[x])
            for x in range(columns - 2):
                across[x + 1] = minmod(own[x + 1] - own[x], own[x + 2] - own[x + 1])
            for u in range(width):
                x = parent[u]
                level[u], slope[u] = own[x] + across[x] * aside[u], down[x]
                spread[u], kept[u] = relative[y, x], trusted[y, x]
        inside = y == v // cell - top
        lower, least = F((v % cell + 0.5) / cell - 0.5), F(0) if inside else UNSUPPORTED_SIGMA
        mean = smooth[min(max(v - top * cell, 0), len(smooth) - 1)]
        for u in range(width):
            sharp, soft = F(1) / max(level[u] + slope[u] * lower, F(0.5) * level[u]), mean[u]
            depth[v, u] = sharp if kept[u] else soft
            sigma[v, u] = depth[v, u] * max(spread[u], least)
        if inside:
            for u in range(width):
                trust[v, u] = kept[u]
    return depth, sigma, trust


@kernel
def keep_near_returns(
    where: np.ndarray, sparse: np.ndarray, depth: np.ndarray, sigma: np.ndarray, trusted: np.ndarray
) -> None:
    """A return in front of the estimate was measured, so it stands: no wire or pole is smoothed away."""
    for pixel in where:
        measured, estimate = sparse[pixel], depth[pixel]
        if measured < (NEARER if trusted[pixel] else F(1.02)) * estimate:
            depth[pixel], trusted[pixel] = measured, True
            sigma[pixel] = max(SENSOR_SIGMA * measured, min(sigma[pixel], estimate - measured))
