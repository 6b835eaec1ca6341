"""Training frames: a random scene, seen by a random camera and several random LiDARs."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from dc_ros.completion.frame import Frame, Past, Previous
from dc_ros.geometry.projection import project, unproject
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_euler, invert
from dc_ros.sim import hazards, history, lidar, places, sensor, shading, traffic
from dc_ros.sim.materials import log_uniform
from dc_ros.sim.raycast import World

SHAPE, SCANS = (320, 768), 3
SCANS_WITH_PAST = 2


class RealSweep(NamedTuple):
    """In the camera's frame."""

    points: np.ndarray
    ring: np.ndarray
    lidar_origin: np.ndarray


def random_frames(
    rng: Generator, views: Sequence[str] = (), like: RealSweep | None = None, remembered: bool = True
) -> Iterator[Frame]:
    """A few frames of one view, with the other `views`. Truth is infinite for the sky and past the LiDAR's reach.

    With `like`, the LiDAR is mounted and aimed as in that real sweep. With `remembered`, the first frames also have
    past returns and the previous image.
    """
    scene = places.random_scene(rng)
    base_from_body, K = _random_camera(scene.indoors, rng)
    route = history.random_route(rng, scene.indoors)
    hazards.add_hazards(scene, rng, base_from_body[2, 3])
    traffic.add_movers(scene, rng, rng.poisson(rng.choice([0, 1.5, 4])), route, (-history.LONGEST_S, 0))
    world, world_from_camera = World(scene), base_from_body @ BODY_FROM_OPTICAL
    camera = _Camera(world, world_from_camera, K, rng)
    moves = {
        "temporal": from_euler((0, 0, 0.1 if world.indoors else 0.6)),
        "stereo": from_euler((0.06 if world.indoors else 0.25, 0, 0)),
    }
    others = {name: (camera.shoot(world_from_camera @ invert(moves[name])), moves[name]) for name in views}
    before_s = float(rng.choice([0.033, 0.1, 0.2], p=[0.15, 0.77, 0.08]))
    world_from_previous = route.pose(-before_s) @ world_from_camera
    misregistered = _misregistration(rng)
    photo = misregistered(camera.photo)
    earlier = misregistered(camera.shoot(world_from_previous, -before_s)) if remembered else None
    half_view = np.degrees(np.arctan((SHAPE[1] / 2 + abs(K[0, 2] - SHAPE[1] / 2)) / K[0, 0])) + 6
    for scan in range(SCANS):
        reach, with_past = rng.uniform(70, 120), remembered and scan < SCANS_WITH_PAST
        truth, past = np.where(camera.depth < reach, camera.depth, np.inf).astype(np.float32), None
        if like is None and not with_past and rng.random() < (0.9 if world.indoors else 0.12):
            (sparse, truth), origin = _scattered(truth, rng), None
        else:
            if like is None:
                mount, aim = _random_mount(rng), lidar.random_lidar(rng, half_view)
            else:
                mount, aim = _copied_lidar(like, half_view, rng)
            mount[2, 3] = max(mount[2, 3], 0.2 - base_from_body[2, 3])  # above the ground
            sweeps = history.random_sweeps(world, route, base_from_body @ mount, aim, rng, reach, with_past)
            error = from_euler((0, 0, 0), *rng.normal(0, rng.choice([1e-4, 4e-4, 1.5e-3], p=[0.6, 0.3, 0.1]), 3))
            camera_from_lidar = invert(BODY_FROM_OPTICAL) @ mount @ error
            sweeps = sweeps._replace(points=apply(camera_from_lidar, sweeps.points))
            sparse = project(sweeps.points[sweeps.sweep == 0], K, SHAPE)
            past = _past(sweeps, K, camera.depth, rng) if with_past else None
            origin = camera_from_lidar[:3, 3] if rng.random() < (0.9 if with_past else 0.3) else None
        if not world.exact:
            # No real surface is as flat as a box's.
            swell = 1 + _field(rng, 16, 0.012 * rng.random() * (0.4 if world.indoors else 1))
            sparse, truth = sparse * swell, _ragged(truth, rng) * swell
            past = past and past._replace(depth=past.depth * swell.take(past.pixels))
        if np.count_nonzero(sparse) < 20:
            continue
        previous = None
        if with_past and earlier is not None:
            travelled = float(np.linalg.norm(world_from_previous[:3, 3] - world_from_camera[:3, 3]))
            guessed = world_from_previous @ history.pose_error(rng, float(rng.choice([0.3, 1, 3])), travelled)
            previous = Previous(earlier, invert(guessed) @ world_from_camera)
        yield Frame(photo, sparse, K, truth, origin, "", others, past, previous)


class _Camera:
    """One camera under one light, and its photo and true depth at time 0."""

    def __init__(self, world: World, world_from_camera: np.ndarray, K: np.ndarray, rng: Generator) -> None:
        self._world, self._pose, self._K, self._rng = world, world_from_camera, K, rng
        self._night = rng.random() < 0.08
        self._light, self._faults = shading.random_light(world, rng, self._night), rng.integers(2**32)
        radiance, self.depth = shading.render(world, world_from_camera, K, SHAPE, self._light, rng)
        self._detail = sensor.fine_detail(rng, SHAPE, np.isinf(self.depth))
        self.photo = self._develop(radiance, self._detail)

    def shoot(self, world_from_camera: np.ndarray, seconds: float = 0.0) -> np.ndarray:
        world = self._world.at(seconds)
        radiance, depth = shading.render(world, world_from_camera, self._K, SHAPE, self._light, self._rng)
        # The detail was drawn in the first photo, and must stay on the surfaces that it fell on.
        v, u = np.ogrid[: SHAPE[0], : SHAPE[1]]
        points = unproject(u, v, depth.clip(max=1e4), self._K).astype(np.float32)
        seen = cv2.transform(points, self._K @ (invert(self._pose) @ world_from_camera)[:3])
        there = seen[..., :2] / seen[..., 2:].clip(min=0.01)
        detail = cv2.remap(self._detail, there, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]
        return self._develop(radiance, detail * np.float32(self._rng.normal(1, 0.02)))

    def _develop(self, radiance: np.ndarray, detail: np.ndarray) -> np.ndarray:
        camera = np.random.default_rng(self._faults)
        return sensor.photograph(radiance * detail[..., None], camera, self._rng, self._night)


def _past(sweeps: history.Sweeps, K: np.ndarray, true_depth: np.ndarray, rng: Generator) -> Past:
    """As a memory gives it, which has forgotten some or most of what movers left behind."""
    depth = sweeps.points[:, 2].clip(min=1e-3)
    u, v = np.rint((sweeps.points @ K[:2].T).T / depth)
    shown = np.flatnonzero((sweeps.sweep > 0) & (depth > 0.05) & (u >= 0) & (u < SHAPE[1]) & (v >= 0) & (v < SHAPE[0]))
    pixels = (v[shown] * SHAPE[1] + u[shown]).astype(np.int32)
    trail = sweeps.moved[shown] & (depth[shown] < true_depth.take(pixels) - 0.3)
    kept = ~trail | (rng.random(len(shown)) > rng.choice([0, 0.7, 0.95]))
    return Past(pixels[kept], depth[shown][kept].astype(np.float32), sweeps.age_s[shown][kept].astype(np.float32))


def _random_camera(indoors: bool, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    if indoors:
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


def _copied_lidar(
    sweep: RealSweep, half_view_deg: float, rng: Generator
) -> tuple[np.ndarray, Callable[[], lidar.Beams]]:
    """Turned a little, so that the scans of one view differ."""
    x, y, z = apply(BODY_FROM_OPTICAL, sweep.points - sweep.lidar_origin).T
    beams = lidar.Beams(np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)), sweep.ring)
    offset = BODY_FROM_OPTICAL[:3, :3] @ sweep.lidar_origin
    kept = np.abs(beams.azimuth) < np.radians(half_view_deg)
    return from_euler(offset, *rng.normal(0, 0.02, 3)), lambda: lidar.Beams(*(part[kept] for part in beams))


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


def _misregistration(rng: Generator) -> Callable[[np.ndarray], np.ndarray]:
    """Puts images a pixel or two off, as calibration and timing leave them, or now and then makes them black."""
    if rng.random() < 0.05:
        return np.zeros_like
    shift = np.hstack([np.eye(2), rng.normal(0, rng.choice([0.3, 1, 2], p=[0.4, 0.45, 0.15]), (2, 1))])
    return lambda photo: cv2.warpAffine(photo, shift, SHAPE[::-1], borderMode=cv2.BORDER_REPLICATE)
