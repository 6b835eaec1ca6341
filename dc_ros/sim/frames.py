"""Training frames: a random scene, seen by a random camera and several random LiDARs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from dc_ros.completion.frame import Frame
from dc_ros.geometry.projection import project
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_euler, invert
from dc_ros.sim import lidar, places, sensor, shading
from dc_ros.sim.materials import log_uniform
from dc_ros.sim.raycast import World

SHAPE, SCANS = (320, 768), 4


class RealSweep(NamedTuple):
    """In the camera's frame."""

    points: np.ndarray
    ring: np.ndarray
    lidar_origin: np.ndarray


def random_frames(rng: Generator, views: Sequence[str] = (), like: RealSweep | None = None) -> Iterator[Frame]:
    """A few frames of one view, with the other `views`. Truth is infinite for the sky and past the LiDAR's reach.

    With `like`, the LiDAR is mounted and aimed as in that real sweep.
    """
    world = World(places.random_scene(rng))
    world_from_body, K = _random_camera(world, rng)
    world_from_camera = world_from_body @ BODY_FROM_OPTICAL
    night = rng.random() < 0.08
    light, faults = shading.random_light(world, rng, night), rng.integers(2**32)

    def shoot(pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radiance, depth = shading.render(world, pose, K, SHAPE, light, rng)
        return sensor.photograph(radiance, np.random.default_rng(faults), night), depth

    photo, depth = shoot(world_from_camera)
    moves = {
        "temporal": from_euler((0, 0, 0.1 if world.indoors else 0.6)),
        "stereo": from_euler((0.06 if world.indoors else 0.25, 0, 0)),
    }
    others = {name: (shoot(world_from_camera @ invert(moves[name]))[0], moves[name]) for name in views}
    half_view = np.degrees(np.arctan((SHAPE[1] / 2 + abs(K[0, 2] - SHAPE[1] / 2)) / K[0, 0]))
    for _ in range(SCANS):
        reach = rng.uniform(70, 120)
        truth = np.where(depth < reach, depth, np.inf).astype(np.float32)
        if like is None and rng.random() < (0.45 if world.indoors else 0.05):
            (sparse, truth), origin = _scattered(truth, rng), None
        else:
            if like is None:
                mount, beams = _random_mount(rng), lidar.random_beams(rng, half_view + 6)
            else:
                mount, beams = _copied_lidar(like, half_view + 6, rng)
            mount[2, 3] = max(mount[2, 3], 0.2 - world_from_body[2, 3])  # above the ground
            world_from_lidar = world_from_body @ mount
            points = lidar.noisy_scan(world, world_from_lidar, beams, rng, reach)
            error = from_euler((0, 0, 0), *rng.normal(0, rng.choice([1e-4, 4e-4, 1.5e-3], p=[0.6, 0.3, 0.1]), 3))
            camera_from_lidar = invert(world_from_camera) @ world_from_lidar @ error
            sparse = project(apply(camera_from_lidar, points), K, SHAPE)
            origin = camera_from_lidar[:3, 3] if rng.random() < 0.4 else None
        if not world.exact:
            # No real surface is as flat as a box's.
            swell = 1 + _field(rng, 16, 0.012 * rng.random() * (0.4 if world.indoors else 1))
            sparse, truth = sparse * swell, _ragged(truth, rng) * swell
        if np.count_nonzero(sparse) >= 20:
            yield Frame(_misregistered(photo, rng), sparse, K, truth, origin, others=others)


def _random_camera(world: World, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    if world.indoors:
        height, pitch, focal = rng.uniform(0.3, 1.8), rng.uniform(-0.1, 0.55), rng.uniform(400, 800)
    else:
        height = rng.uniform(1.4, 2) if rng.random() < 0.75 else log_uniform(rng, 0.35, 2.5)
        pitch, focal = rng.normal(0, 0.025), rng.uniform(620, 800) if rng.random() < 0.7 else rng.uniform(380, 800)
    roll = rng.normal(0, 0.015 if rng.random() < 0.85 else 0.15)
    yaw = rng.normal(0, 0.15 if rng.random() < 0.7 else 0.6)
    # The view is a window on a wider image, so the principal point is off its centre.
    centre = SHAPE[1] * rng.uniform(0.2, 0.8), SHAPE[0] * rng.uniform(0.15, 0.5)
    K = np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]])
    return from_euler((0, 0, height), roll, pitch, yaw), K


def _random_mount(rng: Generator) -> np.ndarray:
    kind = rng.random()
    if kind < 0.55:  # above and behind the camera, as on most vehicles
        offset = rng.normal((-0.3, 0, 0.12), (0.15, 0.08, 0.08))
    else:
        direction = rng.normal(size=3)
        offset = direction / np.linalg.norm(direction) * rng.uniform(0, 0.25 if kind < 0.8 else 1.05)
    return from_euler(offset, *rng.normal(0, 0.012 if rng.random() < 0.85 else 0.1, 3))


def _copied_lidar(sweep: RealSweep, half_view_deg: float, rng: Generator) -> tuple[np.ndarray, lidar.Beams]:
    """Turned a little, so that the scans of one view differ."""
    x, y, z = apply(BODY_FROM_OPTICAL, sweep.points - sweep.lidar_origin).T
    beams = lidar.Beams(np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)), sweep.ring)
    offset = BODY_FROM_OPTICAL[:3, :3] @ sweep.lidar_origin
    kept = np.abs(beams.azimuth) < np.radians(half_view_deg)
    return from_euler(offset, *rng.normal(0, 0.02, 3)), lidar.Beams(*(part[kept] for part in beams))


def _field(rng: Generator, rows: int, deviation: float) -> np.ndarray:
    """Smooth noise over the image, with about that many swings from top to bottom."""
    coarse = rng.normal(0, deviation, (rows, rows)).astype(np.float32)
    return cv2.resize(coarse, SHAPE[::-1], interpolation=cv2.INTER_CUBIC)


def _scattered(truth: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random points, and their truth."""
    if rng.random() < 0.6:  # from a depth camera, which fattens near things, is registered loosely, and has holes
        truth = cv2.erode(truth.clip(max=1e4), np.ones(rng.integers(2, 11, 2), np.uint8))
        truth = np.roll(truth, rng.integers(-3, 4, 2), (0, 1))
        reach = min(np.percentile(truth[::8, ::8], rng.uniform(70, 100)), 100) * (1 + _field(rng, 24, 0.1))
        truth = np.where((truth < reach) & (_field(rng, 16, 1) < rng.uniform(1, 3)), truth, 0)
    chosen = rng.choice(truth.size, int(log_uniform(rng, 150, 1500)))
    sparse = np.zeros_like(truth)
    sparse.flat[chosen] = truth.flat[chosen] * rng.normal(1, 0.008 * rng.random(), len(chosen))
    return np.nan_to_num(sparse, posinf=0), truth


def _ragged(truth: np.ndarray, rng: Generator) -> np.ndarray:
    """Edges moved by a pixel or two, as things sway and move between the sensors' instants. Surfaces stay."""
    v, u = np.indices(SHAPE, np.float32)
    u, v = u + _field(rng, 10, 1.5), v + _field(rng, 10, 1)
    moved = cv2.remap(truth, u, v, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return np.where((moved < 0.87 * truth) | (truth < 0.87 * moved), moved, truth)


def _misregistered(photo: np.ndarray, rng: Generator) -> np.ndarray:
    """The image a pixel or two off, as calibration and timing leave it, or now and then black."""
    if rng.random() < 0.05:
        return np.zeros_like(photo)
    shift = np.hstack([np.eye(2), rng.normal(0, rng.choice([0.3, 1, 2], p=[0.4, 0.45, 0.15]), (2, 1))])
    return cv2.warpAffine(photo, shift, SHAPE[::-1], borderMode=cv2.BORDER_REPLICATE)
