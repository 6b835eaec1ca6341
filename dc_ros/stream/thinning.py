"""The published pixels as points: all of them, or as few as a costmap needs."""

import numpy as np

from dc_ros.kernels import F, kernel

SLOTS = 1 << 17
FAR_ROWS = 4  # beyond the range, bins are this many times taller than wide


def all_pixels(depth: np.ndarray) -> np.ndarray:
    return np.flatnonzero(depth > 0)


@kernel
def thinned_pixels(depth: np.ndarray, K: np.ndarray, voxel_m: float, range_m: float) -> np.ndarray:
    """One pixel a voxel within range, and beyond it one a direction, for rays that clear the costmap.

    Points are picked, never averaged, so each lies on a surface. The table of voxels seen may
    forget one, which costs a second point in it and never loses an obstacle.
    """
    height, width = depth.shape
    seen, chosen, count = np.full(SLOTS, -1, np.int64), np.empty(depth.size, np.int32), 0
    across = ((np.arange(width) - K[0, 2]) / K[0, 0] / voxel_m).astype(F)
    keys, above = np.full(width + 1, -1, np.int64), np.full(width + 1, -1, np.int64)  # with one more on the left
    words = np.zeros(width // 8 + 1, np.uint64)
    fresh = words.view(np.uint8)  # whether a pixel's voxel differs from those left of and above it; read eight at once
    farthest, per_voxel = F(range_m), F(1 / voxel_m)
    for v in range(height):
        row, down, known = depth[v], F((v - K[1, 2]) / K[1, 1] / voxel_m), False
        for u in range(width):
            known |= row[u] > 0
        if not known:
            continue
        keys, above = above, keys
        for u in range(width):
            z = min(row[u], farthest) if row[u] > 0 else F(0)
            x = np.int32(np.floor(across[u] * z))
            y = np.int32(np.floor(down * z * (F(1) if z < farthest else F(1 / FAR_ROWS))))
            layer = np.int32(z * per_voxel + F(z >= farthest))
            keys[u + 1] = x + (y << 21) + (layer + 1 << 42) if z > 0 else -1
        for u in range(width):
            fresh[u] = (keys[u + 1] >= 0) & (keys[u + 1] != keys[u]) & (keys[u + 1] != above[u + 1])
        for word in range(len(words)):
            if words[word]:
                for u in range(8 * word, 8 * word + 8):
                    if fresh[u]:
                        slot = np.uint32((keys[u + 1] * 0x61C8864680B583EB >> 47) & (SLOTS - 1))
                        chosen[count] = v * width + u
                        count += seen[slot] != keys[u + 1]
                        seen[slot] = keys[u + 1]
    return chosen[:count].astype(np.int64)


@kernel
def coloured_points(
    pixels: np.ndarray, depth: np.ndarray, rgb: np.ndarray, K: np.ndarray, shift: np.ndarray, grey: bool
) -> np.ndarray:
    """Rows of x, y, z and four bytes: blue, green and red, or with `grey` an intensity. `pixels` ascend."""
    points = np.empty((len(pixels), 4), F)
    packed, width, v = points.view(np.uint32), depth.shape[1], 0
    per_fx, per_fy, skew, cx, cy = 1 / K[0, 0], 1 / K[1, 1], K[0, 1], K[0, 2], K[1, 2]
    for i in range(len(pixels)):
        while pixels[i] >= (v + 1) * width:
            v += 1
        row, u = np.uint32(v), np.uint32(pixels[i] - v * width)
        z, down = depth[row, u], (v - cy) * per_fy
        points[i, 0] = (u - cx - skew * down) * per_fx * z - shift[0]
        points[i, 1], points[i, 2] = down * z - shift[1], z - shift[2]
        red, green, blue = np.int64(rgb[row, u, 0]), np.int64(rgb[row, u, 1]), np.int64(rgb[row, u, 2])
        packed[i, 3] = (red + 2 * green + blue) >> 2 if grey else red << 16 | green << 8 | blue
    return points
