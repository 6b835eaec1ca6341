"""Which way is up, for a robot whose body may pitch, or stand on a ramp."""

import numpy as np

from dc_ros.world.placed import Placed

LEANING = np.cos(np.radians(35))  # how far from the body's up gravity's may be
DRIFT_RAD_M, DRIFT_RAD_S = np.radians(0.4), np.radians(0.1)  # of the poses' tilt, at most


class Gravity:
    """Odometry's up is gravity's if it has an IMU, and the body's if it is planar. The sweeps show the body's tilt
    either way, so up stays fixed in the world, and follows odometry only as fast as the poses may drift.
    """

    def __init__(self) -> None:
        self._up = np.zeros(3)  # in the world
        self._last: tuple[int, np.ndarray] = 0, np.zeros(3)  # the lead's stamp and place

    def up(self, placed: Placed, body_up: np.ndarray) -> np.ndarray:
        """Both are in the LiDAR's frame."""
        rotation, place, odom_from_lidar = (
            placed.world_from_lidar[:3, :3],
            placed.world_from_lidar[:3, 3],
            placed.motion.odom_from_lidar,
        )
        if placed.leads:
            upright = odom_from_lidar is not None and odom_from_lidar[2, :3] @ body_up > LEANING
            told = rotation @ (odom_from_lidar[2, :3] if odom_from_lidar is not None and upright else body_up)
            (last_ns, last_place), change = self._last, told - self._up
            most = DRIFT_RAD_M * np.linalg.norm(place - last_place) + DRIFT_RAD_S * (placed.middle_ns - last_ns) / 1e9
            tracked = placed.tracked_since_ns <= last_ns and told @ self._up > LEANING
            up = self._up + change * min(most / (np.linalg.norm(change) + 1e-12), 1) if tracked else told
            self._up, self._last = up / np.linalg.norm(up), (placed.middle_ns, place)
        return self._up @ rotation if self._up.any() else body_up
