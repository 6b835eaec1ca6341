"""One camera's recent images, small: they tell whether a remembered return is still what the camera sees."""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.projection import resized_intrinsics

FOCAL = 200  # of a thumbnail, in pixels, at most
LEAST_GAP_NS, MOST = 80_000_000, 130
EDGE, NOISE = 12, 8  # grey levels


class Thumbnail(NamedTuple):
    stamp_ns: int
    rgb: np.ndarray
    K: np.ndarray
    world_from_camera: np.ndarray
    level: float  # its mean brightness, to allow for auto-exposure

    @staticmethod
    def of(stamp_ns: int, rgb: np.ndarray, K: np.ndarray, world_from_camera: np.ndarray) -> "Thumbnail":
        height, width = rgb.shape[:2]
        scale = min(FOCAL / K[0, 0], 400 / max(height, width), 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        small = cv2.resize(cv2.resize(rgb, (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)
        intrinsics = resized_intrinsics(K, size[0] / width, size[1] / height)
        return Thumbnail(stamp_ns, small, intrinsics, world_from_camera, sum(cv2.mean(small)) / 3 + 1)


class Album:
    def __init__(self) -> None:
        self._thumbnails: list[Thumbnail] = []  # the oldest first
        self._started_ns = 0

    def add(self, new: Thumbnail, started_ns: int, oldest_ns: int) -> None:
        """`started_ns` names the world that its pose is in. Images from before `oldest_ns` are no longer needed."""
        kept = self._thumbnails if started_ns == self._started_ns else []
        kept = [each for each in kept if oldest_ns - 2 * LEAST_GAP_NS <= each.stamp_ns < new.stamp_ns][-MOST:]
        if len(kept) > 1 and kept[-1].stamp_ns - kept[-2].stamp_ns < LEAST_GAP_NS:
            kept.pop()
        self._thumbnails, self._started_ns = [*kept, new], started_ns

    @property
    def newest(self) -> Thumbnail:
        return self._thumbnails[-1]

    def nearest(self, stamp_ns: int) -> Thumbnail:
        return min(self._thumbnails, key=lambda each: abs(each.stamp_ns - stamp_ns))

    def still_since_ns(self) -> int:
        """Since when most edges have stayed in place. People who pass by do not spoil that."""
        grey = cv2.cvtColor(self.newest.rgb, cv2.COLOR_RGB2GRAY)
        edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > EDGE
        since = self.newest
        for earlier in self._thumbnails[-2::-1]:
            if earlier.rgb.shape != since.rgb.shape or not edges.any():
                break
            if np.mean(cv2.absdiff(cv2.cvtColor(earlier.rgb, cv2.COLOR_RGB2GRAY), grey)[edges] < NOISE) < 0.8:
                break
            since = earlier
        return since.stamp_ns
