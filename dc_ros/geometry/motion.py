"""Moving returns to the image's instant, with the LiDAR's velocity taken as constant over a sweep."""

import numpy as np

from dc_ros.geometry.rigid import from_rotation_vector, invert, rotation_vector
from dc_ros.kernels import inline, kernel

KITTI_SWEEP_S = 0.1031
BLIND_M = 0.05  # drivers write a missing return as the origin


def twist_between(odom_from_first: np.ndarray, odom_from_second: np.ndarray, seconds: float) -> np.ndarray:
    """Linear then angular velocity, in the moving frame."""
    step = invert(odom_from_first) @ odom_from_second
    turn, shift = rotation_vector(step), step[:3, 3]
    bend = np.cross(turn, shift)
    return np.concatenate([shift - bend / 2 + np.cross(turn, bend) / 12, turn]) / seconds


def along(twist: np.ndarray, seconds: float) -> np.ndarray:
    """The pose that a frame reaches at that velocity, from where it starts. It undoes `twist_between`."""
    shift, turn = seconds * twist[:3], seconds * twist[3:]
    bend = np.cross(turn, shift)
    return from_rotation_vector(turn, shift + bend / 2 + np.cross(turn, bend) / 6)


def carried(twist: np.ndarray, body_from_frame: np.ndarray) -> np.ndarray:
    """The velocity of a frame that is fixed to the moving body, in that frame."""
    rotation, place = body_from_frame[:3, :3], body_from_frame[:3, 3]
    return np.concatenate([(twist[:3] + np.cross(twist[3:], place)) @ rotation, twist[3:] @ rotation])


def kitti_sweep_times(points: np.ndarray) -> np.ndarray:
    """Seconds from the stamp. KITTI's LiDAR turns clockwise and faces ahead at the stamp."""
    return np.arctan2(points[:, 1], points[:, 0]) * np.float32(-KITTI_SWEEP_S / (2 * np.pi))


def to_camera(
    points: np.ndarray,
    camera_from_lidar: np.ndarray,
    twist: np.ndarray | None = None,
    after_image_s: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Points in the camera's frame at the image's instant; NaN for those that are no return."""
    seconds = np.empty(len(points), np.float32)
    seconds[:] = after_image_s
    velocity = np.zeros(6, np.float32) if twist is None else twist.astype(np.float32)
    return _move(
        np.require(points, np.float32, ("C", "W")), seconds, velocity, camera_from_lidar.astype(np.float32, "C")
    )


@inline
def moved(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A rigid motion of one point, for kernels."""
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )


@kernel
def _move(points: np.ndarray, seconds: np.ndarray, twist: np.ndarray, pose: np.ndarray) -> np.ndarray:
    source, out = points.reshape(-1), np.empty(points.size, np.float32)
    vx, vy, vz, wx, wy, wz = twist
    (xx, xy, xz, x0), (yx, yy, yz, y0), (zx, zy, zz, z0) = pose[0], pose[1], pose[2]
    for i in range(len(seconds)):
        x, y, z, t = source[3 * i], source[3 * i + 1], source[3 * i + 2], seconds[i]
        x = x if x * x + y * y + z * z >= np.float32(BLIND_M**2) else np.float32(np.nan)
        # The twist's exponential, to the third order in time.
        dx, dy, dz = t * (vx + wy * z - wz * y), t * (vy + wz * x - wx * z), t * (vz + wx * y - wy * x)
        for order in range(2, 5):
            x, y, z, s = x + dx, y + dy, z + dz, t * np.float32(1 / order)
            dx, dy, dz = s * (wy * dz - wz * dy), s * (wz * dx - wx * dz), s * (wx * dy - wy * dx)
        out[3 * i] = xx * x + xy * y + xz * z + x0
        out[3 * i + 1] = yx * x + yy * y + yz * z + y0
        out[3 * i + 2] = zx * x + zy * y + zz * z + z0
    return out.reshape(-1, 3)
