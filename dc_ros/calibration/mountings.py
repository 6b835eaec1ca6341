"""The mountings that a wrong one is usually a mistake for."""

from itertools import permutations, product

import numpy as np

from dc_ros.geometry.rigid import invert, rigid, rotation_vector

_SIGNED = [np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
RIGHT_ANGLES = [rigid(axes) for axes in _SIGNED if np.linalg.det(axes) > 0]  # all 24, the identity first


def other_mountings(camera_from_lidar: np.ndarray) -> list[np.ndarray]:
    """Its inverse; it with the LiDAR's or the camera's axes mixed up; and the axis-aligned ones."""
    kept = [camera_from_lidar]
    for pose in (
        invert(camera_from_lidar),
        *(camera_from_lidar @ turn for turn in RIGHT_ANGLES),
        *(turn @ camera_from_lidar for turn in RIGHT_ANGLES),
        *(rigid(turn[:3, :3], camera_from_lidar[:3, 3]) for turn in RIGHT_ANGLES),
    ):
        if not any(_alike(pose, other) for other in kept):
            kept.append(pose)
    return kept[1:]


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    between = first @ invert(second)
    return bool(np.linalg.norm(between[:3, 3]) < 0.1 and np.linalg.norm(rotation_vector(between)) < np.radians(3))
