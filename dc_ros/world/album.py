"""One camera's recent images, small: they tell whether a remembered return is still what the camera sees."""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.projection import resized_intrinsics

FOCAL = 200  # of a thumbnail, in pixels, at most
LEAST_GAP_NS, MOST = 80_000_000, 130
EDGE, NOISE = 12, 8  # grey levels
SHOWN_M, LEAST_TELLING = 0.2, 20  # so many pixels must be able to show that much travel
CREEP_M_S = 0.03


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

    def still_since_ns(self, sparse: np.ndarray, way: np.ndarray) -> int:
        """Since when the images show no travel along `way`, which is in the camera's frame.

        Most edges must have stayed in place, so people who pass by do not spoil that.
        """
        grey, since = _grey(self.newest), self.newest
        edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > EDGE
        slopes = _slopes(grey, self.newest.K, sparse, way)
        telling = edges & (np.abs(slopes) * SHOWN_M > NOISE)
        for earlier in self._thumbnails[-2::-1]:
            if earlier.rgb.shape != since.rgb.shape or np.count_nonzero(telling) < LEAST_TELLING:
                break
            change, seconds = _grey(earlier) - grey, (self.newest.stamp_ns - earlier.stamp_ns) / 1e9
            kept = min(np.mean(np.abs(change[among]) < NOISE) for among in (edges, telling))
            if kept < 0.8 or abs(np.median(change[telling] / slopes[telling])) > CREEP_M_S * seconds:
                break
            since = earlier
        return since.stamp_ns


def _grey(thumbnail: Thumbnail) -> np.ndarray:
    return cv2.cvtColor(thumbnail.rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _slopes(grey: np.ndarray, K: np.ndarray, sparse: np.ndarray, way: np.ndarray) -> np.ndarray:
    """Grey levels for each metre of travel. They are 0 on edges that slide along themselves, as a corridor's do."""
    (height, width), (v, u) = grey.shape, np.nonzero(sparse > 0)
    nearness = np.zeros_like(grey)
    nearness[v * height // sparse.shape[0], u * width // sparse.shape[1]] = 1 / sparse[v, u]
    nearness = cv2.dilate(nearness, np.ones((9, 9), np.uint8))  # between the rings
    x, y, z = K @ way
    flow_u, flow_v = np.arange(width) * z - x, np.arange(height)[:, None] * z - y
    across, down = (cv2.Sobel(grey, cv2.CV_32F, *order, ksize=5, scale=1 / 128) for order in ((1, 0), (0, 1)))
    slopes = across * flow_u + down * flow_v
    return slopes * nearness * (np.abs(slopes) > 0.7 * np.hypot(across, down) * np.hypot(flow_u, flow_v))
