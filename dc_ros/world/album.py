"""One camera's last few images: for parallax, for the colours of surfaces, and to tell that the robot stands."""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.projection import resized_intrinsics

FOCAL = 200  # of a small image, in pixels, at most
# A shorter gap shows too little parallax. Over a longer one, too much has moved.
SOONEST_NS, LATEST_NS = 60_000_000, 350_000_000
EDGE, NOISE = 12, 8  # grey levels
SHOWN_M, LEAST_TELLING = 0.2, 20  # so many pixels must be able to show that much travel
CREEP_M_S = 0.03


class Shot(NamedTuple):
    stamp_ns: int
    rgb: np.ndarray
    K: np.ndarray
    world_from_camera: np.ndarray
    small: np.ndarray
    small_K: np.ndarray

    @staticmethod
    def of(stamp_ns: int, rgb: np.ndarray, K: np.ndarray, world_from_camera: np.ndarray) -> "Shot":
        height, width = rgb.shape[:2]
        scale = min(FOCAL / K[0, 0], 400 / max(height, width), 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        small = cv2.resize(cv2.resize(rgb, (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)
        return Shot(
            stamp_ns, rgb, K, world_from_camera, small, resized_intrinsics(K, size[0] / width, size[1] / height)
        )


class Album:
    def __init__(self) -> None:
        self._shots: list[Shot] = []  # the oldest first

    def add(self, new: Shot) -> list[Shot]:
        """Gives the images to compare the new one with, the oldest first."""
        alike = [
            shot
            for shot in self._shots
            if new.stamp_ns - LATEST_NS <= shot.stamp_ns < new.stamp_ns
            and shot.rgb.shape == new.rgb.shape
            and np.array_equal(shot.K, new.K)
        ]
        # A fast camera's are thinned out.
        crowded = len(alike) > 1 and alike[-1].stamp_ns - alike[-2].stamp_ns < SOONEST_NS / 2
        self._shots = [*alike[: len(alike) - crowded], new]
        return [shot for shot in alike if shot.stamp_ns <= new.stamp_ns - SOONEST_NS]


def shows_standing(earlier: Shot, now: Shot, sparse: np.ndarray, way: np.ndarray) -> bool:
    """Whether the images show no travel along `way`, which is in the camera's frame.

    Most edges must have stayed in place, so people who pass by do not spoil that.
    """
    grey = _grey(now)
    edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > EDGE
    slopes = _slopes(grey, now.small_K, sparse, way)
    telling = edges & (np.abs(slopes) * SHOWN_M > NOISE)
    if np.count_nonzero(telling) < LEAST_TELLING:
        return False
    change, seconds = _grey(earlier) - grey, (now.stamp_ns - earlier.stamp_ns) / 1e9
    kept = min(np.mean(np.abs(change[among]) < NOISE) for among in (edges, telling))
    return bool(kept >= 0.8 and abs(np.median(change[telling] / slopes[telling])) <= CREEP_M_S * seconds)


def _grey(shot: Shot) -> np.ndarray:
    return cv2.cvtColor(shot.small, cv2.COLOR_RGB2GRAY).astype(np.float32)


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
