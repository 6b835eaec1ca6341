"""Nearly empty places in flat colours. Nothing but outlines tells a floor here, as on plain vinyl or in a simulator."""

import colorsys

import numpy as np
from numpy.random import Generator

from dc_ros.sim import hazards
from dc_ros.sim.materials import log_uniform
from dc_ros.sim.scene import BOX, CYLINDER, Material, Scene


def stage(rng: Generator, eye_m: float) -> Scene:
    def paint(saturation: float = 1.0) -> Material:
        return Material(
            colorsys.hsv_to_rgb(rng.random(), saturation * rng.random(), log_uniform(rng, 0.08, 0.9)), contrast=0
        )

    scene, distance = Scene(exact=True), log_uniform(rng, 2, 20)
    scene.add(BOX, (0, 0, -1), (900, 900, 2), paint(0.3))
    hazards.add_hazards(scene, rng, eye_m)
    wall = scene.at(distance, 0, rng.normal(0, rng.choice([0.05, 0.5])))
    wall.add(BOX, (0, 0, 0), (0.2, 400, 200 if rng.random() < 0.7 else rng.uniform(3, 12)), paint(0.3))
    for side in (side for side in (-1, 1) if rng.random() < 0.2):
        scene.add(BOX, (0, side * log_uniform(rng, 0.7, 5), 0), (400, 0.2, 200), paint(0.3))
    for _ in range(rng.poisson(1.5)):
        ahead, kind = log_uniform(rng, 0.5, distance), rng.random()
        spot = scene.at(ahead, rng.normal(0, 0.4 * ahead), rng.normal(0, rng.choice([0.02, 1])))
        if kind < 0.6:
            size = np.array([*rng.uniform(0.15, 0.9, 2), eye_m * log_uniform(rng, 0.2, 3)])
            spot.add(BOX if kind < 0.5 else CYLINDER, (size[0] / 2, 0, size[2] / 2), size, paint())
        elif kind < 0.85:  # a mat, or a line
            spot.add(BOX, (0, 0, 0), (log_uniform(rng, 0.05, 1.5), log_uniform(rng, 0.3, 4), 0.004), paint())
        else:  # a sign
            wall.add(BOX, (0, rng.normal(0, 2), rng.uniform(0.3, 2)), (0.21, *rng.uniform(0.3, 1.5, 2)), paint())
    return scene
