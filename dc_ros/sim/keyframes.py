"""Images for training the encoder's head, with their truth and with what a robot's other sensors would add."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from dc_ros.geometry.projection import resized_intrinsics, unproject
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_euler, invert
from dc_ros.sim import hazards, lidar, places, sensor, shading
from dc_ros.sim.furniture import Furniture
from dc_ros.sim.interiors import Interior
from dc_ros.sim.materials import log_uniform
from dc_ros.sim.raycast import World
from dc_ros.sim.scene import CENTRE, HALF
from dc_ros.sim.stages import stage
from dc_ros.vision.cues import NODES, cues_of
from dc_ros.vision.head import FLOOR, GROUND, KINDS, SKY, THING
from dc_ros.world.floor import Plane

PIXELS = 3  # along a node
VIEWS, RIGS = 3, 2  # of a scene, and of a view
FLAT_M = 0.025  # what is lower is a part of the floor


class Keyframe(NamedTuple):
    rgb: np.ndarray  # two pixels along a node
    cues: np.ndarray  # [RIGS, cue, row, column]
    kinds: np.ndarray  # [KINDS, row, column]: each one's share of the node
    depth: np.ndarray  # [1, row, column]; infinite for the sky


def random_keyframes(rng: Generator, furniture: Furniture, patches: tuple[int, int]) -> Iterator[Keyframe]:
    """A few views of one scene."""
    shape = patches[0] * NODES * PIXELS, patches[1] * NODES * PIXELS
    outdoors, bare = rng.random() < (0.8 if shape[1] > 2.5 * shape[0] else 0.15), rng.random() < 0.08
    eye_m = rng.uniform(1.3, 2) if outdoors and rng.random() < 0.65 else log_uniform(rng, 0.12, 1.3)
    if not outdoors and rng.random() < 0.25:
        scene, bare = stage(rng, eye_m), True
    elif outdoors:
        scene = (places.street, places.country, places.clutter)[rng.choice(3, p=[0.75, 0.15, 0.1])](rng)
        hazards.add_hazards(scene, rng, eye_m)
        scene.polish = max(rng.uniform(-2, 0.6), 0)
    else:
        scene = Interior(rng, furniture, eye_m, bare).scene
    # What beams miss is rare by chance, and matters most.
    if rng.random() < 0.15:
        hazards.add_near_box(scene, rng, eye_m, log_uniform(rng, 0.4, 1.2))
    for _ in range(rng.poisson(1.5) if rng.random() < 0.3 else 0):
        hazards.add_bar(scene, rng, eye_m)
    world = World(scene)
    for _ in range(VIEWS):
        world_from_camera, K = _random_camera(rng, eye_m, shape)
        lit = shading.look(world, world_from_camera, K, shape)
        if np.percentile(lit.depth[::8, ::8], 60) < 0.3 or lit.depth.min() < 0.03:  # it is in something
            continue
        depth = np.where(lit.solid >= 0, lit.depth, np.inf).astype(np.float32)
        rgb, nodes = _photo(world, lit, bare, rng), (shape[0] // PIXELS, shape[1] // PIXELS)
        node_K, cues = resized_intrinsics(K, 1 / PIXELS, 1 / PIXELS), []
        for _ in range(RIGS):
            points = _returns(world, world_from_camera, K, rng), _tracks(rgb, depth, K, eye_m, rng)
            cues.append(cues_of(node_K, nodes, _stated_floor(world_from_camera, rng), *points))
        shares = cv2.resize(_kinds(world, lit, eye_m), nodes[::-1], interpolation=cv2.INTER_AREA).transpose(2, 0, 1)
        small = cv2.resize(rgb, (2 * nodes[1], 2 * nodes[0]), interpolation=cv2.INTER_AREA)
        yield Keyframe(small, np.array(cues), shares, depth[None, 1::PIXELS, 1::PIXELS])


def _random_camera(rng: Generator, eye_m: float, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    focal = max(shape) / 2 / np.tan(np.radians(rng.uniform(50, 115)) / 2)
    pitch = rng.normal(0, 0.03) if rng.random() < 0.55 or eye_m > 1.4 else rng.uniform(-0.15, 0.75)
    roll = rng.normal(0, 0.01 if rng.random() < 0.7 else 0.17)
    place = *rng.normal(0, 0.12, 2), eye_m * rng.uniform(0.85, 1.15)
    u, v = np.array(shape[::-1]) * rng.normal(0.5, 0.02, 2)
    K = np.array([[focal, 0, u], [0, focal * rng.uniform(0.95, 1.05), v], [0, 0, 1]])
    return from_euler(place, roll, pitch, rng.normal(0, rng.choice([0.1, 0.5]))) @ BODY_FROM_OPTICAL, K


def _photo(world: World, lit: shading.Lit, bare: bool, rng: Generator) -> np.ndarray:
    night = rng.random() < (0.04 if world.indoors or bare else 0.25)
    light = shading.random_light(world, rng, night)
    if night:  # a town's glow
        light = light._replace(sky=log_uniform(rng, 0.0005, 0.03) * rng.uniform(0.5, 1.5, 3))
    elif world.indoors and rng.random() < 0.25:  # sunlight through the windows
        azimuth, height = rng.uniform(-2, 2), rng.uniform(0.3, 1.2)
        sun, direct = 1e4 * np.array([np.cos(azimuth), np.sin(azimuth), height]), light.direct * rng.uniform(2, 6)
        light = light._replace(position=sun, direct=direct, reach_m=1e9, sky=light.sky * rng.uniform(1, 8))
    elif world.indoors:
        light = light._replace(
            direct=light.direct * log_uniform(rng, 0.15, 1.2), sky=light.sky * log_uniform(rng, 0.5, 8)
        )
    radiance = lit.shadowless(light) if bare or rng.random() < 0.1 else shading.shade(world, lit, light, rng)
    if bare and rng.random() < 0.7:
        grain = rng.normal(0, max(rng.uniform(-2, 4), 0), radiance.shape)
        return (sensor.expose(radiance, log_uniform(rng, 0.15, 0.45)) + grain).clip(0, 255).astype(np.uint8)
    if not world.indoors:
        radiance *= sensor.fine_detail(rng, lit.depth.shape, lit.solid < 0)[..., None]
    return sensor.photograph(radiance * _vignette(lit.depth.shape, rng), rng, rng, night)


def _vignette(shape: tuple[int, int], rng: Generator) -> np.ndarray:
    """Uneven light and colour across the image."""
    uneven = rng.normal(0, 0.3 * rng.random(), (3, 4, 1)) + rng.normal(0, 0.03, (3, 4, 3))
    return cv2.resize(np.exp(uneven).astype(np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC).clip(min=0.1)


def _kinds(world: World, lit: shading.Lit, eye_m: float) -> np.ndarray:
    """One-hot, [row, column, KINDS]. Ground is made of long, low slabs."""
    half, tops = world.solids[:, HALF : HALF + 3], world.solids[:, CENTRE + 2] + world.reach[:, 2]
    slabs = (half[:, 0] > 20) & (half[:, 1] > 0.5) & (half[:, 2] <= 1) & (world.solids[:, CENTRE + 2] < eye_m)
    kinds = np.r_[np.where(slabs | (tops < -FLAT_M), GROUND, THING), SKY][lit.solid]
    level = (np.abs(lit.points[..., 2]) < FLAT_M) & (lit.solid >= 0)
    return np.eye(KINDS, dtype=np.float32)[
        np.where(level & ((tops < FLAT_M)[lit.solid] | (kinds == GROUND)), FLOOR, kinds)
    ]


def _stated_floor(world_from_camera: np.ndarray, rng: Generator) -> Plane:
    """As the robot believes it to lie."""
    error = rng.choice([0.3, 1, 4], p=[0.5, 0.42, 0.08])
    up = from_euler((0, 0, 0), *rng.normal(0, 0.004 * error, 3))[:3, :3] @ world_from_camera[2, :3]
    return Plane(up, None if rng.random() < 0.04 else world_from_camera[2, 3] * rng.normal(1, 0.01 * error))


def _returns(world: World, world_from_camera: np.ndarray, K: np.ndarray, rng: Generator) -> np.ndarray:
    """In the camera's frame, with those that only the LiDAR can see."""
    (x, y, eye_m), ahead = world_from_camera[:3, 3], world_from_camera[:2, 2]
    half_view = np.degrees(np.arctan(K[0, 2] / K[0, 0])) + 15
    kind = rng.choice(4, p=[0.3, 0.45, 0.17, 0.08] if eye_m < 1.2 else [0.1, 0.15, 0.05, 0.7])
    height_m = max(eye_m + rng.uniform(-0.1, 0.45), 0.15)
    if kind == 0:
        beams, height_m = lidar.rings(np.zeros(1), rng.uniform(0.2, 1), half_view), log_uniform(rng, 0.1, 0.45)
    elif kind == 1:
        beams = lidar.rings(np.arange(-15, 16, 2), 0.4, half_view)
    elif kind == 2:  # a dome
        count = int(half_view * log_uniform(rng, 40, 150))
        azimuth, elevation = np.radians(rng.uniform((-half_view, -7), (half_view, 52), (count, 2))).T
        beams = lidar.Beams(azimuth, elevation, np.zeros(count, int))
    else:
        beams = lidar.random_lidar(rng, half_view)()
        beams = lidar.Beams(*(part[:: len(beams.ring) // 12_000 + 1] for part in beams))
    yaw, lean = np.arctan2(ahead[1], ahead[0]), rng.normal(0, 0.005, 2)
    back = rng.uniform(-0.05, 0.3) * ahead + rng.normal(0, 0.02, 2)
    world_from_lidar = from_euler((x - back[0], y - back[1], height_m), lean[0], lean[1], yaw)
    points = lidar.scan(world, world_from_lidar, beams, log_uniform(rng, 8, 40) if kind == 0 else 90)
    points = (points * rng.normal(1, 0.004, (len(points), 1)))[rng.random(len(points)) > 0.3 * rng.random() ** 3]
    slip = from_euler((0, 0, 0), *rng.normal(0, 0.003, 3))
    return apply(slip @ invert(world_from_camera) @ world_from_lidar, points)


def _tracks(rgb: np.ndarray, depth: np.ndarray, K: np.ndarray, eye_m: float, rng: Generator) -> np.ndarray:
    """Corners at about their depth. One on an edge belongs to the nearer side, and some are plainly wrong."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    corners = None if rng.random() < 0.4 else cv2.goodFeaturesToTrack(grey, int(log_uniform(rng, 30, 900)), 0.005, 7)
    if corners is None:
        return np.empty((0, 3))
    u, v = corners.reshape(-1, 2).astype(int).T
    z = cv2.erode(depth.clip(max=1e4), np.ones((3, 3), np.uint8))[v, u]
    # There is no parallax far off, nor where the camera is heading.
    parallax = np.hypot(u - K[0, 2], v - K[1, 2]) / K[0, 0] * max(eye_m, 0.5) * log_uniform(rng, 0.5, 4) / z
    sigma = np.hypot(0.01, 0.002 / (parallax + 1e-9))
    error = rng.normal(0, np.where(rng.random(len(z)) < 0.08 * rng.random(), 0.4, sigma.clip(max=1)))
    return unproject(u, v, z * np.exp(error), K)[(sigma < 0.05) & (rng.random(len(z)) < rng.uniform(0.3, 1))]
