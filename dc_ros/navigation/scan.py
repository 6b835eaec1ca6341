"""Marks as a 2D scan from the camera."""

import math

import numpy as np

from dc_ros.geometry.motion import moved
from dc_ros.kernels import F, kernel
from dc_ros.navigation.marker import Marks

STEP_RAD = math.radians(0.5)
BEAM_GAP = 2  # steps; a direction this near a return counts as measured


def scan_of(
    marks: Marks, level_from_camera: np.ndarray, corners: np.ndarray, max_height_m: float, spacing_m: float
) -> tuple[float, np.ndarray]:
    """The first bearing, and each one's range: +inf where it is clear, and NaN where no return says so.

    `corners` are the directions of the image's. The marks that are not returns lie `spacing_m` apart.
    """
    x, y, _ = level_from_camera[:3, :3] @ corners.T
    bearings = np.clip(np.arctan2(y, x), -np.pi / 2, np.pi / 2) / STEP_RAD
    first, last = math.floor(bearings.min()), math.ceil(bearings.max())
    ranges, pose = np.full(last - first + 1, np.nan, F), level_from_camera.astype(F)
    _clear(ranges, first, marks.surveyed, pose)
    _mark(ranges, first, marks, pose, max_height_m, spacing_m)
    return first * STEP_RAD, ranges


@kernel
def _clear(ranges: np.ndarray, first: int, returns: np.ndarray, pose: np.ndarray) -> None:
    for i in range(len(returns)):
        x, y, _ = moved(pose, returns[i, 0], returns[i, 1], returns[i, 2])
        step = round(math.atan2(y, x) / STEP_RAD) - first
        for k in range(max(step - BEAM_GAP, 0), min(step + BEAM_GAP + 1, len(ranges))):
            ranges[k] = np.inf


@kernel
def _mark(
    ranges: np.ndarray, first: int, marks: Marks, pose: np.ndarray, max_height_m: float, spacing_m: float
) -> None:
    points = marks.points
    for i in range(len(points)):
        if marks.heights[i] <= max_height_m:
            x, y, _ = moved(pose, points[i, 0], points[i, 1], points[i, 2])
            distance, step = np.sqrt(x * x + y * y), math.atan2(y, x) / STEP_RAD - first
            half = 0.0 if i < marks.measured else spacing_m / 2 / max(distance, spacing_m) / STEP_RAD
            for k in range(max(round(step - half), 0), min(round(step + half) + 1, len(ranges))):
                if not ranges[k] < distance:
                    ranges[k] = distance
