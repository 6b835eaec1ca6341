"""How a robot moves over flat ground."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dc_ros.geometry.rigid import Vector, from_euler

STEP_S = 0.01
Arc = tuple[float, float, float, float, float]  # x, y, yaw, speed and turn rate at its start


@dataclass(frozen=True)
class Route:
    """Speed and turn rate are given at the times `at_s`, change evenly between them, and hold before and after.

    The robot is at the origin at time 0, and faces along x.
    """

    speed: float | Vector = 0.0  # m/s
    turn: float | Vector = 0.0  # rad/s
    at_s: Vector = (0.0,)
    sway_rad: float = 0.0  # how far the body rolls and pitches on its springs

    def drifting(self, scale: float = 1.0, turn_bias: float = 0.0) -> "Route":
        """The route as odometry reports it, with a wrong wheel size, a gyro's bias in rad/s, and no sway."""
        return replace(self, speed=np.multiply(self.speed, scale), turn=np.add(self.turn, turn_bias), sway_rad=0.0)

    def pose(self, seconds: float) -> np.ndarray:
        """world_from_base"""
        arc = min(max(math.floor(seconds / STEP_S), 0), len(self._arcs) - 1)
        x, y, yaw = _along(*self._arcs[arc], seconds - arc * STEP_S)
        roll, pitch = self.sway_rad * math.sin(5.3 * seconds), self.sway_rad * math.sin(8.1 * seconds)
        return from_euler((x, y, 0), roll, pitch, yaw)

    @cached_property
    def _arcs(self) -> list[Arc]:
        """One for each step."""
        middles = (np.arange(math.ceil(self.at_s[-1] / STEP_S) + 1) + 0.5) * STEP_S
        speeds, turns = (
            np.interp(middles, self.at_s, np.broadcast_to(rate, len(self.at_s))) for rate in (self.speed, self.turn)
        )
        arcs: list[Arc] = []
        place = (0.0, 0.0, 0.0)
        for speed, turn in zip(speeds.tolist(), turns.tolist(), strict=True):
            arcs.append((*place, speed, turn))
            place = _along(*place, speed, turn, STEP_S)
        return arcs


def _along(x: float, y: float, yaw: float, speed: float, turn: float, seconds: float) -> tuple[float, float, float]:
    half = turn * seconds / 2
    chord = speed * seconds * (math.sin(half) / half if half else 1.0)
    return x + chord * math.cos(yaw + half), y + chord * math.sin(yaw + half), yaw + 2 * half
