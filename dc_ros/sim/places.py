"""Whole scenes. The sensors stand near the origin, which is kept free, and look along +x."""

import numpy as np
from numpy.random import Generator

from dc_ros.sim import materials, objects
from dc_ros.sim.materials import anything, log_uniform
from dc_ros.sim.scene import BOX, ELLIPSOID, ROAD, Scene


def random_scene(rng: Generator) -> Scene:
    places = (street, country, warehouse, room, clutter)
    return places[rng.choice(5, p=[0.56, 0.1, 0.1, 0.14, 0.1])](rng)


def street(rng: Generator, clear_m: float = 5.0) -> Scene:
    """The lane is free of traffic for `clear_m`."""
    scene = Scene()
    kerbs = (-log_uniform(rng, 2, 9), log_uniform(rng, 2.5, 14))
    asphalt = materials.paving(rng)._replace(pattern=ROAD, accent=(0.75, 0.75, 0.7), period_m=rng.uniform(2.8, 3.8))
    scene.add(BOX, (100, rng.uniform(-3, 3), -1), (900, 900, 2), asphalt)
    for kerb in kerbs:
        _roadside(scene, rng, kerb)
    for _ in range(rng.poisson(rng.choice([1, 4, 9]))):
        x, y = rng.uniform(-10, 90), rng.uniform(kerbs[0] + 1, kerbs[1] - 1)
        if x > clear_m + 4 or abs(y) > 2.8:
            build = (objects.car, objects.lorry, objects.person)[rng.choice(3, p=[0.68, 0.12, 0.2])]
            build(scene.at(x + 3, y, rng.normal(0, 0.06) + np.pi * rng.integers(2)), rng)
    _backdrop(scene, rng, max(clear_m + 20, log_uniform(rng, 35, 220)))
    return scene


def _roadside(scene: Scene, rng: Generator, kerb: float) -> None:
    side, y = np.sign(kerb), kerb
    for _ in range(3):  # pavements, verges and tracks
        width = log_uniform(rng, 1.2, 8)
        ground = materials.paving(rng) if rng.random() < 0.55 else materials.plant(rng)
        top, tilt = rng.uniform(0.01, 0.18), rng.normal(0, 0.025)
        scene.add(BOX, (100, y + side * width / 2, top - 0.5), (400, width, 1), ground, roll=tilt)
        if rng.random() < 0.15:
            scene.add(BOX, (60, y + side * width / 2, top), (160, width, 0.3), ground, leaf_m=0.06, density=0.15)
        elif rng.random() < 0.15:
            for rail in (0.3, 1.7):
                scene.add(BOX, (100, y + side * rail, top), (400, 0.08, 0.3), anything(rng))
        y += side * width
    land = materials.plant(rng) if rng.random() < 0.7 else materials.paving(rng)
    slope = np.clip(rng.laplace(0.01, 0.04), 0, 0.4)
    scene.add(BOX, (100, y + side * 60, 60 * np.tan(slope) - 0.9), (400, 120, 2), land, roll=side * slope)

    setback = kerb + side * log_uniform(rng, 2, 22)
    built, x = rng.choice([0, 0.5, 0.95]), -20.0
    while x < 130:
        length = rng.uniform(7, 26)
        if rng.random() < built:
            front = setback + side * rng.exponential(1.5)
            objects.building(scene.at(x + length / 2, front, (side < 0) * np.pi + rng.normal(0, 0.03)), rng, length)
        x += length + rng.choice([0, rng.uniform(2, 12)])
    if rng.random() < 0.55:  # parked cars
        lane, across = kerb + side * rng.uniform(-0.5, 3), rng.random() < 0.25
        for x in np.arange(rng.uniform(-8, 10), rng.uniform(25, 90), 2.8 if across else 5.8):
            if rng.random() < 0.7 and abs(lane) > (4 if across else 2.4):
                objects.car(scene.at(x, lane, across * np.pi / 2 + rng.normal(0, 0.05), 0.04), rng)
    if rng.random() < 0.45:  # an avenue
        lane = kerb + side * log_uniform(rng, 1, 10)
        for x in np.arange(rng.uniform(0, 10), 110, rng.uniform(6, 16)):
            objects.tree(scene.at(x, lane + rng.normal(0, 0.4)), rng)
    green = rng.choice([0.3, 1, 3])
    for build, count, nearest, spread in (
        (objects.tree, 7 * green, 2.5, 10),
        (objects.bush, 7 * green, 2.5, 7),
        (objects.pole, 7, 0.3, 2.5),
        (objects.barrier, 2.5, 1, 5),
        (objects.person, rng.choice([0.5, 4]), 0.5, 2),
        (objects.crate, 3, 1, 4),
    ):
        for _ in range(rng.poisson(count)):
            y = kerb + side * (nearest + rng.exponential(spread))
            build(scene.at(100 * rng.random() ** 1.4, y, rng.normal(0, 0.02)), rng)


def _backdrop(scene: Scene, rng: Generator, distance: float) -> None:
    built = rng.random()
    for y in np.arange(-1.2, 1.2, 0.14) * distance:
        x = distance * rng.uniform(1, 1.4)
        if rng.random() < 0.6 * built:
            objects.building(scene.at(x, y, -np.pi / 2 + rng.normal(0, 0.3)), rng, distance * 0.16)
        elif rng.random() < 0.8:
            size = distance * rng.uniform(0.1, 0.25, 3)
            scene.add(ELLIPSOID, (x, y, size[2] / 4), size, materials.plant(rng), leaf_m=0.4, density=0.5)


def country(rng: Generator) -> Scene:
    scene, grass = Scene(), materials.plant(rng)
    scene.add(BOX, (0, 0, -1), (900, 900, 2), grass if rng.random() < 0.6 else materials.paving(rng))
    for _ in range(rng.integers(4, 24)):  # hills and hummocks
        x = log_uniform(rng, 6, 120)
        size = x * rng.uniform((0.3, 0.3, 0.02), (1.3, 1.3, 0.16))
        scene.add(ELLIPSOID, (x, x * rng.uniform(-1, 1), -size[2] / 4), size, grass, rng.uniform(0, 3))
    builders = (objects.tree, objects.bush, objects.pole, objects.person, objects.car, objects.crate)
    for kind in rng.choice(6, rng.integers(10, 90), p=rng.dirichlet([4, 4, 1, 1, 1, 1])):
        x = 5 + 80 * rng.random() ** 1.5
        builders[kind](scene.at(x, x * rng.uniform(-1.1, 1.1), rng.uniform(0, 6.3)), rng)
    _backdrop(scene, rng, rng.uniform(50, 200))
    return scene


def _hall(rng: Generator, length: float, right: float, left: float, height: float) -> Scene:
    scene, wall = Scene(indoors=True, ceiling_m=height), anything(rng, 2)._replace(contrast=0.2 * rng.random(), echo=1)
    floor = materials.paving(rng)
    if rng.random() < 0.4:
        floor = floor._replace(pattern=ROAD, accent=materials.colour(rng), period_m=rng.uniform(1, 3))
    scene.add(BOX, (0, rng.uniform(-1, 1), -1), (200, 200, 2), floor)
    scene.add(BOX, (0, 0, height + 1), (200, 200, 2), anything(rng, 2))
    for x, y, yaw in ((length, 0, 0), (-3, 0, 0), (0, left, np.pi / 2), (0, -right, np.pi / 2)):
        spot = scene.at(x, y, yaw)
        spot.add(BOX, (0, 0, 0), (0.1, 200, 60), wall if rng.random() < 0.6 else materials.facade(rng))
        for _ in range(rng.integers(8)):  # pictures, doors, cupboards and pillars
            size = (float(rng.choice([0.12, 0.15, 0.6, 1.2])), *rng.uniform(0.3, 2.4, 2))
            spot.add(BOX, (0, rng.uniform(-1, 1) * length, rng.uniform(0.3, 2)), size, anything(rng))
    return scene


def warehouse(rng: Generator) -> Scene:
    length, right, left, height = rng.uniform((12, 3, 3, 3.5), (55, 14, 14, 9))
    scene = _hall(rng, length, right, left, height)
    for side, limit in ((-1, right), (1, left)):
        for y in np.arange(rng.uniform(1.8, 4), limit, rng.uniform(3, 5))[:2]:
            extent = rng.uniform(4, min(length, 22))
            objects.rack(scene.at(extent / 2 + rng.uniform(0, 6), side * y), rng, extent, rng.uniform(2, height))
    for _ in range(rng.integers(4, 30)):
        build = (objects.crate, objects.crate, objects.person, objects.pole, objects.table)[rng.integers(5)]
        build(scene.at(log_uniform(rng, 2.5, length), rng.uniform(-right, left), rng.uniform(0, 6.3)), rng)
    return scene


def room(rng: Generator) -> Scene:
    length, right, left, height = rng.uniform((3, 1.3, 1.3, 2.4), (12, 5, 5, 3.5))
    scene = _hall(rng, length, right, left, height)
    if rng.random() < 0.5:
        objects.table(scene.at(rng.uniform(1.1, 2), rng.normal(0, 0.4), rng.normal(np.pi / 2, 0.3)), rng)
    for _ in range(rng.integers(4, 18)):
        spot = scene.at(rng.uniform(1.6, length), rng.uniform(-right, left), rng.uniform(0, 6.3))
        kind = rng.random()
        if kind < 0.55:
            objects.table(spot, rng)
        elif kind < 0.8:
            objects.crate(spot, rng, 1.3)
        elif kind < 0.9:
            objects.person(spot, rng)
        else:
            objects.rack(spot, rng, rng.uniform(1.3, 2.5), rng.uniform(1, 2.2))
    return scene


def clutter(rng: Generator) -> Scene:
    """Plain shapes before a wall, some afloat: cases where no habit of real places helps."""
    scene, distance, bare = Scene(exact=True), log_uniform(rng, 8, 60), rng.random() < 0.5

    def material() -> materials.Material:
        return materials.Material(materials.colour(rng), contrast=0.1 * rng.random()) if bare else anything(rng)

    if rng.random() < 0.8:
        scene.add(BOX, (0, 0, -1), (900, 900, 2), material())
    scene.add(BOX, (distance, 0, 0), (0.2, 400, 200), material(), rng.normal(0, 0.2))
    for _ in range(rng.integers(2, 14)):
        x = log_uniform(rng, 2.5, distance)
        size = log_uniform(rng, 0.3, 3) * rng.uniform(0.5, 1.3, 3)
        if rng.random() < 0.25:
            size = np.array([*[log_uniform(rng, 0.04, 0.2)] * 2, rng.uniform(1, 5)])
        centre = (x, x * rng.uniform(-0.7, 0.7), size[2] / 2 + rng.choice([0, 0, rng.uniform(0, 2)]))
        yaw, roll = float(rng.choice([0, rng.uniform(0, 3)])), float(rng.choice([0, 0, 0, rng.uniform(0, 3)]))
        scene.add(int(rng.choice(3, p=[0.7, 0.1, 0.2])), centre, size, material(), yaw, roll=roll)
    return scene
