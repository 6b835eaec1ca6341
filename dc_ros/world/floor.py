"""The floor that the robot stands on: which way is up for its body, and how far below the LiDAR it lies."""

from collections import deque
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.points import thinned, transformed
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.rig.mounting import Base
from dc_ros.world.beams import beams_of, no_field

TRIES, SURVEYED, SAMPLED, LEAST_RETURNS = 200, 24_000, 600, 20
THICKNESS_M, LEAST_HEIGHT_M, WITHIN_M = 0.03, 0.05, 25.0
BODY_M = 2.2  # how far from the LiDAR a robot commonly reaches, at most
AXLE_M = 0.4  # how far base_link commonly is above the floor, at most
LEVEL, TILTED = np.cos(np.radians(4)), np.cos(np.radians(50))
FITS, FIT_EVERY = 41, 5  # the median is of this many fits, one in so many sweeps


class Plane(NamedTuple):
    up: np.ndarray
    height_m: float | None  # of the frame's origin, once a floor is known

    def seen_from(self, other_from_own: np.ndarray) -> "Plane":
        up = other_from_own[:3, :3] @ self.up
        return Plane(up, None if self.height_m is None else float(self.height_m - up @ other_from_own[:3, 3]))


class Floor:
    """The floor is fixed to a ground robot, so a median of many fits outlasts a wall or a ramp that fills the view."""

    def __init__(self) -> None:
        self._fits: deque[np.ndarray] = deque(maxlen=FITS)  # up and the height, of the base or else of the LiDAR
        self._sweeps, self._based = 0, False

    def update(self, points: np.ndarray, base: Base | None, camera_up: np.ndarray | None) -> Plane:
        """All is in the LiDAR's frame."""
        if (base is not None) != self._based:
            self._fits.clear()
            self._sweeps = 0
        self._sweeps, self._based = self._sweeps + 1, base is not None
        own_z = np.array([0.0, 0, 1])
        lidar_from_own, below_base = (base.lidar_from_base, _of_base(base)) if base else (np.eye(4), None)
        if not (base and base.on_floor) and (self._sweeps < FIT_EVERY or self._sweeps % FIT_EVERY == 0):
            # On most rigs, one of the two sensors is level.
            ups = [below_base.up] if below_base else [own_z] + [camera_up] * (camera_up is not None)
            if fit := fit_floor(points, np.array(ups), below_base and below_base.height_m):
                self._fits.append(np.r_[fit.seen_from(invert(lidar_from_own))])
        if self._fits:
            *up, height_m = np.median(self._fits, axis=0).tolist()
            return Plane(own_z if base else _unit(np.array(up)), height_m).seen_from(lidar_from_own)
        if base:
            return stated_floor(base, camera_up)
        return Plane(own_z if camera_up is None or own_z @ camera_up > TILTED else camera_up, None)


def stated_floor(base: Base | None, camera_up: np.ndarray | None) -> Plane:
    """As TF has it, which is all that a planar LiDAR can go by. One without a base is level, but maybe upside down."""
    if base is None:
        return Plane(np.array([0.0, 0, -1 if camera_up is not None and camera_up[2] < 0 else 1]), None)
    floor = _of_base(base)
    return floor if (floor.height_m or 0) > LEAST_HEIGHT_M else Plane(floor.up, None)


def _of_base(base: Base) -> Plane:
    return Plane(np.array([0.0, 0, 1]), 0.0).seen_from(base.lidar_from_base)


def level_frame(up: np.ndarray, ahead: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """own_from_level, with z up and x as near to `ahead` as may be. If that is vertical, `otherwise` stands in."""
    left = _unit(np.cross(up, ahead if abs(up @ ahead) < 0.99 else otherwise))
    return rigid(np.column_stack([np.cross(left, up), left, up]))


def fit_floor(points: np.ndarray, likely_ups: np.ndarray, base_m: float | None = None) -> Plane | None:
    """RANSAC for the plane beneath the sensor that holds the nearest returns. Walls' returns take no part.

    `base_m` is the sensor's height above the robot's base frame, whose up is then the only likely one.
    """
    points = thinned(points, SURVEYED)
    points = points[np.einsum("ij,ij->i", points, points) < WITHIN_M**2]
    level = invert(level_frame(likely_ups[-1], *np.eye(3)[:2]))
    points = points[~beams_of(transformed(level, points), no_field(), level)[1].down_up.any(axis=1)]
    if len(points) < LEAST_RETURNS:
        return None
    points = thinned(points, SAMPLED).astype(np.float64)
    squares = np.einsum("ij,ij->i", points, points)
    weights = _weight(squares)
    chances = np.sqrt(weights)
    a, b, c = points[np.random.default_rng(0).choice(len(points), (3, TRIES), p=chances / chances.sum())]
    ups = _unit(np.cross(b - a, c - a))
    ups *= -np.sign(np.einsum("ij,ij->i", ups, a))[:, None]
    heights, upright = -np.einsum("ij,ij->i", ups, a), (ups @ likely_ups.T).max(axis=1)

    above = ups @ points.T + heights[:, None]
    on = np.abs(above) < THICKNESS_M
    # The robot's own roof is a plane too, but a small one, with most returns far beneath it.
    small = (on & (squares > BODY_M**2)).sum(axis=1) < 0.2 * on.sum(axis=1)
    allowed = (~small | ((above < -AXLE_M).sum(axis=1) < 0.2 * len(points))) & (upright > TILTED)
    # A beam that passes through a plane counts against it, as much as a return at that place would count for it.
    share = heights[:, None] / np.maximum(heights[:, None] - above, 1e-3)
    support = on @ weights - ((above < -AXLE_M) * _weight(squares * share**2)).sum(axis=1)
    likely = upright > LEVEL
    if base_m is not None:
        allowed, likely = allowed & likely & (heights > base_m - 0.1), heights < base_m + AXLE_M
        # What lies at the base's own level bears the robot, however much more there is below, as beside a walkway.
        bearing = (upright > LEVEL) & (np.abs(heights - base_m) < THICKNESS_M) & (on.sum(axis=1) >= LEAST_RETURNS)
        allowed, support = (bearing, on @ weights) if bearing.any() else (allowed, support)
    allowed &= (heights > LEAST_HEIGHT_M) & (on.sum(axis=1) >= LEAST_RETURNS) & (support > 0)
    if not allowed.any():
        return None
    best = np.argmax(allowed * np.where(likely, 4, 1) * support)
    centre = points[on[best]].mean(axis=0)
    spreads, axes = np.linalg.eigh(np.cov(points[on[best]].T))
    if spreads[1] < THICKNESS_M**2:  # a line lies in any plane
        return None
    up = axes[:, 0] * np.sign(axes[:, 0] @ ups[best])
    return Plane(up, float(-up @ centre))


def _weight(squared_ranges: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(squared_ranges, 4)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
