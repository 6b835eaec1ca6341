"""Scan patterns, and the faults of real LiDARs. The LiDAR's frame has x forward and z up."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dc_ros.sim.materials import log_uniform
from dc_ros.sim.raycast import World
from dc_ros.sim.scene import ECHO


class Beams(NamedTuple):
    azimuth: np.ndarray
    elevation: np.ndarray
    ring: np.ndarray

    def directions(self) -> np.ndarray:
        flat = np.cos(self.elevation)
        return np.stack([flat * np.cos(self.azimuth), flat * np.sin(self.azimuth), np.sin(self.elevation)], axis=-1)


def rings(elevations_deg: np.ndarray, step_deg: float, half_view_deg: float = 180) -> Beams:
    """A spinning LiDAR, ring by ring, turning clockwise seen from above."""
    azimuths = np.arange(half_view_deg, -half_view_deg, -step_deg)
    ring, column = np.indices((len(elevations_deg), len(azimuths))).reshape(2, -1)
    return Beams(np.radians(azimuths[column]), np.radians(elevations_deg[ring]), ring)


def rosette(rng: Generator, count: int, half_view_deg: float, flattening: float) -> Beams:
    """Two counter-rotating prisms, as in Livox's sensors."""
    phase = rng.uniform(0, 1000) + np.arange(count) * rng.uniform(0.006, 0.02)
    tip = (np.exp(1j * phase) + np.exp(-1j * phase * rng.uniform(0.55, 0.8))) * np.radians(half_view_deg) / 2
    return Beams(tip.real, tip.imag * flattening, np.zeros(count, int))


def random_lidar(rng: Generator, half_view_deg: float) -> Callable[[], Beams]:
    """Each call of the result gives one sweep's beams."""
    if rng.random() < 0.1:
        count, field_deg, flattening = int(log_uniform(rng, 3000, 24000)), rng.uniform(20, 45), rng.uniform(0.4, 1)
        return lambda: rosette(rng, count, field_deg, flattening)
    beams = _random_rings(rng, half_view_deg)
    return lambda: beams._replace(azimuth=beams.azimuth + rng.uniform(-0.002, 0.002))


def _random_rings(rng: Generator, half_view_deg: float) -> Beams:
    kind = rng.random()
    if kind < 0.56:
        return _automotive(rng, half_view_deg)
    if kind < 0.64:  # dense at the horizon
        spread = np.linspace(-1, 0.8, rng.choice([32, 40, 64, 128]))
        elevations = 6 * spread + 19 * spread**5 - 1
    else:
        count = rng.choice([1, 2, 4, 8, 16, 32, 64, 128], p=[0.04, 0.02, 0.05, 0.1, 0.35, 0.24, 0.12, 0.08])
        gap = min(log_uniform(rng, 25, 60) / count, rng.uniform(1.5, 4))
        elevations = (np.arange(count) - (count - 1) / 2) * gap - rng.uniform(0, 0.25) * count * gap
    return _uneven(rng, elevations, log_uniform(rng, 0.12, 0.6), half_view_deg)


def _automotive(rng: Generator, half_view_deg: float) -> Beams:
    """64 rings that look down: whole, or thinned by ring, or by bands of elevation, which breaks rings up."""
    gap, every = rng.uniform(0.33, 0.48), rng.choice([1, 2, 4, 8, 16], p=[0.32, 0.07, 0.33, 0.26, 0.02])
    elevations = rng.uniform(1.5, 5) - np.arange(64) * gap + rng.normal(0, 0.05, 64)
    beams = _uneven(rng, elevations, rng.uniform(0.15, 0.21), half_view_deg)
    band = beams.ring
    if rng.random() < 0.6:
        sway = 0.12 * np.sin(beams.azimuth * rng.uniform(2, 9) + rng.uniform(0, 6.3, 64)[band])
        band = (np.degrees(beams.elevation) + sway + rng.normal(0, 0.04, len(band))) // (gap * rng.uniform(0.85, 1.15))
    kept = band % every == rng.integers(every)
    return Beams(*(part[kept] for part in beams))


def _uneven(rng: Generator, elevations: np.ndarray, step: float, half_view_deg: float) -> Beams:
    beams = rings(elevations + rng.normal(0, 0.04 * rng.integers(2), len(elevations)), step, half_view_deg)
    stagger = np.radians(step) * rng.random(len(elevations)) * (rng.random() < 0.8)
    return beams._replace(azimuth=beams.azimuth + stagger[beams.ring])


def scan(
    world: World, world_from_lidar: np.ndarray, beams: Beams, reach_m: float = 120, seconds: np.ndarray | float = 0.0
) -> np.ndarray:
    """The exact points, NaN where nothing is in reach. `world_from_lidar` and `seconds` are one, or one a beam."""
    directions = beams.directions()
    turned = np.einsum("...ij,...j->...i", world_from_lidar[..., :3, :3], directions)
    distance, solid = world.cast(world_from_lidar[..., :3, 3], turned, reach_m, seconds)
    return directions * np.where(solid >= 0, distance, np.nan)[:, None]


def noisy_scan(
    world: World, world_from_lidar: np.ndarray, beams: Beams, rng: Generator, reach_m: float, seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Points with wide beams, motion, ring biases and noise, and the solids hit: -1 where the beam was lost.

    Each beam has its own pose and time.
    """
    count, per_ring = len(beams.ring), (3, beams.ring.max(initial=0) + 1)
    faults = rng.choice([0, 0.5, 1, 1.5], p=[0.1, 0.3, 0.4, 0.2])
    tilt, turn, bias = faults * rng.normal(size=per_ring)[:, beams.ring]
    aimed = Beams(beams.azimuth + 6e-4 * turn, beams.elevation + 3e-4 * tilt, beams.ring)
    directions = np.einsum("nij,nj->ni", world_from_lidar[:, :3, :3], aimed.directions())
    drift = faults * rng.normal(0, (0.08, 0.02, 0.003))  # motion that compensation left, per radian swept
    origins = world_from_lidar[:, :3, 3] + beams.azimuth[:, None] * drift
    distance, solid = world.cast(origins, directions, reach_m, seconds)

    # A beam has width, so beside an edge the nearer surface may answer.
    rim = world.cast(origins, directions + faults * rng.normal(0, 1e-3, (count, 3)) * (1, 1, 0.5), reach_m, seconds)
    nearer = rim.distance < 0.85 * distance
    distance, solid = np.where(nearer, rim.distance, distance), np.where(nearer, rim.solid, solid)

    echo = world.solids[solid, ECHO]
    lost = (rng.random(count) > np.abs(echo)) & (faults > 0)
    through = np.flatnonzero(lost & (echo < 0) & (solid >= 0) & (rng.random(count) < 0.4))
    behind = distance[through, None] + 0.05
    beyond = world.cast(origins[through] + behind * directions[through], directions[through], reach_m, seconds[through])
    distance[through], lost[through] = behind[:, 0] + beyond.distance, False

    # Far ground is met at a grazing angle and fades first.
    on_ground = origins[:, 2] + distance * directions[:, 2] < 0.05
    fading = np.where(on_ground, rng.uniform(0.45, 1.2), 1.1) * reach_m * rng.uniform(0.75, 1, count)
    lost |= (distance > np.minimum(fading, reach_m)) | (rng.random(count) < 0.25 * faults * rng.random() ** 3)
    noise = (0.012 * bias + rng.normal(0, 0.012 * faults, count)) * (0.5 if world.indoors else 1)
    return beams.directions() * (distance + noise)[:, None], np.where(lost, -1, solid)
