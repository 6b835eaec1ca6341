"""Which returns the camera cannot see.

Returns that are neighbours as the LiDAR sees them, and at like depth, span a solid patch. A return
is hidden when the camera sees such a patch well in front of it. Patches are drawn at their farthest
corner, so ground at a grazing angle never hides itself.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.projection import pixels_with_depth
from dc_ros.kernels import WORTH_SHARING, U, inline, kernel, share_rows

BINS_PER_RADIAN = 300
WIDEST_RING_GAP = 24  # bins: 4.5 degrees
WIDEST_STEP = 4  # bins between neighbours on one ring
SAME_SURFACE = 0.88  # least ratio of depths within a patch
IN_FRONT = 0.88  # greatest ratio of a patch's depth to that of a return which it hides


class Binned(NamedTuple):
    depth: np.ndarray  # [returns]
    camera: np.ndarray  # [returns, 2]: the column and row of the bin in which the camera sees each
    lidar: np.ndarray  # the same for the LiDAR


def without_hidden(sparse: np.ndarray, K: np.ndarray, lidar_origin: np.ndarray, threads: int = 1) -> np.ndarray:
    """A copy of `sparse` without the returns that lie behind a nearer surface."""
    visible = np.array(sparse, np.float32, order="C")
    where = pixels_with_depth(visible, threads)
    visible.put(where[hidden(visible, where, K, lidar_origin, threads)], 0)
    return visible


def hidden(
    sparse: np.ndarray, where: np.ndarray, K: np.ndarray, lidar_origin: np.ndarray, threads: int = 1
) -> np.ndarray:
    """For each of the ascending flat indices `where`, whether its return lies behind a nearer surface."""
    count = len(where)
    if not count:
        return np.zeros(0, np.bool_)
    threads = threads if count > WORTH_SHARING else 1
    binned = Binned(np.empty(count, np.float32), np.empty((count, 2), U), np.empty((count, 2), U))
    share_rows(
        _to_bins,
        threads,
        count,
        sparse,
        where,
        np.array(K, np.float64, order="C"),
        np.array(lidar_origin, np.float64),
        binned,
    )
    seen, shape = _grids(binned)
    return _behind(binned, reduce(np.minimum, share_rows(_patches, threads, count, binned, seen, shape)))


@kernel
def _to_bins(
    first: int, last: int, sparse: np.ndarray, where: np.ndarray, K: np.ndarray, origin: np.ndarray, binned: Binned
) -> None:
    (depth, camera, lidar), width = binned, sparse.shape[1]
    per_fx, per_fy, cx, cy = 1 / K[0, 0], 1 / K[1, 1], K[0, 2], K[1, 2]
    (right, down, forward), v = origin, 0
    for i in range(U(first), U(last)):
        while where[i] >= (v + 1) * width:
            v += 1
        u = where[i] - v * width
        z = depth[i] = sparse[U(v), U(u)]
        x, y, per_ahead = (u - cx) * per_fx, (v - cy) * per_fy, 1 / max(z - forward, 1e-3 * z)
        camera[i, 0], camera[i, 1] = _bin(x), _bin(y)
        lidar[i, 0], lidar[i, 1] = _bin((x * z - right) * per_ahead), _bin((y * z - down) * per_ahead)


@kernel
def _grids(binned: Binned) -> tuple[np.ndarray, tuple[int, int]]:
    """The return in each of the LiDAR's bins, or -1, and the shape of the camera's bins."""
    lidar = binned.lidar
    seen = np.full(_fit(lidar, WIDEST_RING_GAP), -1, np.int32)
    for i in range(len(lidar)):
        seen[lidar[i, 1], lidar[i, 0]] = i
    return seen, _fit(binned.camera, 1)


@kernel
def _patches(first: int, last: int, binned: Binned, seen: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The depth of the nearest of these returns' patches, in each of the camera's bins."""
    (depth, camera, lidar), front = binned, np.full(shape, np.inf, np.float32)
    for i in range(U(first), U(last)):
        below = _joined(depth, i, _neighbour(seen, lidar[i, 0], lidar[i, 1], 0, 1, WIDEST_RING_GAP))
        beside = _joined(depth, i, _neighbour(seen, lidar[i, 0], lidar[i, 1], 1, 0, WIDEST_STEP))
        z = max(depth[i], depth[below], depth[beside])
        top, bottom = _span(camera[i, 1], camera[below, 1], camera[beside, 1])
        left, right = _span(camera[i, 0], camera[below, 0], camera[beside, 0])
        if bottom - top <= 2 * WIDEST_RING_GAP and right - left <= 2 * WIDEST_RING_GAP:
            for row in range(top, bottom + 1):
                for column in range(left, right + 1):
                    front[U(row), U(column)] = min(front[U(row), U(column)], z)
    return front


@kernel
def _behind(binned: Binned, front: np.ndarray) -> np.ndarray:
    behind = np.empty(len(binned.depth), np.bool_)
    for i in range(len(behind)):
        behind[i] = front[binned.camera[i, 1], binned.camera[i, 0]] < IN_FRONT * binned.depth[i]
    return behind


@inline
def _joined(depth: np.ndarray, own: int, other: int) -> int:
    """The other return, if there is one and it lies on the same surface. Else the own one."""
    other = U(own if other < 0 else other)
    return other if min(depth[own], depth[other]) >= SAME_SURFACE * max(depth[own], depth[other]) else U(own)


@inline
def _bin(tangent: float) -> int:
    return int((min(max(tangent, -3.0), 3.0) + 3) * BINS_PER_RADIAN)


@inline
def _span(a: int, b: int, c: int) -> tuple[int, int]:
    return min(a, b, c), max(a, b, c)


@kernel
def _fit(bins: np.ndarray, margin: int) -> tuple[int, int]:
    """Shift `bins` to start at 1, and give the shape of a grid that holds them with a margin."""
    left, top, right, bottom = bins[0, 0], bins[0, 1], bins[0, 0], bins[0, 1]
    for i in range(len(bins)):
        left, right = min(left, bins[i, 0]), max(right, bins[i, 0])
        top, bottom = min(top, bins[i, 1]), max(bottom, bins[i, 1])
    for i in range(len(bins)):
        bins[i, 0], bins[i, 1] = bins[i, 0] + 1 - left, bins[i, 1] + 1 - top
    return int(np.int64(bottom - top)) + margin + 2, int(np.int64(right - left)) + margin + 2


@inline
def _neighbour(seen: np.ndarray, x: int, y: int, dx: int, dy: int, reach: int) -> int:
    """The first return met along (dx, dy) in a lane three bins wide, or -1."""
    for step in range(1, reach + 1):
        for side in (0, 1, -1):
            found = seen[U(y + step * dy + side * dx), U(x + step * dx + side * dy)]
            # One step aside from one step on is still this return's own ring or column.
            if found >= 0 and (step > 1 or side == 0):
                return found
    return -1
