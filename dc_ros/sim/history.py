"""What led up to a training frame: the robot's way there, and the sweeps that it took, placed by imperfect poses."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dc_ros.geometry.rigid import apply, from_euler, invert
from dc_ros.sim import lidar
from dc_ros.sim.materials import log_uniform
from dc_ros.sim.raycast import World
from dc_ros.sim.route import Route

LONGEST_S = 1.5
MOST_BEAMS = 70_000  # of all the sweeps of one frame: a dense LiDAR has filled the image by then


class Sweeps(NamedTuple):
    """Returns in the LiDAR's frame at time 0. Sweep 0 is the newest."""

    points: np.ndarray
    sweep: np.ndarray
    age_s: np.ndarray
    moved: np.ndarray  # whether what was hit has moved on since


def random_route(rng: Generator, indoors: bool) -> Route:
    if rng.random() < 0.12:
        return Route(0, rng.normal(0, 0.4) * (rng.random() < 0.3))
    speed = log_uniform(rng, 0.2, 1.8) if indoors else rng.uniform(4, 16) if rng.random() < 0.7 else rng.uniform(0.5, 4)
    turn = rng.normal(0, 0.03 if rng.random() < 0.7 else min(0.5, 1.5 / speed))
    return Route(speed * (-0.3 if rng.random() < 0.04 else 1), turn, sway_rad=0.007 * rng.random() ** 2)


def pose_error(rng: Generator, level: float, travelled_m: float) -> np.ndarray:
    """Of odometry over a tenth of a second. At `level` 1 it is that of good LiDAR odometry."""
    shift = rng.normal(0, level * (0.002 + 0.005 * travelled_m), 3) * (1, 0.6, 0.6)
    return from_euler(shift, *rng.normal(0, level * 3e-4, 3))


def random_sweeps(
    world: World,
    route: Route,
    base_from_lidar: np.ndarray,
    aim: Callable[[], lidar.Beams],
    rng: Generator,
    reach_m: float,
    remembered: bool,
) -> Sweeps:
    """`aim` gives each sweep's beams."""
    # A camera that is faster than the LiDAR meets a newest sweep that is old already.
    newest_s = rng.uniform(0, 0.3) if remembered and rng.random() < 0.15 else rng.uniform(0, 0.02)
    period_s, aimed = rng.choice([0.05, 0.1, 0.2, 0.3], p=[0.04, 0.8, 0.08, 0.08]), [aim()]
    count = min(int(LONGEST_S / period_s), MOST_BEAMS // max(len(aimed[0].ring), 1)) if remembered else 0
    aimed += [aim() for _ in range(count)]
    ages = newest_s + period_s * np.arange(len(aimed))
    poses = np.array([route.pose(-age) for age in ages]) @ base_from_lidar
    sweep = np.repeat(np.arange(len(aimed)), [len(beams.ring) for beams in aimed])
    beams = lidar.Beams(*map(np.concatenate, zip(*aimed, strict=True)))
    points, solid = lidar.noisy_scan(world, poses[sweep], beams, rng, reach_m, -ages[sweep])

    level = float(rng.choice([0.3, 1, 2.5, 7], p=[0.2, 0.42, 0.3, 0.08]))
    step_m = abs(float(np.max(route.speed))) * period_s
    level *= 0.1 if route == Route(0, 0) else 1
    drift, error = pose_error(rng, 0.5 * level, step_m), pose_error(rng, level * 10 * newest_s, step_m)
    for index, pose in enumerate(poses):
        points[sweep == index] = apply(error @ invert(base_from_lidar) @ pose, points[sweep == index])
        error = error @ drift @ pose_error(rng, level, step_m)
    kept = solid >= 0
    return Sweeps(points[kept], sweep[kept], ages[sweep[kept]], world.is_moving(solid[kept]))
