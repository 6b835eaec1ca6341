"""An image as the encoder is given it: small, and turned by quarters until the floor is at the bottom."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.projection import resized_intrinsics
from dc_ros.geometry.rigid import from_euler
from dc_ros.vision.cues import NODES, patches_of

LEAST_CONTRAST = 2.0  # grey levels


class View(NamedTuple):
    rgb: np.ndarray  # two pixels along a node
    K: np.ndarray  # of the nodes
    view_from_camera: np.ndarray

    @staticmethod
    def of(rgb: np.ndarray, K: np.ndarray, up: np.ndarray) -> "View":
        """`up` is in the camera's frame."""
        turns = round(math.atan2(up[0], -up[1]) / (math.pi / 2)) % 4 if math.hypot(*up[:2]) > 0.1 else 0
        shape = rgb.shape[:2]
        rows, columns = (NODES * side for side in (patches_of(*shape[::-1])[::-1] if turns % 2 else patches_of(*shape)))
        small = cv2.resize(rgb, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
        K = resized_intrinsics(K, columns / shape[1], rows / shape[0])
        for _ in range(turns):  # anticlockwise
            K, rows, columns = np.array([[0, 1, 0], [-1, 0, columns - 1], [0, 0, 1]]) @ K, columns, rows
        pose = np.rint(from_euler((0, 0, 0), yaw=-turns * math.pi / 2))
        return View(np.ascontiguousarray(np.rot90(small, turns)), K @ pose[:3, :3].T, pose)

    @property
    def shape(self) -> tuple[int, int]:
        """In nodes."""
        return self.rgb.shape[0] // 2, self.rgb.shape[1] // 2

    @property
    def is_blank(self) -> bool:
        """As behind a lens cap. The head would then answer from habit."""
        return bool(cv2.meanStdDev(self.colours())[1].max() < LEAST_CONTRAST)

    def colours(self) -> np.ndarray:
        """Of the nodes."""
        return cv2.resize(self.rgb, self.shape[::-1], interpolation=cv2.INTER_AREA)
