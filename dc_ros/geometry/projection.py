"""Between points in a camera's frame and depth images. Pixel centres are integers."""

import numpy as np

from dc_ros.kernels import F, kernel, share_rows

NEAREST_M = 0.01
FARTHEST_M = 10_000.0
BATCH = 2048


def project(points: np.ndarray, K: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A float32 image of the nearest point's depth in each pixel, and 0 where there is none."""
    sparse = np.zeros(shape[:2], np.float32)
    _z_buffer(np.ascontiguousarray(points, np.float32), np.ascontiguousarray(K, np.float64), sparse)
    return sparse


@kernel
def _z_buffer(points: np.ndarray, K: np.ndarray, sparse: np.ndarray) -> None:
    height, width = sparse.shape
    fx, skew, cx, fy, cy = K[0, 0], K[0, 1], K[0, 2] + 0.5, K[1, 1], K[1, 2] + 0.5
    pixels, depths, flat = np.empty(BATCH, np.uint32), np.empty(BATCH, F), sparse.reshape(-1)
    # Writing a batch at once, with no branch, lets the image's cache misses overlap.
    for start in range(0, len(points), BATCH):
        count = np.uint64(0)
        for i in range(np.uint32(start), np.uint32(min(start + BATCH, len(points)))):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            if NEAREST_M < z < FARTHEST_M:
                u, v = (fx * x + skew * y) / z + cx, fy * y / z + cy
                inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
                pixels[count], depths[count] = int(v) * width + int(u) if inside else 0, z
                count += np.uint64(inside)
        for i in range(count):
            held = flat[pixels[i]]
            flat[pixels[i]] = min(held + F(FARTHEST_M) * F(held == 0), depths[i])


def pixels_with_depth(depth: np.ndarray, threads: int = 1) -> np.ndarray:
    """Ascending flat indices of the pixels that are positive and finite."""
    return np.concatenate(share_rows(_with_depth, threads, len(depth), np.require(depth, np.float32, ("C", "W"))))


@kernel
def _with_depth(first: int, last: int, depth: np.ndarray) -> np.ndarray:
    """Rows are marked at once, and the marks are then read eight at a time, since most are clear."""
    width = depth.shape[1]
    words = np.zeros(width // 8 + 1, np.uint64)
    marks, where, count = words.view(np.uint8), np.empty(16 * width, np.int64), np.uint64(0)
    for v in range(first, last):
        if count + width + 8 > len(where):
            where = np.concatenate((where, np.empty(3 * len(where), np.int64)))
        row = depth[v]
        for u in range(width):
            marks[u] = (row[u] > F(1e-12)) & (row[u] < F(1e12))
        for word in range(len(words)):
            if words[word]:
                for u in range(8 * word, 8 * word + 8):
                    where[count] = v * width + u
                    count += marks[np.uint64(u)]
    return where[:count]


def unproject(u: np.ndarray, v: np.ndarray, depth: np.ndarray, K: np.ndarray) -> np.ndarray:
    y = (v - K[1, 2]) / K[1, 1]
    x = (u - K[0, 2] - K[0, 1] * y) / K[0, 0]
    return np.stack(np.broadcast_arrays(x * depth, y * depth, depth), axis=-1)


def points_of(depth: np.ndarray, K: np.ndarray) -> np.ndarray:
    """The points of all pixels with a depth, row by row."""
    v, u = np.nonzero(depth > 0)
    return unproject(u, v, depth[v, u], K)


def resized_intrinsics(K: np.ndarray, scale_x: float, scale_y: float) -> np.ndarray:
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]]) @ K


def cropped_intrinsics(K: np.ndarray, left: float, top: float) -> np.ndarray:
    return K - np.array([[0, 0, left], [0, 0, top], [0, 0, 0]])
