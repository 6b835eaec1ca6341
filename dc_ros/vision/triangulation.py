"""How far along its first ray each tracked point lies, and whether it behaves as a point that stands still."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.rigid import from_rotation_vector

SWAY = 0.003  # radians by which a step's rotation may be off
PIXEL = 0.12  # the least error of a position
SPREAD = 3.0  # times the sigma of a match, which takes the errors of its pixels for independent
JITTER_M, JITTER = 0.001, 0.004  # of the camera's position, and as a share of its travel
NEAREST_M = 0.3


class Sight(NamedTuple):
    """First rays in the present camera. A point of some nearness (1 / range) lies along `rays + nearness * origins`."""

    rays: np.ndarray
    origins: np.ndarray

    @staticmethod
    def of(rays: np.ndarray, origins: np.ndarray, world_from_camera: np.ndarray) -> "Sight":
        turn = np.ascontiguousarray(world_from_camera[:3, :3])
        return Sight(rays @ turn, (origins - world_from_camera[:3, 3]) @ turn)

    def directions(self, nearness: np.ndarray) -> np.ndarray:
        return self.rays + nearness[:, None] * self.origins


class Errors(NamedTuple):
    """Of each point against where its nearness puts it, in units of the focal length."""

    way: np.ndarray  # [2, n]: the direction of its epipolar line
    along: np.ndarray
    across: np.ndarray
    parallax: np.ndarray  # how far it moves along the line for a unit of nearness

    @staticmethod
    def of(sight: Sight, nearness: np.ndarray, seen: np.ndarray) -> "Errors":
        """`seen` is [2, n], on the plane at a depth of 1."""
        directions, origins = sight.directions(nearness).T, sight.origins.T
        forward = np.maximum(directions[2], 1e-3)
        off = seen - directions[:2] / forward
        way = (origins[:2] - seen * origins[2]) / forward + 1e-12
        parallax = np.sqrt(way[0] ** 2 + way[1] ** 2)
        way /= parallax
        return Errors(way, off[0] * way[0] + off[1] * way[1], off[1] * way[0] - off[0] * way[1], parallax)


def variances(errors: Errors, sight: Sight, nearness: np.ndarray, spread: np.ndarray, focal: float) -> np.ndarray:
    """[2, n]: of a position along its epipolar line and across it, from the match and from the camera's place."""
    (x, y), (xx, xy, yy) = errors.way, spread.T
    along = x * x * xx + 2 * x * y * xy + y * y * yy
    jitter = JITTER_M**2 + JITTER**2 * np.einsum("ij,ij->i", sight.origins, sight.origins)
    return (PIXEL**2 + SPREAD**2 * np.array([along, xx + yy - along])) / focal**2 + jitter * nearness**2


def find_sway(errors: Errors, seen: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stated camera from the true one, and the variance that its doubt adds along each point's line."""
    (x, y), (right, down) = seen, errors.way
    per_x, per_y = np.array([-x * y, 1 + x * x, -y]), np.array([-1 - y * y, x * y, x])
    along = per_x * right + per_y * down
    slopes = np.concatenate([along, per_y * right - per_x * down], axis=1)
    off, variance = np.concatenate([errors.along, errors.across]), variance.ravel()
    turn, normal = np.zeros(3), np.eye(3)
    for slack in SWAY * np.array([2, 0.7, 0.25, 0.1, 0]):  # at first, an error is no sign of an outlier
        allowed = variance + slack**2
        weighted = slopes * (allowed / (allowed + 0.25 * (off + turn @ slopes) ** 2) ** 2)
        normal = weighted @ slopes.T + np.eye(3) / SWAY**2
        turn = -np.linalg.solve(normal, weighted @ off)
    return from_rotation_vector(turn), np.einsum("ij,ij->j", np.linalg.inv(normal) @ along, along)
