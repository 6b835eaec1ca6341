"""Whether the returns' depths explain the parallax between two views, and which small steps would do it better.

A step is seven numbers that move a camera's returns: a translation, a rotation vector and a zoom.

A return should look the same in both views. Minimising the difference outright would draw the returns towards
whatever matches easily, such as sky. So each one keeps its pixel in the first view, and a step only changes the depth
at that pixel, by the slope of the surface around it.
"""

import numpy as np

from dc_ros.calibration.footage import UNIT
from dc_ros.kernels import U, inline, kernel

STEP = 7
NEAREST_M = 0.3
SOFT = 0.5  # the squared difference of textures at which a return's pull begins to fade
CELL_X, CELL_Y = 0.015, 0.025  # of the image plane at distance 1. A patch is 3x3 cells, so that it spans rings.
ROUGH = 0.05  # of its depth: a patch that strays this far from a plane has half its slope believed

# The sums over a cell. X and Y are on the image plane, Q is inverse depth, and A and B are the two textures.
N, X, Y, Q, XX, XY, YY, XQ, YQ, QQ, AB, AA_BB = range(12)


@kernel
def in_both(points: np.ndarray, poses: np.ndarray, K: np.ndarray, shape: tuple[int, int], most: int) -> np.ndarray:
    """[n, 2, 3]: the first `most` points that both cameras have in view, in each one's frame. `poses` is [2, 4, 4]."""
    seen, count = np.empty((most, 2, 3)), 0
    for i in range(len(points)):
        for side in range(2):
            z = _moved(poses, side, 2, points, i)
            if not z > NEAREST_M:
                break
            x, y = _moved(poses, side, 0, points, i), _moved(poses, side, 1, points, i)
            if not (1 < K[0, 0] * x / z + K[0, 2] < shape[1] - 2 and 1 < K[1, 1] * y / z + K[1, 2] < shape[0] - 2):
                break
            seen[count, side, 0], seen[count, side, 1], seen[count, side, 2] = x, y, z
            count += side
        if count == most:
            break
    return seen[:count]


@kernel
def equations(
    seen: np.ndarray, first: np.ndarray, second: np.ndarray, K: np.ndarray, turn: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Gauss-Newton's Hessian and gradient for the two cameras' steps, and the sum of the returns' likenesses.

    `turn` is the rotation from the first camera's frame to the second's.
    """
    samples, cells = np.empty((len(seen), 4)), np.empty((len(seen), 2), np.int32)
    sums = np.zeros(
        (_cells(first.shape[0] / K[1, 1], CELL_Y), _cells(first.shape[1] / K[0, 0], CELL_X), 12), np.float32
    )
    for i in range(len(seen)):
        a = _sample(first, K, seen[i, 0, 0], seen[i, 0, 1], seen[i, 0, 2])[0]
        b, samples[i, 1], samples[i, 2], samples[i, 3] = _sample(second, K, seen[i, 1, 0], seen[i, 1, 1], seen[i, 1, 2])
        samples[i, 0], q = b - a, 1 / seen[i, 0, 2]
        x, y = seen[i, 0, 0] * q, seen[i, 0, 1] * q
        row = cells[i, 0] = min(int((y + K[1, 2] / K[1, 1]) / CELL_Y) + 1, sums.shape[0] - 2)
        column = cells[i, 1] = min(int((x + K[0, 2] / K[0, 0]) / CELL_X) + 1, sums.shape[1] - 2)
        for k, value in enumerate((1.0, x, y, q, x * x, x * y, y * y, x * q, y * q, q * q, a * b, a * a + b * b)):
            sums[row, column, k] += value

    patches, total = np.full((sums.shape[0], sums.shape[1], 3), np.nan, np.float32), np.empty(12)
    hessian, gradient = np.zeros((2 * STEP, 2 * STEP), np.float32), np.zeros(2 * STEP)
    by_step, likenesses = np.empty(2 * STEP, np.float32), 0.0
    for i in range(len(seen)):
        row, column = cells[i, 0], cells[i, 1]
        if np.isnan(patches[row, column, 0]):
            patches[row, column, 0], patches[row, column, 1], patches[row, column, 2] = _patch(sums, row, column, total)
        slope_x, slope_y, likeness = patches[row, column, 0], patches[row, column, 1], patches[row, column, 2]
        difference, b_x, b_y, b_z = samples[i, 0], samples[i, 1], samples[i, 2], samples[i, 3]
        x, y, z = seen[i, 0, 0], seen[i, 0, 1], seen[i, 0, 2]

        # A step of the first camera's return is undone, all but its part off the plane m . p = 1, along the ray.
        g_x = turn[0, 0] * b_x + turn[1, 0] * b_y + turn[2, 0] * b_z
        g_y = turn[0, 1] * b_x + turn[1, 1] * b_y + turn[2, 1] * b_z
        g_z = turn[0, 2] * b_x + turn[1, 2] * b_y + turn[2, 2] * b_z
        along, m_z = g_x * x + g_y * y + g_z * z, (1 - slope_x * x - slope_y * y) / z
        _by_step(by_step, 0, along * slope_x - g_x, along * slope_y - g_y, along * m_z - g_z, x, y, z)
        _by_step(by_step, STEP, b_x, b_y, b_z, seen[i, 1, 0], seen[i, 1, 1], seen[i, 1, 2])

        # Movers, hidden returns and plain walls match poorly. Their texture's slope is mostly noise, too.
        likenesses += likeness
        weight = (max(likeness, 0.0) + 0.1) / (1.2 - likeness) * (SOFT / (difference**2 + SOFT)) ** 2
        for j in range(2 * STEP):
            gradient[j] += weight * difference * by_step[j]
        if i % 2 == 0:  # half of the returns give the Hessian well enough
            firmness = np.float32(2 * weight * 0.75 * max(likeness, 0.3))
            for j in range(2 * STEP):
                for k in range(2 * STEP):
                    hessian[j, k] += firmness * by_step[j] * by_step[k]
    return hessian, gradient, likenesses


@inline
def _cells(extent: float, cell: float) -> int:
    return min(int(extent / cell), 500) + 3


@inline
def _patch(sums: np.ndarray, row: int, column: int, total: np.ndarray) -> tuple[float, float, float]:
    """The slopes of inverse depth across and down, and the correlation of the two textures, around a cell."""
    for k in range(len(total)):
        total[k] = 0
    for near_row in range(row - 1, row + 2):
        for near_column in range(column - 1, column + 2):
            for k in range(len(total)):
                total[k] += sums[near_row, near_column, k]
    share = 1 / total[N]
    x, y, q = total[X] * share, total[Y] * share, total[Q] * share
    # A single ring shows no slope across it. The small terms make that slope 0.
    xx, yy = total[XX] * share - x * x + (CELL_X / 8) ** 2, total[YY] * share - y * y + (CELL_Y / 8) ** 2
    xy, xq, yq = total[XY] * share - x * y, total[XQ] * share - x * q, total[YQ] * share - y * q
    slope_x, slope_y = (yy * xq - xy * yq) / (xx * yy - xy * xy), (xx * yq - xy * xq) / (xx * yy - xy * xy)
    stray = max(total[QQ] * share - q * q - slope_x * xq - slope_y * yq, 0.0) * total[N] / max(total[N] - 3, 0.1)
    belief = (total[N] > 4) / (1 + stray / (ROUGH * q) ** 2)
    return belief * slope_x, belief * slope_y, 2 * total[AB] / (total[AA_BB] + 2)


@inline
def _moved(poses: np.ndarray, side: int, axis: int, points: np.ndarray, i: int) -> float:
    along = poses[side, axis, 0] * points[i, 0] + poses[side, axis, 1] * points[i, 1]
    return along + poses[side, axis, 2] * points[i, 2] + poses[side, axis, 3]


@inline
def _sample(texture: np.ndarray, K: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float, float]:
    """The texture where a point falls, and its slopes by the point's x, y and z."""
    u, v = K[0, 0] * x / z + K[0, 2], K[1, 1] * y / z + K[1, 2]
    column, row = U(u), U(v)
    a, b = texture[row, column] / UNIT, texture[row, column + U(1)] / UNIT
    c, d = texture[row + U(1), column] / UNIT, texture[row + U(1), column + U(1)] / UNIT
    top, bottom = a + (u - column) * (b - a), c + (u - column) * (d - c)
    by_x, by_y = (b - a + (v - row) * (d - c - b + a)) * K[0, 0] / z, (bottom - top) * K[1, 1] / z
    return top + (v - row) * (bottom - top), by_x, by_y, -(by_x * x + by_y * y) / z


@inline
def _by_step(out: np.ndarray, at: int, by_x: float, by_y: float, by_z: float, x: float, y: float, z: float) -> None:
    """From a slope by the place of the point (x, y, z), the slope by a step."""
    out[at], out[at + 1], out[at + 2] = by_x, by_y, by_z
    out[at + 3], out[at + 4], out[at + 5] = y * by_z - z * by_y, z * by_x - x * by_z, x * by_y - y * by_x
    out[at + 6] = x * by_x + y * by_y


def warm_up() -> None:
    texture = np.zeros((4, 4), np.int8)
    seen = in_both(np.zeros((1, 3), np.float32), np.zeros((2, 4, 4)), np.eye(3), texture.shape, 1)
    equations(seen, texture, texture, np.eye(3), np.eye(3))
