"""Rigid transforms as 4x4 float64 matrices, named `target_from_source`."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

Vector = Sequence[float] | np.ndarray

# REP 103: a body has x forward and z up; an optical frame has z forward and y down.
BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def rigid(rotation: np.ndarray, translation: Vector = (0, 0, 0)) -> np.ndarray:
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = rotation, translation
    return transform


def from_euler(translation: Vector, roll: float = 0, pitch: float = 0, yaw: float = 0) -> np.ndarray:
    """Roll about x, then pitch about y, then yaw about z, all about fixed axes, as in URDF."""
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a), math.sin(a)) for a in (roll, pitch, yaw))
    x, y, z = translation
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr, x],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr, y],
            [-sp, cp * sr, cp * cr, z],
            [0, 0, 0, 1],
        ]
    )


def from_rotation_vector(vector: Vector, translation: Vector = (0, 0, 0)) -> np.ndarray:
    return rigid(cv2.Rodrigues(np.asarray(vector, np.float64))[0], translation)


def rotation_vector(transform: np.ndarray) -> np.ndarray:
    *axis, w = to_quaternion(transform)
    sine = math.hypot(*axis)
    return np.array(axis) * (2 * math.atan2(sine, w) / sine if sine else 0.0)


def from_quaternion(translation: Vector, xyzw: Vector) -> np.ndarray:
    norm = math.hypot(*xyzw)
    if not (abs(norm - 1) < 0.05 and all(map(math.isfinite, translation))):
        raise ValueError(f"translation {list(translation)} with quaternion {list(xyzw)} is no rigid transform")
    x, y, z, w = (value / norm for value in xyzw)
    rotation = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return rigid(np.array(rotation), translation)


def checked_rigid(matrix: np.ndarray, name: str) -> np.ndarray:
    """A copy, with what rounding did to its rotation undone."""
    pose = np.array(matrix, np.float64)
    if pose.shape == (4, 4) and np.isfinite(pose).all() and pose[3].tolist() == [0, 0, 0, 1]:
        rotation = pose[:3, :3]
        if np.allclose(rotation @ rotation.T, np.eye(3), atol=5e-3) and np.linalg.det(rotation) > 0:
            return from_quaternion(pose[:3, 3], to_quaternion(pose))
    raise ValueError(f"{name} is not a rotation and a translation, as a 4x4 matrix row by row")


def to_quaternion(transform: np.ndarray) -> np.ndarray:
    """x, y, z, w with w >= 0."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = transform[:3, :3].tolist()
    # Each row is the quaternion times one of its own parts; the largest part loses the least precision.
    products = np.array(
        [
            [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
        ]
    )
    row = products[products.diagonal().argmax()]
    return row / math.copysign(math.hypot(*row), row[3])


def invert(transform: np.ndarray) -> np.ndarray:
    rotation = transform[:3, :3].T
    return rigid(rotation, -rotation @ transform[:3, 3])


def interpolate(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """Slerp and lerp, as tf2 does. A share outside 0 to 1 extrapolates."""
    turn = from_rotation_vector(share * rotation_vector(invert(first) @ second))
    return rigid(first[:3, :3] @ turn[:3, :3], (1 - share) * first[:3, 3] + share * second[:3, 3])


def apply(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ transform[:3, :3].T + transform[:3, 3]
