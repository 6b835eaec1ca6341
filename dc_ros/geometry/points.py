"""Clouds as float32 rows of x, y and z."""

import numpy as np

from dc_ros.geometry.motion import moved
from dc_ros.kernels import F, inline, kernel


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """At most that many rows, evenly spread."""
    return values if len(values) <= most else values.take(_spread(len(values), most), axis=0)


@kernel
def _spread(count: int, most: int) -> np.ndarray:
    """The indices are jittered, or they could all fall on the same rings."""
    indices = np.empty(most, np.intp)
    for i in range(most):
        jitter = i * 0.618034
        indices[i] = min((i + jitter - np.floor(jitter)) * (count / most), count - 1)
    return indices


def transformed(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    return _transformed(np.ascontiguousarray(pose, F), np.ascontiguousarray(points, F))


@kernel
def _transformed(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    source, out = points.reshape(-1), np.empty(points.size, F)
    for i in range(len(points)):
        out[3 * i], out[3 * i + 1], out[3 * i + 2] = moved(pose, source[3 * i], source[3 * i + 1], source[3 * i + 2])
    return out.reshape(-1, 3)


@kernel
def within(points: np.ndarray, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Which lie in the box between two corners."""
    inside = np.ones(len(points), np.bool_)
    for i in range(len(points)):
        for axis in range(3):
            inside[i] &= (least[axis] <= points[i, axis]) & (points[i, axis] <= most[axis])
    return inside


@inline
def sector_of(x: float, y: float, sectors: int) -> int:
    """Sectors are even in a cheap stand-in for azimuth."""
    quarter = y / (abs(x) + abs(y) + F(1e-6))
    turn = quarter + F(1) if x >= 0 else F(3) - quarter
    return min(max(int(np.int32(turn * F(sectors / 4))), 0), sectors - 1)


@inline
def heading_of(sector: float, sectors: int) -> tuple[float, float]:
    """The x and y of a unit step. It undoes `sector_of`."""
    turn = sector * 4 / sectors % 4
    y = turn - 1 if turn < 2 else 3 - turn
    x = 1 - abs(y) if turn < 2 else abs(y) - 1
    return x / np.hypot(x, y), y / np.hypot(x, y)
