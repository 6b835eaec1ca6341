"""The quantities that place a camera's images against a LiDAR's returns."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.rigid import from_rotation_vector, invert, rotation_vector

# A change of them is a vector. Its translation and rotation are in the camera's frame, in metres and radians.
TRANSLATION, ROTATION, ZOOM, TIME, STRIDE = slice(0, 3), slice(3, 6), 6, 7, 8
COUNT = 9


def quantities(
    translation: float = 0, rotation: float = 0, zoom: float = 0, time: float = 0, stride: float = 0
) -> np.ndarray:
    return np.repeat(np.array([translation, rotation, zoom, time, stride], float), [3, 3, 1, 1, 1])


class Placement(NamedTuple):
    camera_from_lidar: np.ndarray
    time_offset_s: float = 0.0  # added to the images' times, it gives the LiDAR's
    zoom: float = 0.0  # the share by which the true focal length exceeds the stated one
    stride: float = 0.0  # the same for the distances that the odometry reports, as with a wrong wheel size

    def moved(self, change: np.ndarray) -> "Placement":
        turned = from_rotation_vector(change[ROTATION], change[TRANSLATION]) @ self.camera_from_lidar
        return Placement(
            turned, self.time_offset_s + change[TIME], self.zoom + change[ZOOM], self.stride + change[STRIDE]
        )

    def change_from(self, other: "Placement") -> np.ndarray:
        pose = self.camera_from_lidar @ invert(other.camera_from_lidar)
        others = self.zoom - other.zoom, self.time_offset_s - other.time_offset_s, self.stride - other.stride
        return np.r_[pose[:3, 3], rotation_vector(pose), others]
