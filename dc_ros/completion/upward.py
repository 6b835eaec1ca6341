"""Depth above the LiDAR's field, by semi-global matching (Hirschmüller, 2008) over a ladder of depths.

Known depth spreads along paths, and changes most readily at the image's edges. Where the camera has moved, the
previous image says how well each rung fits.
"""

import cv2
import numpy as np

from dc_ros.completion.parallax import Pair
from dc_ros.kernels import F, inline, kernel

RUNGS = 48
LEAST_SPAN = np.log(8)  # of the ladder: something may hang well in front of the one wall that was measured
# Costs are in grey levels.
WORST_MATCH = 30
ANCHOR = F(3)  # for each rung away from a known depth, up to ANCHOR_RUNGS
ANCHOR_RUNGS = F(6)
COLUMN = F(0.005)  # for each rung away from the known depth further down, which decides where nothing else does
NEXT_RUNG, JUMP, LEAST_JUMP = F(4), F(70), F(12)
EDGE = F(25)  # the step in colour that halves a JUMP


def grow(colours: np.ndarray, depth: np.ndarray, known: np.ndarray, sky: np.ndarray, pair: Pair | None) -> np.ndarray:
    """The depth of each node. The arrays are the top rows of the nodes, down to where every column is known."""
    top = known.argmax(axis=0), np.arange(known.shape[1])
    start = np.where(known.any(axis=0), depth[top], depth[-1])
    nearest, farthest = np.log(0.8 * np.percentile(start, 1)), np.log(1.5 * np.percentile(start, 99))
    nearest = min(nearest, farthest - LEAST_SPAN)
    step = (farthest - nearest) / (RUNGS - 1)
    costs = np.zeros((RUNGS, *depth.shape), np.uint8)
    if pair is not None:
        _match(pair, np.exp(nearest + step * np.arange(RUNGS)), costs)
    rung, column_rung = (((np.log(each) - nearest) / step).astype(F) for each in (depth, start))
    totals = _aggregate(_with_anchors(costs, rung, column_rung, known, sky), colours)
    return np.exp(F(nearest) + F(step) * cv2.medianBlur(_best(totals), 3))


def _match(pair: Pair, depths: np.ndarray, costs: np.ndarray) -> None:
    rows, columns = costs.shape[1:]
    earlier, warp = _detail(pair.earlier), pair.warp
    now = cv2.copyMakeBorder(_detail(pair.now), 0, 1, 0, 1, cv2.BORDER_REPLICATE)[: 2 * rows, : 2 * columns]
    for cost, depth in zip(costs, depths, strict=True):
        homography = np.column_stack([warp[:, :2], warp[:, 2] + warp[:, 3] / depth])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(earlier, homography, now.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
        cv2.resize(cv2.absdiff(warped, now), (columns, rows), cost, interpolation=cv2.INTER_AREA)


def _detail(grey: np.ndarray) -> np.ndarray:
    """Less its local mean, which exposure changes."""
    return cv2.addWeighted(grey, 1, cv2.blur(grey, (9, 9)), -1, 128)


@kernel
def _with_anchors(
    matches: np.ndarray, rung: np.ndarray, column_rung: np.ndarray, known: np.ndarray, sky: np.ndarray
) -> np.ndarray:
    """Each node's own costs, [row, column, rung]."""
    costs = np.zeros((*rung.shape, RUNGS), F)
    for y in range(rung.shape[0]):
        for x in range(rung.shape[1]):
            if known[y, x]:
                for k in range(RUNGS):
                    costs[y, x, k] = ANCHOR * min(abs(F(k) - rung[y, x]), ANCHOR_RUNGS)
            elif not sky[y, x]:
                for k in range(RUNGS):
                    costs[y, x, k] = F(min(matches[k, y, x], WORST_MATCH)) + COLUMN * abs(F(k) - column_rung[x])
    return costs


@inline
def _jump(colours: np.ndarray, y: int, x: int, from_y: int, from_x: int) -> float:
    gap = F(0)
    for channel in range(3):
        gap += abs(F(colours[y, x, channel]) - F(colours[from_y, from_x, channel]))
    return LEAST_JUMP + JUMP * EDGE / (EDGE + gap)


@inline
def _advance(path: np.ndarray, own: np.ndarray, jump: float, scratch: np.ndarray, total: np.ndarray) -> None:
    """One step of a path. Its costs have a guard at either end, and a least of 0."""
    for k in range(RUNGS):
        scratch[k] = own[k] + min(min(path[k + 1], jump), min(path[k], path[k + 2]) + NEXT_RUNG)
    least, bits = np.int32(2**31 - 1), scratch.view(np.int32)  # they order as the floats do, and their min vectorises
    for k in range(RUNGS):
        least = min(least, bits[k])
    for k in range(RUNGS):
        path[k + 1] = scratch[k] - np.int32(least).view(F)
        total[k] += path[k + 1]


@kernel
def _aggregate(costs: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The sum over the paths that come from the left, the right, above and below."""
    rows, columns = costs.shape[:2]
    totals, scratch, paths = np.zeros_like(costs), np.empty(RUNGS, F), np.empty((columns, RUNGS + 2), F)
    for step in (1, -1):
        paths[:, 1:-1], paths[:, 0], paths[:, -1] = 0, np.inf, np.inf
        for y in range(rows) if step > 0 else range(rows - 1, -1, -1):
            before = min(max(y - step, 0), rows - 1)
            for x in range(columns):
                _advance(paths[x], costs[y, x], _jump(colours, y, x, before, x), scratch, totals[y, x])
        for y in range(rows):
            paths[0, 1:-1] = 0
            for x in range(columns) if step > 0 else range(columns - 1, -1, -1):
                before = min(max(x - step, 0), columns - 1)
                _advance(paths[0], costs[y, x], _jump(colours, y, x, y, before), scratch, totals[y, x])
    return totals


@kernel
def _best(totals: np.ndarray) -> np.ndarray:
    """The cheapest rung, refined by a parabola."""
    best = np.empty(totals.shape[:2], F)
    for y in range(totals.shape[0]):
        for x in range(totals.shape[1]):
            k = int(np.argmin(totals[y, x]))
            before, own, after = totals[y, x, max(k - 1, 0)], totals[y, x, k], totals[y, x, min(k + 1, RUNGS - 1)]
            best[y, x] = F(k) + (before - after) / (F(2) * (before + after - F(2) * own) + F(1e-3))
    return best
