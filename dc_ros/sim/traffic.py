"""People and vehicles that move through a scene, and keep clear of the robot."""

import numpy as np
from numpy.random import Generator

from dc_ros.sim import objects
from dc_ros.sim.materials import log_uniform
from dc_ros.sim.route import Route
from dc_ros.sim.scene import Scene


def add_movers(scene: Scene, rng: Generator, count: int, route: Route, span_s: tuple[float, float]) -> None:
    """Each is ahead of the robot at some time in `span_s`. They lead, follow, meet it and cross its way."""
    times = np.arange(span_s[0], span_s[1] + 0.1, 0.1)
    robot = np.array([route.pose(seconds)[:2, 3] for seconds in times])
    for _ in range(20 * count):
        if count == 0:
            break
        kind = 0 if scene.indoors else rng.choice(3, p=[0.4, 0.5, 0.1])
        build, fastest, clearance = ((objects.person, 4, 0.8), (objects.car, 16, 3), (objects.lorry, 14, 5))[kind]
        heading = rng.choice([0, np.pi, rng.uniform(0, 2 * np.pi)], p=[0.45, 0.3, 0.25] if kind else [0.2, 0.2, 0.6])
        velocity = log_uniform(rng, fastest / 10, fastest) * np.array([np.cos(heading), np.sin(heading)])
        met_s, ahead = rng.choice(times), log_uniform(rng, clearance + 1, 9 if scene.indoors else 45)
        aside = rng.normal(0, min(0.4 * ahead, 3.5))
        start = (route.pose(met_s) @ (ahead, aside, 0, 1))[:2] - met_s * velocity
        if np.linalg.norm(start + times[:, None] * velocity - robot, axis=1).min() > clearance:
            build(scene.at(start[0], start[1], float(heading)).moving((*velocity, 0)), rng)
            count -= 1
