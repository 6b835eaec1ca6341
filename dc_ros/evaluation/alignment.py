"""How well the LiDAR's depth edges fall on the image's edges, and what turn would fit them better."""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.evaluation.held_out import Sweep
from dc_ros.geometry.projection import resized_intrinsics
from dc_ros.kernels import kernel

STEP_DEG, REACH_DEG, ROLL_STEP_DEG = 0.2, 4.0, 0.8
FOCAL = 300  # images are compared at this focal length, in pixels
JUMP = 1.25  # ratio of depths that makes an edge
CLEAR = 4.5  # standard deviations by which a fit must stand out from the other turns
TOLERATED_DEG = 1.0

_TURNS = np.arange(-REACH_DEG, REACH_DEG + 1e-6, STEP_DEG)
_ROLLS = np.arange(-REACH_DEG, REACH_DEG + 1e-6, ROLL_STEP_DEG)
GRID_DEG = np.stack(np.meshgrid(_TURNS, _TURNS, _ROLLS), -1).reshape(-1, 3)


class Alignment(NamedTuple):
    turn_deg: np.ndarray  # about the camera's x, y and z
    clarity: float  # of the best fit, in standard deviations
    as_given: float  # the same for the best fit within the tolerance

    @property
    def good(self) -> bool:
        return self.as_given >= CLEAR and not self.off

    @property
    def off(self) -> bool:
        return self.clarity >= CLEAR and self.as_given < 0.75 * self.clarity


def align(sweeps: list[Sweep]) -> Alignment:
    scores = np.zeros(len(GRID_DEG))
    for sweep in (sweep for sweep in sweeps if sweep.has_rings and len(sweep.points)):
        scale = min(FOCAL / sweep.K[0, 0], 1)
        grey = cv2.resize(
            cv2.cvtColor(sweep.rgb, cv2.COLOR_RGB2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
        )
        for axis, edges in enumerate(_depth_edges(sweep)):
            _accumulate(
                scores, np.radians(GRID_DEG), edges, resized_intrinsics(sweep.K, scale, scale), _image_edges(grey, axis)
            )
    scores = (scores - scores.mean()) / (scores.std() + 1e-9)
    near = np.linalg.norm(GRID_DEG, axis=1) < TOLERATED_DEG
    return Alignment(GRID_DEG[scores.argmax()], float(scores.max()), float(scores[near].max()))


def _image_edges(grey: np.ndarray, axis: int) -> np.ndarray:
    """Edge strength less its surroundings', so that foliage attracts no more than a wall."""
    strength = np.sqrt(np.abs(cv2.Sobel(np.sqrt(grey.astype(np.float32)), cv2.CV_32F, 1 - axis, axis)))
    return cv2.GaussianBlur(strength, (0, 0), 0.8) - cv2.GaussianBlur(strength, (0, 0), 4)


def _depth_edges(sweep: Sweep) -> tuple[np.ndarray, np.ndarray]:
    """Rays to the sides of things, and to their tops."""
    relative = sweep.points - sweep.lidar_origin
    key = sweep.ring * 10.0 + np.arctan2(relative[:, 0], relative[:, 2])
    order = np.argsort(key)
    relative, key = relative[order], key[order]
    distance, index = np.linalg.norm(relative, axis=1), np.arange(len(key))
    direction, step = relative / distance[:, None], np.median(np.diff(key)) if len(key) > 1 else 0

    def neighbour(rings: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        wanted = key + 10 * rings + steps * step
        other = (np.searchsorted(key, wanted - step / 2) if rings else index + steps).clip(0, len(key) - 1)
        return other, np.where(np.abs(key[other] - wanted) < 2 * step, distance[other] / distance, np.nan)

    def edges(rings: int, steps: int) -> np.ndarray:
        other, ratio = neighbour(rings, steps)
        solid = np.abs(neighbour(-rings, -steps)[1] - 1) < 0.03  # not a leaf, and not the ground
        chosen = (ratio > JUMP) & solid
        points = (direction + direction[other])[chosen] / 2 * distance[chosen, None] + sweep.lidar_origin
        return points[:, :2] / points[:, 2:]

    return np.vstack([edges(0, 1), edges(0, -1)]), edges(-1, 0)


@kernel
def _accumulate(scores: np.ndarray, turns: np.ndarray, rays: np.ndarray, K: np.ndarray, edges: np.ndarray) -> None:
    for i in range(len(rays)):
        x, y = rays[i, 0], rays[i, 1]
        if abs(x) > 3 or abs(y) > 3:
            continue
        for j in range(len(turns)):
            a, b, c = turns[j, 0], turns[j, 1], turns[j, 2]
            z = 1 + a * y - b * x
            u, v = K[0, 0] * (x + b - c * y) / z + K[0, 2] + 0.5, K[1, 1] * (y + c * x - a) / z + K[1, 2] + 0.5
            if 0 <= u < edges.shape[1] and 0 <= v < edges.shape[0]:
                scores[j] += edges[int(v), int(u)]
