"""How far along its first ray each tracked point lies, and whether it behaves as a point that stands still.

Positions in an image are on the plane at a depth of 1. Nearness is 1 / the range from where a point was first seen.
"""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.rigid import from_rotation_vector, invert
from dc_ros.kernels import inline, kernel

SWAY = 0.003  # radians by which the rotation of a step may be off
SLACKS = (2.0, 0.7, 0.25, 0.1, 0.0)  # of SWAY: at first, an error is no sign of an outlier
JITTER_M, JITTER = 0.001, 0.004  # of the camera's position, and as a share of its travel
DRIFT = 5e-5  # radians for each view, by which the refined rotations wander
NEAREST_M = 0.3
# Along its line a point only steadies the rotation, or else an error of the depths would keep itself up.
LOOSE = 0.1
GATE = 3.0  # sigmas
BETTER = 1.1  # a view counts if it weighs so much more than any before, so none does while the robot stands
RECENT = 0.3  # the last view's share in the strain


class Rays(NamedTuple):
    """A row for each track. The functions here take the rows in use."""

    directions: np.ndarray  # unit vectors in the world
    origins: np.ndarray
    nearness: np.ndarray  # a guess until a view has counted
    weight: np.ndarray  # of all the views
    best: np.ndarray  # the weight of the best. The views' errors are alike, so the others add no certainty
    views: np.ndarray  # that have counted
    strain: np.ndarray  # the squared errors of the recent views, in sigmas

    @staticmethod
    def blank(count: int) -> "Rays":
        return Rays(np.zeros((count, 3)), np.zeros((count, 3)), *np.zeros((5, count)))

    def begin(self, rows: np.ndarray, seen: np.ndarray, nearness: np.ndarray, world_from_camera: np.ndarray) -> None:
        directions = seen @ world_from_camera[:3, :2].T + world_from_camera[:3, 2]
        self.directions[rows] = directions / np.sqrt(1 + seen[:, :1] ** 2 + seen[:, 1:] ** 2)
        self.origins[rows], self.nearness[rows] = world_from_camera[:3, 3], np.clip(nearness, 0, 1 / NEAREST_M)
        self.weight[rows] = self.best[rows] = self.views[rows] = self.strain[rows] = 0


class Errors(NamedTuple):
    """Of each point against where its nearness puts it. Column 0 is along its epipolar line, and 1 is across."""

    off: np.ndarray
    variance: np.ndarray
    slopes: np.ndarray  # [n, 2, 3]: how `off` changes as the camera turns
    parallax: np.ndarray  # how far the point moves along the line for a unit of nearness


def triangulate(
    rays: Rays, rows: np.ndarray, seen: np.ndarray, spread: np.ndarray, world_from_camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Takes a view in, with the xx, xy and yy of each position's covariance.

    Gives which rows agree with it, and the pose with the body's sway. The others have moved, or slid along an edge.
    """
    errors = Errors(np.empty_like(seen), np.empty_like(seen), np.empty((len(rows), 2, 3)), np.empty(len(rows)))
    _measure(rays, rows, seen, spread, invert(world_from_camera), errors)
    turn, covariance = _find_sway(rays, rows, errors)
    agreeing = _absorb(rays, rows, errors, turn, covariance)
    return agreeing, world_from_camera @ from_rotation_vector(turn)


@inline
def _sight(rays: Rays, row: int, camera_from_world: np.ndarray, axis: int) -> tuple[float, float]:
    """One coordinate of a ray's direction and of its origin, in the camera's frame."""
    direction, origin = 0.0, camera_from_world[axis, 3]
    for k in range(3):
        direction += camera_from_world[axis, k] * rays.directions[row, k]
        origin += camera_from_world[axis, k] * rays.origins[row, k]
    return direction, origin


@kernel
def locate(rays: Rays, rows: np.ndarray, camera_from_world: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points in the camera's frame, each times its nearness, and the relative sigmas of their depths."""
    scaled, sigma = np.empty((len(rows), 3)), np.full(len(rows), np.inf)
    for i, row in enumerate(rows):
        for axis in range(3):
            direction, origin = _sight(rays, row, camera_from_world, axis)
            scaled[i, axis] = direction + rays.nearness[row] * origin
        if min(rays.nearness[row], rays.best[row], scaled[i, 2]) > 0:
            sigma[i] = abs(direction) / (scaled[i, 2] * rays.nearness[row] * np.sqrt(rays.best[row]))
    return scaled, sigma


@kernel
def _measure(
    rays: Rays, rows: np.ndarray, seen: np.ndarray, spread: np.ndarray, camera_from_world: np.ndarray, errors: Errors
) -> None:
    for i, row in enumerate(rows):
        x, y, nearness = seen[i, 0], seen[i, 1], rays.nearness[row]
        ray_x, from_x = _sight(rays, row, camera_from_world, 0)
        ray_y, from_y = _sight(rays, row, camera_from_world, 1)
        ray_z, from_z = _sight(rays, row, camera_from_world, 2)
        forward = max(ray_z + nearness * from_z, 1e-3)
        off_x, off_y = x - (ray_x + nearness * from_x) / forward, y - (ray_y + nearness * from_y) / forward
        right, down = from_x - x * from_z, from_y - y * from_z
        length = np.sqrt(right**2 + down**2)
        right, down = (right / length, down / length) if length > 1e-9 else (1.0, 0.0)
        errors.parallax[i] = length / forward
        if not rays.views[row]:  # the guess may be far off, and jitter shows most on what is near
            nearness = min(max(nearness + (off_x * right + off_y * down) * forward / (length + 1e-9), 0), 1 / NEAREST_M)
        jitter = (JITTER_M**2 + JITTER**2 * (from_x**2 + from_y**2 + from_z**2)) * nearness**2
        for way in range(2):
            errors.off[i, way] = off_x * right + off_y * down
            matching = right**2 * spread[i, 0] + 2 * right * down * spread[i, 1] + down**2 * spread[i, 2]
            errors.variance[i, way] = matching + jitter + (DRIFT * rays.views[row]) ** 2
            errors.slopes[i, way, 0] = -x * y * right - (1 + y * y) * down
            errors.slopes[i, way, 1] = (1 + x * x) * right + x * y * down
            errors.slopes[i, way, 2] = x * down - y * right
            right, down = -down, right


@inline
def _turned(errors: Errors, i: int, way: int, turn: np.ndarray) -> float:
    off = errors.off[i, way]
    for j in range(3):
        off += errors.slopes[i, way, j] * turn[j]
    return off


@inline
def _doubt(rays: Rays, row: int) -> float:
    """The variance of its nearness."""
    return 1 / (rays.best[row] + NEAREST_M**2)


@inline
def invert_in_place(matrix: np.ndarray, size: int) -> None:
    """It is positive definite, so no pivot need be chosen."""
    for k in range(size):
        pivot = 1 / matrix[k, k]
        matrix[k, k] = 1
        for j in range(size):
            matrix[k, j] *= pivot
        for i in range(size):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]


@kernel
def _find_sway(rays: Rays, rows: np.ndarray, errors: Errors) -> tuple[np.ndarray, np.ndarray]:
    """The rotation vector that the pose lacks, and its covariance. The weights are Geman and McClure's."""
    turn, pull, normal = np.zeros(3), np.zeros(3), np.zeros((3, 3))
    for slack in SLACKS:
        for j in range(3):
            pull[j] = 0
            for k in range(3):
                normal[j, k] = (j == k) / SWAY**2
        for i, row in enumerate(rows):
            loose = errors.parallax[i] ** 2 * (_doubt(rays, row) + (LOOSE * rays.nearness[row]) ** 2)
            for way in range(2):
                allowed = errors.variance[i, way] + (slack * SWAY) ** 2 + (loose if way == 0 else 0)
                weight = allowed / (allowed + 0.25 * _turned(errors, i, way, turn) ** 2) ** 2
                for j in range(3):
                    pull[j] -= weight * errors.slopes[i, way, j] * errors.off[i, way]
                    for k in range(3):
                        normal[j, k] += weight * errors.slopes[i, way, j] * errors.slopes[i, way, k]
        invert_in_place(normal, 3)
        for j in range(3):
            turn[j] = normal[j, 0] * pull[0] + normal[j, 1] * pull[1] + normal[j, 2] * pull[2]
    return turn, normal


@kernel
def _absorb(rays: Rays, rows: np.ndarray, errors: Errors, turn: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Nearness is the weighted mean of the views'. What lies beyond infinity is driving away."""
    agreeing = np.empty(len(rows), np.bool_)
    for i, row in enumerate(rows):
        variance = errors.variance[i, 0]
        for j in range(3):
            for k in range(3):
                variance += errors.slopes[i, 0, j] * covariance[j, k] * errors.slopes[i, 0, k]
        along, across, parallax = _turned(errors, i, 0, turn), _turned(errors, i, 1, turn), errors.parallax[i]
        strain = along**2 / (variance + parallax**2 * _doubt(rays, row)) + across**2 / errors.variance[i, 1]
        weight = parallax**2 / variance
        if weight > BETTER * rays.best[row]:
            rays.weight[row] += weight
            rays.nearness[row] += weight / (rays.weight[row] + NEAREST_M**2) * along / parallax
            rays.best[row] = weight
            rays.views[row] += 1
        rays.strain[row] += RECENT * (strain - rays.strain[row])
        agreeing[i] = strain < GATE**2 and rays.nearness[row] * np.sqrt(rays.best[row]) > -GATE
    return agreeing
