"""The floor that the robot stands on: which way is up, and how far below the LiDAR it lies."""

from collections import deque

import numpy as np

from dc_ros.geometry.rigid import apply, invert, rigid
from dc_ros.world.beams import ranges_of
from dc_ros.world.memory import KEPT, thinned

CAMERA_UP = np.array([0.0, -1, 0])
TRIES, SAMPLED, LEAST_RETURNS = 200, 600, 20
THICKNESS_M, LEAST_HEIGHT_M, WITHIN_M = 0.03, 0.05, 25.0
BODY_M = 2.2  # how far from the LiDAR a robot commonly reaches, at most
AXLE_M = 0.4  # how far base_link commonly is above the floor, at most
LEVEL, TILTED = np.cos(np.radians(4)), np.cos(np.radians(50))
FITS, FIT_EVERY = 41, 5  # the median is of this many fits, one in so many frames


class Floor:
    """The floor is fixed to a ground robot, so a median of many fits outlasts a wall or a ramp that fills the view."""

    def __init__(self) -> None:
        self._fits: deque[np.ndarray] = deque(maxlen=FITS)  # up in the camera's frame, and the LiDAR's height
        self._frames = 0
        self.camera_from_level = np.eye(4)  # at the camera, with x ahead and z up
        self.height_m: float | None = None  # of the LiDAR

    def update(self, cloud: np.ndarray, camera_from_lidar: np.ndarray, camera_from_base: np.ndarray | None) -> None:
        """`cloud` is a whole sweep in the camera's frame."""
        if len(self._fits) < FIT_EVERY or self._frames % FIT_EVERY == 0:
            fit = _fit(cloud, camera_from_lidar, camera_from_base)
            self._fits.extend([] if fit is None else [fit])
        up, self.height_m = CAMERA_UP, None
        if self._fits:
            *up_parts, self.height_m = np.median(self._fits, axis=0).tolist()
            up = np.array(up_parts)
        elif camera_from_lidar[:3, 2] @ CAMERA_UP > TILTED:
            up = camera_from_lidar[:3, 2]
        if camera_from_base is not None:
            up, above_base_m = camera_from_base[:3, 2], _above_base(camera_from_lidar, camera_from_base)
            if self.height_m is None and above_base_m > LEAST_HEIGHT_M:
                self.height_m = above_base_m
        # The frame is published, so it moves only when it must.
        if not self._frames or _unit(up) @ self.camera_from_level[:3, 2] < np.cos(np.radians(0.5)):
            self.camera_from_level = _level_frame(_unit(up))
        self._frames += 1


def _fit(cloud: np.ndarray, camera_from_lidar: np.ndarray, camera_from_base: np.ndarray | None) -> np.ndarray | None:
    """RANSAC for the plane beneath the LiDAR that holds the nearest returns. Walls' returns take no part."""
    points = apply(invert(camera_from_lidar).astype(np.float32), thinned(cloud, KEPT))
    points = points[~ranges_of(points)[1] & (np.einsum("ij,ij->i", points, points) < WITHIN_M**2)]
    if len(points) < LEAST_RETURNS:
        return None
    points = thinned(points, SAMPLED) @ camera_from_lidar[:3, :3].T
    squares = np.einsum("ij,ij->i", points, points)
    weights = _weight(squares)
    chances = np.sqrt(weights)
    a, b, c = points[np.random.default_rng(0).choice(len(points), (3, TRIES), p=chances / chances.sum())]
    ups = _unit(np.cross(b - a, c - a))
    ups *= -np.sign(np.einsum("ij,ij->i", ups, a))[:, None]
    heights = -np.einsum("ij,ij->i", ups, a)

    if camera_from_base is None:  # on most rigs, one of the two sensors is level
        upright = np.maximum(ups @ CAMERA_UP, ups @ camera_from_lidar[:3, 2])
        allowed, likely = upright > TILTED, upright > LEVEL
    else:
        below_base = heights - _above_base(camera_from_lidar, camera_from_base)
        allowed, likely = (ups @ camera_from_base[:3, 2] > LEVEL) & (below_base > -0.1), below_base < AXLE_M
    above = ups @ points.T + heights[:, None]
    on = np.abs(above) < THICKNESS_M
    # The robot's own roof is a plane too, but a small one, with most returns far beneath it.
    small = (on & (squares > BODY_M**2)).sum(axis=1) < 0.2 * on.sum(axis=1)
    allowed &= ~small | ((above < -AXLE_M).sum(axis=1) < 0.2 * len(points))
    # A beam that passes through a plane counts against it, as much as a return at that place would count for it.
    share = heights[:, None] / np.maximum(heights[:, None] - above, 1e-3)
    support = on @ weights - ((above < -AXLE_M) * _weight(squares * share**2)).sum(axis=1)
    allowed &= (heights > LEAST_HEIGHT_M) & (on.sum(axis=1) >= LEAST_RETURNS) & (support > 0)
    if not allowed.any():
        return None
    best = np.argmax(allowed * np.where(likely, 4, 1) * support)
    centre = points[on[best]].mean(axis=0)
    spreads, axes = np.linalg.eigh(np.cov(points[on[best]].T))
    if spreads[1] < THICKNESS_M**2:  # a line lies in any plane
        return None
    up = axes[:, 0] * np.sign(axes[:, 0] @ ups[best])
    return np.append(up, -up @ centre)


def _weight(squared_ranges: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(squared_ranges, 4)


def _above_base(camera_from_lidar: np.ndarray, camera_from_base: np.ndarray) -> float:
    return float((invert(camera_from_base) @ camera_from_lidar)[2, 3])


def _level_frame(up: np.ndarray) -> np.ndarray:
    ahead = np.array([0.0, 0, 1]) if abs(up[2]) < 0.99 else CAMERA_UP
    left = _unit(np.cross(up, ahead))
    return rigid(np.column_stack([np.cross(left, up), left, up]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
