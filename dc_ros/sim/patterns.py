"""Where and when a LiDAR's beams fire, sweep after sweep. A sweep ends at its stamp."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dc_ros.sim.lidar import Beams, rings

SWEEP_S = 0.1
INSTANTS = 500  # beams are fired in so many bursts a sweep, each of which costs one pose


class Firing(NamedTuple):
    beams: Beams
    times_s: np.ndarray  # from the stamp


Pattern = Callable[[int], Firing]  # from the sweep's number


def spinning(elevations_deg: np.ndarray, step_deg: float = 0.2) -> Pattern:
    beams = rings(elevations_deg, step_deg)
    firing = Firing(beams, -(beams.azimuth + np.pi) / (2 * np.pi) * SWEEP_S)
    return lambda sweep: firing


def rosette(count: int = 24_000, half_view_deg: tuple[float, float] = (35.2, 38.6), lines: int = 6) -> Pattern:
    """Two prisms that turn at unrelated rates, so no two sweeps are alike. The defaults resemble Livox's Avia."""

    def fire(sweep: int) -> Firing:
        line, seconds, times_s = _clock(sweep, count, lines)
        tip = (np.exp(2j * np.pi * 121.57 * seconds) + np.exp(-2j * np.pi * 77.73 * seconds)) / 2
        azimuth, elevation = tip.real * half_view_deg[0], tip.imag * half_view_deg[1] + 0.3 * (line - (lines - 1) / 2)
        return Firing(Beams(np.radians(azimuth), np.radians(elevation), line), times_s)

    return fire


def dome(count: int = 20_000, elevations_deg: tuple[float, float] = (-7, 52), lines: int = 4) -> Pattern:
    """All around, nodding at a rate unrelated to its spin. The defaults resemble Livox's Mid-360."""

    def fire(sweep: int) -> Firing:
        line, seconds, times_s = _clock(sweep, count, lines)
        azimuth = np.pi - 2 * np.pi * (181.3 * seconds % 1)
        height = np.abs(2 * ((9.91 * seconds + line / lines) % 1) - 1)
        return Firing(Beams(azimuth, np.radians(np.interp(height, (0, 1), elevations_deg)), line), times_s)

    return fire


def _clock(sweep: int, count: int, lines: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each beam's line, its time since the first sweep began, and its burst's time from the stamp."""
    beam = np.arange(count)
    return beam % lines, (sweep + beam / count) * SWEEP_S, ((beam * INSTANTS // count + 1) / INSTANTS - 1) * SWEEP_S
