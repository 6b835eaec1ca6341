"""The camera's motion since its previous image, refined until the returns look the same in both.

Parallax tells depths apart by a fraction of a cell, and odometry is seldom that good.
"""

import numpy as np

from dc_ros.geometry.rigid import from_rotation_vector
from dc_ros.kernels import F, U, kernel

STEPS = 4
OUTLIER = F(6)  # grey levels at which a point counts half: it moves, shines, or lies beside an edge
# How far odometry may be off, in radians and in the points' median depth; and how far the brightness may change.
EXPECTED = np.array([2e-3] * 3 + [2e-3] * 3 + [10.0])


def refined(
    grey: np.ndarray, earlier: np.ndarray, K: np.ndarray, points: np.ndarray, previous_from_camera: np.ndarray
) -> np.ndarray:
    """By Gauss-Newton steps. `points` are float32 rows of column, row and depth in `grey`, whose intrinsics are `K`."""
    unit = float(np.median(points[:, 2]))
    pose, total = previous_from_camera.copy(), np.zeros(7)
    pose[:3, 3] /= unit
    for _ in range(STEPS):
        normal = _normal_equations(grey, earlier, K.astype(F), points, F(unit), pose.astype(F), F(total[6]))
        step = -np.linalg.solve(normal[:7, :7] + np.diag(EXPECTED**-2), normal[:7, 7] + total / EXPECTED**2)
        pose, total = from_rotation_vector(step[:3], step[3:6]) @ pose, total + step
    pose[:3, 3] *= unit
    return pose


@kernel
def _normal_equations(
    grey: np.ndarray, earlier: np.ndarray, K: np.ndarray, points: np.ndarray, unit: float, pose: np.ndarray, bias: float
) -> np.ndarray:
    """The weighted sum of outer products of [the residual's derivatives by rotation, shift and bias; the residual]."""
    (height, width), normal, row = earlier.shape, np.zeros((8, 8), F), np.empty(8, F)
    for i in range(len(points)):
        column, line, c = points[i, 0], points[i, 1], points[i, 2] / unit
        a, b = (column - K[0, 2]) / K[0, 0] * c, (line - K[1, 2]) / K[1, 1] * c
        x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]
        y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]
        z = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3]
        u, v = K[0, 0] * x / z + K[0, 2], K[1, 1] * y / z + K[1, 2]
        if not (z > 0 and 0 <= u < width - 1 and 0 <= v < height - 1 and column < width and line < height):
            continue
        left, top = U(u), U(v)
        across, down, corner = u - F(left), v - F(top), F(earlier[top, left])
        right, below = F(earlier[top, left + 1]) - corner, F(earlier[top + 1, left]) - corner
        twist = F(earlier[top + 1, left + 1]) - corner - right - below
        residual = corner + across * right + down * (below + across * twist) - bias - F(grey[U(line), U(column)])
        by_x, by_y = (right + down * twist) * K[0, 0] / z, (below + across * twist) * K[1, 1] / z
        by_z = -(by_x * x + by_y * y) / z
        row[0], row[1], row[2] = y * by_z - z * by_y, z * by_x - x * by_z, x * by_y - y * by_x
        row[3], row[4], row[5], row[6], row[7] = by_x, by_y, by_z, -1, residual
        weight = F(1) / (OUTLIER * OUTLIER + residual * residual)
        for j in range(8):
            for k in range(8):
                normal[j, k] += weight * row[j] * row[k]
    return normal
