"""What the estimator works on: one camera's views, one LiDAR's scans, and that LiDAR's path."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from dc_ros.geometry.projection import resized_intrinsics

COARSEST_FOCAL, FINEST_FOCAL = 40, 750  # pixels
MOST_PIXELS = 600_000
LONGEST_GAP_S = 0.55  # between poses
UNIT = 32  # a texture's value for one standard deviation of the grey around it


class Level(NamedTuple):
    texture: np.ndarray  # int8 [rows, columns]: band-passed grey of even contrast, so that exposure does not matter
    K: np.ndarray


class View(NamedTuple):
    time_s: float  # by the camera's clock
    levels: tuple[Level, ...]  # coarse to fine, each twice the size of the last

    @staticmethod
    def of(
        time_s: float, image: np.ndarray, K: np.ndarray, most_pixels: int = MOST_PIXELS, turn: np.ndarray | None = None
    ) -> "View":
        """`image` is rectified, and RGB or grey. `turn` is a rotation that was taken out of it, and is put back."""
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
        scale, levels = min(1, FINEST_FOCAL / K[0, 0], (most_pixels / grey.size) ** 0.5), list[Level]()
        while len(levels) < 2 or (K[0, 0] * scale >= COARSEST_FOCAL and min(grey.shape) * scale >= 20):
            size = max(round(grey.shape[1] * scale), 2), max(round(grey.shape[0] * scale), 2)
            K = resized_intrinsics(K, size[0] / grey.shape[1], size[1] / grey.shape[0])
            grey, scale = cv2.resize(grey, size, interpolation=cv2.INTER_AREA), 0.5
            if turn is not None and not levels:
                grey = cv2.warpPerspective(grey, K @ turn @ np.linalg.inv(K), size, borderMode=cv2.BORDER_REPLICATE)
            levels.append(Level(_texture(grey.astype(np.float32)), K))
        return View(time_s, tuple(reversed(levels)))


def _texture(grey: np.ndarray) -> np.ndarray:
    band = cv2.GaussianBlur(grey, (5, 5), 0.7) - cv2.GaussianBlur(grey, (11, 11), 2.0)
    contrast = cv2.sqrt(cv2.blur(band * band, (9, 9)) + 1)  # the 1 keeps the noise of a plain wall small
    return cv2.divide(band, contrast, scale=UNIT, dtype=cv2.CV_8S)


class Scan(NamedTuple):
    time_s: float  # by the LiDAR's clock
    points: np.ndarray  # float32 [n, 3] in the LiDAR's frame, in random order, so that any first few are a fair sample
    times_s: np.ndarray | None  # of each point, from `time_s`
    range_m: float  # of the things around

    @staticmethod
    def of(time_s: float, points: np.ndarray, times_s: np.ndarray | None = None, most: int = 30_000) -> "Scan":
        """`points` are finite, and there is at least one. Their times, from `time_s`, are None once deskewed."""
        chosen = np.random.default_rng(len(points)).choice(len(points), min(most, len(points)), replace=False)
        points = points[chosen].astype(np.float32)
        range_m = float(np.quantile(np.linalg.norm(points[:500], axis=1), 0.7))
        if times_s is None:
            return Scan(time_s, points, None, range_m)
        middle_s = float(times_s.min() + times_s.max()) / 2
        return Scan(time_s + middle_s, points, (times_s[chosen] - middle_s).astype(np.float32), range_m)


class Path:
    """The LiDAR's poses in any fixed frame, at two or more rising times.

    `followed` says of each pose whether the way to it from the one before is known.
    """

    def __init__(self, times_s: ArrayLike, poses: ArrayLike, followed: ArrayLike = True) -> None:
        self.times_s, self.poses = np.asarray(times_s, np.float64), np.asarray(poses, np.float64)
        self.known = np.broadcast_to(followed, len(self.poses))[1:] & (np.diff(self.times_s) < LONGEST_GAP_S)
        # From each pose to the next: the shift and the turn, and how much more of each the next stretch has.
        self._steps = np.c_[np.diff(self.poses[:, :3, 3], axis=0), _rotation_vectors(self.poses[:-1], self.poses[1:])]
        self._bends, spans_s = np.zeros_like(self._steps), np.diff(self.times_s)[:, None]
        if len(spans_s) > 2:
            speeding = np.gradient(self._steps / spans_s, self.times_s[1:] - spans_s[:, 0] / 2, axis=0)
            self._bends = speeding * spans_s**2 * (np.convolve(~self.known, [1, 1, 1], "same") == 0)[:, None]

    def at(self, times_s: np.ndarray) -> np.ndarray:
        """[n, 4, 4]. Beyond its ends the path goes on as it was going."""
        i = (np.searchsorted(self.times_s, times_s) - 1).clip(0, len(self._steps) - 1)
        share = ((times_s - self.times_s[i]) / (self.times_s[i + 1] - self.times_s[i]))[:, None]
        steps, poses = share * self._steps[i] - (share * (1 - share)).clip(0) / 2 * self._bends[i], self.poses[i]
        poses[:, :3, :3] = poses[:, :3, :3] @ np.array([cv2.Rodrigues(step[3:])[0] for step in steps])
        poses[:, :3, 3] += steps[:, :3]
        return poses

    def twists(self, times_s: np.ndarray, span_s: float = 0.1) -> np.ndarray:
        """[n, 6]: velocity, then rate of turn, in the LiDAR's own frame."""
        before, after = self.at(times_s - span_s / 2), self.at(times_s + span_s / 2)
        midway = (before[:, :3, :3] + after[:, :3, :3]) / 2
        travel = np.einsum("nji,nj->ni", midway, after[:, :3, 3] - before[:, :3, 3])
        return np.c_[travel, _rotation_vectors(before, after)] / span_s

    def covers(self, first_s: float, last_s: float) -> bool:
        """Whether the way is known between those times, and for half a sweep around them but at its ends."""
        start, end = np.searchsorted(self.times_s, [first_s - 0.05, last_s + 0.05])
        within = first_s > self.times_s[0] - 0.08 and last_s < self.times_s[-1] + 0.08
        return bool(within and self.known[max(start - 1, 0) : end].all())


class Trail:
    """A path as it is driven, from odometry that may start afresh at any time."""

    def __init__(self, most: int | None = None) -> None:
        self._poses: deque[tuple[float, np.ndarray, bool]] = deque(maxlen=most)

    def add(self, time_s: float, step: np.ndarray | None) -> None:
        """`step` is the pose at this time from the last one, or None where that is not known."""
        self._poses.append((time_s, self.pose if step is None else self.pose @ step, step is not None))

    @property
    def pose(self) -> np.ndarray:
        return self._poses[-1][1] if self._poses else np.eye(4)

    def copy(self) -> "Trail":
        other = Trail()
        other._poses = self._poses.copy()
        return other

    def path(self) -> Path | None:
        return Path(*zip(*self._poses, strict=True)) if len(self._poses) > 1 else None


def _rotation_vectors(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return np.array(
        [cv2.Rodrigues(start[:3, :3].T @ end[:3, :3])[0][:, 0] for start, end in zip(starts, ends, strict=True)]
    )


class Footage(NamedTuple):
    views: Sequence[View]  # in time order, all of one size and K
    scans: Sequence[Scan]
    path: Path
    from_tf: bool = False  # the path may then be exact. One from the sweeps never is: sparse rings tilt it
