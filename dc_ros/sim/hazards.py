"""What a LiDAR misses and a camera sees: bars between rings, things under the lowest ring, glass and pits."""

import numpy as np
from numpy.random import Generator

from dc_ros.sim import materials, objects
from dc_ros.sim.materials import anything, log_uniform
from dc_ros.sim.scene import BOX, CENTRE, COLOUR, CYLINDER, HALF, STRIPES, VELOCITY, Material, Scene


def add_hazards(scene: Scene, rng: Generator, eye_m: float) -> None:
    """For a camera that is `eye_m` above the origin."""
    often = 1.0 if scene.indoors or scene.exact else 0.3
    for _ in range(rng.poisson(0.9 * often)):
        add_bar(scene, rng, eye_m)
    if rng.random() < 0.25 * often:
        add_near_box(scene, rng, eye_m, log_uniform(rng, 0.5, 2.5))
    if rng.random() < 0.12 * often:
        _glass_door(scene, rng)
    if rng.random() < 0.25 * often:
        _pit(scene, rng)
    if scene.exact and rng.random() < 0.5:
        objects.person(scene.at(log_uniform(rng, 2.5, 10), rng.normal(0, 1.5), rng.uniform(0, 6.3)), rng)


def add_near_box(scene: Scene, rng: Generator, eye_m: float, ahead_m: float) -> None:
    """A LiDAR above the camera sees over it."""
    size = np.array([*rng.uniform(0.2, 0.8, 2), eye_m * rng.uniform(0.5, 1.15)])
    scene.add(BOX, (ahead_m + size[0] / 2, rng.normal(0, 0.3 * ahead_m), size[2] / 2), size, _plain(rng))


def _plain(rng: Generator) -> Material:
    vivid = Material(materials.colour(rng, 1.0), contrast=0.1 * rng.random())
    return anything(rng, 0.5) if rng.random() < 0.4 else vivid


def add_bar(scene: Scene, rng: Generator, eye_m: float) -> None:
    """A barrier's arm, a rail or a pipe."""
    ahead, length = log_uniform(rng, 1.5, 12), rng.uniform(1.5, 7)
    thickness, height = ahead * log_uniform(rng, 0.006, 0.035), max(eye_m + ahead * rng.normal(-0.03, 0.1), 0.15)
    shape, tilt = (BOX, CYLINDER)[rng.integers(2)], rng.normal(0, rng.choice([0.003, 0.05]))
    centre, size = (ahead, rng.normal(0, 0.25 * ahead), height), (thickness, thickness, length)
    paint = _plain(rng)
    if rng.random() < 0.25:  # in bands
        paint = paint._replace(accent=materials.colour(rng), pattern=STRIPES, period_m=log_uniform(rng, 0.2, 1))
    scene.add(shape, centre, size, paint, rng.normal(0, 0.25), roll=np.pi / 2 + tilt)


def _glass_door(scene: Scene, rng: Generator) -> None:
    spot, frame = scene.at(log_uniform(rng, 2, 10), rng.normal(0, 1), rng.normal(0, 0.5)), anything(rng)
    width, height = rng.uniform((0.9, 1.9), (3, 2.6))
    pane = materials.glass(rng)._replace(colour=materials.colour(rng, 0.3), echo=-rng.uniform(0.01, 0.3))
    spot.add(BOX, (0, 0, height / 2), (0.02, width, height), pane)
    spot.add(BOX, (0, 0, height), (0.08, width, 0.08), frame)
    for side in (-0.5, 0.5):
        spot.add(BOX, (0, side * width, height / 2), (0.08, 0.08, height), frame)


def _pit(scene: Scene, rng: Generator) -> None:
    """The ground, which is a scene's first solid, is laid again in four slabs around a hole."""
    ground = scene.rows[0]
    if ground[CENTRE + 2] + ground[HALF + 2] != 0:
        return
    material = Material(ground[COLOUR : COLOUR + 3], ground[COLOUR + 3 : COLOUR + 6], *ground[COLOUR + 6 : VELOCITY])  # type: ignore[arg-type]
    del scene.rows[0]
    near, middle = log_uniform(rng, 2, 10), rng.normal(0, 1)
    length, width, far = rng.uniform(0.6, 2.5), log_uniform(rng, 1, 20), 400
    for x, y, size in (
        (near - far / 2, 0, (far, 2 * far)),
        (near + length + far / 2, 0, (far, 2 * far)),
        *((near + length / 2, middle + side * (width + far) / 2, (length, far)) for side in (-1, 1)),
    ):
        scene.add(BOX, (x, y, -1), (*size, 2), material)
    scene.add(BOX, (near + length / 2, middle, -1 - rng.uniform(0.3, 1.8)), (length, width, 2), material)
