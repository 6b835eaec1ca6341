"""Corners that are followed from image to image and triangulated with the world's poses: the camera's own returns."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.projection import resized_intrinsics
from dc_ros.geometry.rigid import apply, invert, rigid
from dc_ros.kernels import kernel
from dc_ros.vision import patches
from dc_ros.vision.triangulation import NEAREST_M, Errors, Sight, find_sway, variances
from dc_ros.world.album import Shot

FOCAL, PIXELS = 520, 260_000  # of the image that is worked on, at most
LEAST_SIDE = 32
SOONEST_NS, BLURRED_NS, GAP_NS = 60_000_000, 250_000_000, 550_000_000
BLURRED = 0.75  # of the last image's sharpness
WORST_MISFIT = 0.3
WORST_STRETCH = 0.35  # beyond it, a patch is cut anew
GATE = 3.0  # sigmas
LEAST_VIEWS = 3  # after the first
WORST_SIGMA = 0.05
LEAST_SIGMA = 0.005
DOUBT = 1.0
LOOSE = 0.1


class Tracked(NamedTuple):
    points: np.ndarray  # float32 [n, 3], in the present camera's optical frame
    sigma: np.ndarray  # float32 [n]: the standard deviation of the depth, as a share of it


class _Corners(NamedTuple):
    """A row for each track."""

    pixels: np.ndarray
    patches: np.ndarray
    warps: np.ndarray
    rays: np.ndarray  # on which it was first seen: a unit vector in the world
    origins: np.ndarray
    nearness: np.ndarray  # 1 / range along that ray; a guess while its weight is 0
    weight: np.ndarray  # of all its views
    best: np.ndarray  # the weight of the best one. Their errors are alike, so the others add no certainty
    views: np.ndarray

    def only(self, kept: np.ndarray) -> "_Corners":
        return _Corners(*(column[kept] for column in self))


class _Image(NamedTuple):
    grey: np.ndarray
    half: np.ndarray
    K: np.ndarray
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
        half = cv2.pyrDown(grey)
        return _Image(grey, half, resized_intrinsics(shot.K, size[0] / width, size[1] / height), _sharpness(half))

    def on_plane(self, pixels: np.ndarray) -> np.ndarray:
        """[2, n], at a depth of 1."""
        return np.ascontiguousarray(((pixels - self.K[:2, 2]) / self.K.diagonal()[:2]).T)


class Tracks:
    """One camera's. It follows at most `most` corners, and its time grows with them."""

    def __init__(self, most: int = 500) -> None:
        self._most = most
        self._last: tuple[Shot, _Image, _Corners, Tracked] | None = None  # of the last image that was used
        self._stamp_ns = 0
        self._world_from_camera = np.eye(4)  # the steps with their sway, so it drifts from the world's own

    def follow(self, shot: Shot) -> Tracked:
        """The points that are well determined. Images that come too soon, or are blurred, only carry them along."""
        if not self._continues(shot):
            self._last = None
        self._stamp_ns = shot.stamp_ns
        if self._last is None:
            image, self._world_from_camera = _Image.of(shot), np.eye(4)
            tracked = Tracked(np.zeros((0, 3), np.float32), np.zeros(0, np.float32))
            if min(image.grey.shape) >= LEAST_SIDE:
                self._last = shot, image, self._replenished(self._born(image, np.zeros((0, 2))), image), tracked
            return tracked

        last, earlier, corners, tracked = self._last
        step, waited_ns = invert(last.world_from_camera) @ shot.world_from_camera, shot.stamp_ns - last.stamp_ns
        if waited_ns < SOONEST_NS:
            return _carried(tracked, step)
        image = _Image.of(shot)
        if waited_ns < BLURRED_NS and image.sharpness < BLURRED * earlier.sharpness:
            return _carried(tracked, step)
        self._world_from_camera = self._world_from_camera @ step
        corners, spread = self._found_again(corners, earlier, image)
        corners = self._triangulated(corners, spread, image, float(np.linalg.norm(step[:3, 3])))
        tracked = self._determined(corners)
        self._last = shot, image, self._replenished(corners, image), tracked
        return Tracked(tracked.points.copy(), tracked.sigma.copy())

    def _continues(self, shot: Shot) -> bool:
        if self._last is None:
            return False
        last = self._last[0]
        in_time = self._stamp_ns <= shot.stamp_ns <= last.stamp_ns + GAP_NS
        return in_time and shot.rgb.shape == last.rgb.shape and np.array_equal(shot.K, last.K)

    def _sight(self, corners: _Corners) -> Sight:
        return Sight.of(corners.rays, corners.origins, self._world_from_camera)

    def _found_again(self, corners: _Corners, earlier: _Image, image: _Image) -> tuple[_Corners, np.ndarray]:
        """Lucas-Kanade goes from where the pose puts a corner to near its place, and its patch does the rest."""
        directions = self._sight(corners).directions(corners.nearness) @ image.K.T
        expected = np.clip(directions[:, :2] / np.maximum(directions[:, 2:], 1e-3), -1e4, 1e4)
        for chosen, levels in ((corners.views == 0, 2), (corners.views > 0, 1)):
            if chosen.any():
                start, guess = ((each[chosen] / 2).astype(np.float32) for each in (corners.pixels, expected))
                found = cv2.calcOpticalFlowPyrLK(
                    earlier.half,
                    image.half,
                    start,
                    guess,
                    winSize=(8, 8),
                    maxLevel=levels,
                    criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.1),
                    flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
                )[0]
                corners.pixels[chosen] = 2 * found.reshape(-1, 2)
        misfit, spread = patches.match(image.grey, corners.patches, corners.pixels, corners.warps)
        kept = misfit < WORST_MISFIT
        return corners.only(kept), spread[kept]

    def _triangulated(self, corners: _Corners, spread: np.ndarray, image: _Image, step_m: float) -> _Corners:
        """Takes the present view into each nearness. A corner that it contradicts has moved or slid, and is dropped."""
        seen, sight, nearness = image.on_plane(corners.pixels), self._sight(corners), corners.nearness
        errors = Errors.of(sight, nearness, seen)
        variance = variances(errors, sight, nearness, spread, image.K[0, 0])
        doubt = 1 / (corners.best + NEAREST_M**2)
        # Along its line, a point only steadies the rotation. More would let an error of the depths keep itself up.
        loose = variance.copy()
        loose[0] += errors.parallax**2 * (doubt + (LOOSE * nearness) ** 2)
        sway, swayed = find_sway(errors, seen, loose)
        self._world_from_camera = self._world_from_camera @ sway

        sight = self._sight(corners)
        errors = Errors.of(sight, nearness, seen)
        along, across = variance + swayed
        strain = errors.along**2 / (along + errors.parallax**2 * doubt) + errors.across**2 / across
        weight = errors.parallax**2 / along
        fresh = (weight > 1.1 * corners.best) & (step_m > 0.002)
        weight *= fresh
        corners.weight[:] += weight
        nearness += weight / (corners.weight + NEAREST_M**2) * errors.along / errors.parallax
        np.maximum(corners.best, weight, out=corners.best)
        corners.views[:] += fresh
        possible = nearness * np.sqrt(corners.best) > -GATE
        return corners.only((strain < GATE**2) & possible)

    def _determined(self, corners: _Corners) -> Tracked:
        sight = self._sight(corners)
        directions = sight.directions(corners.nearness)
        certainty = corners.nearness * np.sqrt(corners.best) * directions[:, 2] / np.maximum(sight.rays[:, 2], 0.1)
        sigma = np.hypot(DOUBT / np.maximum(certainty, 1e-3), LEAST_SIGMA)
        kept = (sigma <= WORST_SIGMA) & (corners.views >= LEAST_VIEWS) & (corners.nearness > 0)
        points = directions[kept] / corners.nearness[kept, None]
        return Tracked(points.astype(np.float32), sigma[kept].astype(np.float32))

    def _replenished(self, corners: _Corners, image: _Image) -> _Corners:
        stretched = np.abs(corners.warps - np.eye(2)).reshape(-1, 4).max(axis=1) > WORST_STRETCH
        corners.patches[stretched] = patches.cut(image.grey, corners.pixels[stretched])
        corners.warps[stretched] = np.eye(2)
        cell = max(round(math.sqrt(image.half.size / (1.5 * self._most))), 3)
        new = self._born(
            image, patches.find_corners(image.half, corners.pixels, cell, self._most - len(corners.pixels))
        )
        known = corners.only(corners.views > 0)
        if len(known.pixels) and len(new.pixels):
            nearness = known.nearness / np.linalg.norm(self._sight(known).directions(known.nearness), axis=1)
            new.nearness[:] = np.clip(nearness[_nearest(known.pixels, new.pixels)], 0, 1 / NEAREST_M)
        return _Corners(*map(np.concatenate, zip(corners, new, strict=True)))

    def _born(self, image: _Image, pixels: np.ndarray) -> _Corners:
        count, pose = len(pixels), self._world_from_camera
        rays = np.column_stack([*image.on_plane(pixels), np.ones(count)]) @ pose[:3, :3].T
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        warps, origins = np.tile(np.eye(2), (count, 1, 1)), np.tile(pose[:3, 3], (count, 1))
        return _Corners(pixels, patches.cut(image.grey, pixels), warps, rays, origins, *np.zeros((4, count)))


@kernel
def _nearest(known: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    nearest = np.zeros(len(pixels), np.int64)
    for i in range(len(pixels)):
        least = np.inf
        for j in range(len(known)):
            apart = (known[j, 0] - pixels[i, 0]) ** 2 + (known[j, 1] - pixels[i, 1]) ** 2
            if apart < least:
                least, nearest[i] = apart, j
    return nearest


def _sharpness(grey: np.ndarray) -> float:
    """Curvature against slope, across or down, whichever is less. Exposure leaves it alone."""
    return min(
        cv2.norm(cv2.Sobel(grey, cv2.CV_16S, 2 * x, 2 * y, ksize=1))
        / (cv2.norm(cv2.Sobel(grey, cv2.CV_16S, x, y, ksize=1)) + 1)
        for x, y in ((1, 0), (0, 1))
    )


def _carried(tracked: Tracked, step: np.ndarray) -> Tracked:
    points = apply(invert(step), tracked.points).astype(np.float32)
    ahead = points[:, 2] > 0
    return Tracked(points[ahead], tracked.sigma[ahead] * tracked.points[ahead, 2] / points[ahead, 2])


def warm_up() -> None:
    tracks, K = Tracks(), np.array([[64.0, 0, 32], [0, 64, 32], [0, 0, 1]])
    wall = cv2.resize(np.random.default_rng(0).integers(0, 256, (16, 20, 3), np.uint8), (80, 64))
    for i in range(3):
        rgb = np.ascontiguousarray(wall[:, 4 * i : 4 * i + 64])
        tracks.follow(Shot.of(i * 10**8, rgb, K, rigid(np.eye(3), (i / 8, 0, 0))))
