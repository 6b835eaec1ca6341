"""Corners that are followed from image to image and triangulated with the world's poses: the camera's own returns."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.projection import resized_intrinsics
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.kernels import kernel
from dc_ros.vision.patches import Patches, find_corners, match, renew
from dc_ros.vision.triangulation import Rays, locate, triangulate
from dc_ros.world.album import Shot

FOCAL, PIXELS = 520, 260_000  # of the image that is worked on, at most
LEAST_SIDE = 32
SOONEST_NS, BLURRED_NS, GAP_NS = 60_000_000, 250_000_000, 550_000_000  # after the last image that was used
BLURRED = 0.75  # of that image's sharpness
WORST_MISFIT = 0.4
PIXEL = 0.12  # the least error of a position
SPREAD = 3.0  # times the sigma of a match, which takes the errors of its pixels for independent
LEAST_VIEWS = 2  # after the first: one gives the depth, and the next tests it
WORST_STRAIN = 1.5  # junctions that slide and things that creep stay inside the gate, but strain it view after view
LEAST_SIGMA, WORST_SIGMA = 0.01, 0.05  # the least is that of the distance travelled
CELLS = 2.5  # for each track, as many hold no corner


class Tracked(NamedTuple):
    points: np.ndarray  # float32 [n, 3], in the present camera's optical frame
    sigma: np.ndarray  # float32 [n]: the standard deviation of the depth, as a share of it


NO_TRACKS = Tracked(np.empty((0, 3), np.float32), np.empty(0, np.float32))


class _Image(NamedTuple):
    shot: Shot
    grey: np.ndarray
    half: np.ndarray
    focal: np.ndarray  # of `grey`, across and down
    centre: np.ndarray
    sharpness: float

    @staticmethod
    def of(shot: Shot) -> "_Image":
        grey = cv2.cvtColor(shot.rgb, cv2.COLOR_RGB2GRAY)
        height, width = grey.shape
        scale = min(FOCAL / shot.K[0, 0], math.sqrt(PIXELS / grey.size), 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        while grey.shape[1] >= 2 * size[0] and grey.shape[0] >= 2 * size[1]:
            grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2))
        grey = cv2.GaussianBlur(cv2.resize(grey, size), (3, 3), 0)
        half, K = cv2.pyrDown(grey), resized_intrinsics(shot.K, size[0] / width, size[1] / height)
        return _Image(shot, grey, half, K.diagonal()[:2], K[:2, 2], _sharpness(half))

    def on_plane(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels - self.centre) / self.focal


class Tracks:
    """One camera's. It follows at most `most` corners, and its time grows with them."""

    def __init__(self, most: int = 500) -> None:
        self._patches, self._rays = Patches.blank(most), Rays.blank(most)
        self._rows = np.arange(0)  # of both, that are in use
        self._last: _Image | None = None  # that was used
        self._stamp_ns = 0
        self._world_from_camera = np.eye(4)  # from the steps with their sway, so it drifts from the world's own

    def follow(self, shot: Shot) -> Tracked:
        """The points that are well determined. Images that come too soon, or are blurred, only carry them along."""
        last = self._last if self._continues(shot) else None
        self._stamp_ns = shot.stamp_ns
        if last is None:
            self._restart(_Image.of(shot))
            return self._determined(np.eye(4))
        step = invert(last.shot.world_from_camera) @ shot.world_from_camera
        waited_ns = shot.stamp_ns - last.shot.stamp_ns
        if waited_ns < SOONEST_NS:
            return self._determined(step)
        image = _Image.of(shot)
        if waited_ns < BLURRED_NS and image.sharpness < BLURRED * last.sharpness:
            return self._determined(step)
        if len(self._rows):
            self._advance(last, image, step)
        renew(self._patches, self._rows, image.grey)
        self._replenish(image)
        self._last = image
        return self._determined(np.eye(4))

    def _continues(self, shot: Shot) -> bool:
        if self._last is None:
            return False
        last = self._last.shot
        in_time = self._stamp_ns <= shot.stamp_ns <= last.stamp_ns + GAP_NS
        return in_time and shot.rgb.shape == last.rgb.shape and np.array_equal(shot.K, last.K)

    def _restart(self, image: _Image) -> None:
        self._rows, self._last, self._world_from_camera = np.arange(0), None, np.eye(4)
        if min(image.grey.shape) >= LEAST_SIDE:
            self._last = image
            self._replenish(image)

    def _advance(self, last: _Image, image: _Image, step: np.ndarray) -> None:
        """Lucas-Kanade goes from where the pose puts a corner to near its place, and its patch does the rest."""
        rows, patches, pose = self._rows, self._patches, self._world_from_camera @ step
        before, now = (locate(self._rays, rows, invert(each))[0] for each in (self._world_from_camera, pose))
        forward = np.maximum(now[:, 2:], 1e-3)
        expected = now[:, :2] / forward * image.focal + image.centre
        starts = _flowed(last.half, image.half, patches.pixels[rows], expected)
        misfit, spread = match(patches, rows, image.grey, starts, np.clip(before[:, 2] / forward[:, 0], 0.7, 1.4))
        rows, spread = rows[misfit < WORST_MISFIT], spread[misfit < WORST_MISFIT]
        spread = (SPREAD**2 * spread + (PIXEL**2, 0, PIXEL**2)) / image.focal.prod()
        seen = image.on_plane(patches.pixels[rows])
        agreeing, self._world_from_camera = triangulate(self._rays, rows, seen, spread, pose)
        self._rows = rows[agreeing]

    def _replenish(self, image: _Image) -> None:
        """A new corner is first looked for as if it were as near as its neighbour."""
        rows, patches, rays, pose = self._rows, self._patches, self._rays, self._world_from_camera
        vacant = np.ones(len(patches.pixels), bool)
        vacant[rows] = False
        cell = max(round(math.sqrt(image.half.size / (CELLS * len(vacant)))), 3)
        pixels = find_corners(image.grey, image.half, patches.pixels[rows], cell, len(vacant) - len(rows))
        new, known = np.flatnonzero(vacant)[: len(pixels)], rows[rays.views[rows] > 0]
        nearness = rays.nearness[known] / np.linalg.norm(locate(rays, known, invert(pose))[0], axis=1)
        u, v = patches.pixels[known].T.astype(np.int32, order="C")
        rays.begin(new, image.on_plane(pixels), _of_nearest(u, v, nearness, pixels), pose)
        patches.begin(new, pixels, image.grey)
        self._rows = np.sort(np.concatenate([rows, new]))

    def _determined(self, step: np.ndarray) -> Tracked:
        rows = self._rows[self._rays.views[self._rows] >= LEAST_VIEWS]
        scaled, sigma = locate(self._rays, rows, invert(self._world_from_camera @ step))
        strain = self._rays.strain[rows]
        sigma = np.hypot(sigma * np.sqrt(1 + 2 * strain), LEAST_SIGMA)  # errors grow so, indoors and on streets
        kept = (sigma <= WORST_SIGMA) & (strain <= WORST_STRAIN)
        points = scaled[kept] / self._rays.nearness[rows[kept], None]
        return Tracked(points.astype(np.float32), sigma[kept].astype(np.float32))


def _flowed(earlier: np.ndarray, now: np.ndarray, pixels: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The images are half the size that the pixels are counted in."""
    found = cv2.calcOpticalFlowPyrLK(
        earlier,
        now,
        (pixels / 2).astype(np.float32),
        (expected / 2).astype(np.float32),
        winSize=(8, 8),
        maxLevel=1,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 5, 0.15),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )[0]
    return 2 * found.reshape(-1, 2).astype(np.float64)


@kernel
def _of_nearest(u: np.ndarray, v: np.ndarray, values: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """For each pixel, the value at the nearest (u, v)."""
    found = np.zeros(len(pixels))
    for i in range(len(pixels) if len(values) else 0):
        x, y, least = np.int32(pixels[i, 0]), np.int32(pixels[i, 1]), np.int32(2**31 - 1)
        for j in range(len(values)):  # the distance with the index in its low bits, so that the least vectorises
            least = min(least, np.int32(((abs(np.int32(u[j] - x)) + abs(np.int32(v[j] - y))) << 16) + j))
        found[i] = values[least & 0xFFFF]
    return found


def _sharpness(grey: np.ndarray) -> float:
    """Curvature against slope, across or down, whichever is less. Exposure leaves it alone."""
    shares = []
    for lines in (np.ascontiguousarray(grey[::4]), np.ascontiguousarray(grey[:, ::4].T)):
        slope, curvature = (cv2.norm(cv2.Sobel(lines, cv2.CV_16S, order, 0, ksize=1)) for order in (1, 2))
        shares.append(curvature / (slope + 1))
    return min(shares)


def warm_up() -> None:
    tracks, K = Tracks(), np.array([[64.0, 0, 32], [0, 64, 32], [0, 0, 1]])
    wall = cv2.resize(np.random.default_rng(0).integers(0, 256, (16, 20, 3), np.uint8), (80, 64))
    for i in range(3):
        rgb = np.ascontiguousarray(wall[:, 4 * i : 4 * i + 64])
        tracks.follow(Shot.of(i * 10**8, rgb, K, rigid(np.eye(3), (i / 8, 0, 0))))
