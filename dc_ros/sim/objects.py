"""Things that stand in scenes. Each is built around its spot, on the ground."""

import numpy as np
from numpy.random import Generator

from dc_ros.sim import materials
from dc_ros.sim.materials import anything, log_uniform
from dc_ros.sim.scene import BOX, CYLINDER, ELLIPSOID, Material, Spot


def car(spot: Spot, rng: Generator) -> None:
    length, width, waist, roof = rng.uniform((3.6, 1.6, 0.75, 1.35), (5, 1.9, 1.05, 1.9))
    paint, glass = materials.paint(rng), materials.glass(rng)
    cabin, shift = length * rng.uniform(0.45, 0.7), -length * rng.uniform(0.02, 0.14)
    spot.add(BOX, (0, 0, waist / 2 + 0.07), (length - 0.5, width, waist - 0.3), paint)
    spot.add(ELLIPSOID, (0, 0, waist * 0.7), (length * 1.05, width * 1.1, waist * 0.95), paint)
    spot.add(CYLINDER, (shift, 0, waist), (cabin * 1.25, 2 * (roof - waist), width * 0.86), glass, roll=np.pi / 2)
    spot.add(ELLIPSOID, (shift, 0, roof - 0.08), (cabin * 0.95, width * 1.02, 0.22), paint)
    spot.add(BOX, (shift, 0, (waist + roof) / 2 - 0.1), (0.14, width * 0.88, roof - waist), paint)
    for end in (-1, 1):
        spot.add(CYLINDER, (end * (length / 2 - 0.35), 0, 0.5), (0.7, width, 0.5), paint)
        spot.add(BOX, (end * (length / 2 - 0.2), 0, waist - 0.2), (0.2, width * 0.9, 0.13), anything(rng, 0.4))
        spot.add(BOX, (end * length / 2, 0, 0.5), (0.04, 0.5, 0.12), anything(rng, 0.2))
        for side in (-1, 1):
            wheel = (end * length * 0.3, side * (width / 2 - 0.08), 0.32)
            spot.add(CYLINDER, wheel, (0.64, 0.64, 0.24), materials.RUBBER, roll=np.pi / 2)


def lorry(spot: Spot, rng: Generator) -> None:
    length, width, height = rng.uniform((5, 2, 2.2), (14, 2.5, 3.8))
    body = materials.facade(rng)._replace(period_m=rng.uniform(1.2, 2.5), gloss=rng.random())
    spot.add(BOX, (0, 0, height / 2 + 0.2), (length, width, height - 0.4), body)
    spot.add(BOX, (length / 2 + 0.6, 0, 1.2), (1.2, width * 0.95, 1.7), materials.paint(rng))
    for end in (-1, 1):
        spot.add(CYLINDER, (end * length * 0.35, 0, 0.45), (0.9, 0.9, width), materials.RUBBER, roll=np.pi / 2)


def person(spot: Spot, rng: Generator) -> None:
    tall, stride = rng.uniform(0.7, 1.1), rng.uniform(0, 0.35)
    top, legs = anything(rng, 0.3), anything(rng, 0.3)
    spot.add(ELLIPSOID, (0, 0, 1.2 * tall), (0.3, 0.46, 0.8 * tall), top)
    spot.add(ELLIPSOID, (0, 0, 1.67 * tall), (0.2, 0.18, 0.25), anything(rng, 0.2))
    for side in (-1, 1):
        hip = (-0.45 * side * stride, side * 0.1, 0.47 * tall)
        spot.add(CYLINDER, hip, (0.16, 0.16, 0.96 * tall), legs, pitch=side * stride)
        spot.add(CYLINDER, (0, side * 0.27, 1.15 * tall), (0.1, 0.1, 0.65 * tall), top, pitch=-side * stride)
    if rng.random() < 0.25:  # on a bicycle
        for end in (-0.55, 0.55):
            size = (0.7, 0.7, 0.06)
            spot.add(CYLINDER, (end, 0, 0.35), size, legs, roll=np.pi / 2, leaf_m=0.04, density=0.25)


def pole(spot: Spot, rng: Generator) -> None:
    height, width, metal = log_uniform(rng, 0.7, 9), log_uniform(rng, 0.04, 0.3), anything(rng)
    spot.add(CYLINDER, (0, 0, height / 2), (width, width, height), metal, pitch=rng.normal(0, 0.02))
    if height > 1.8 and rng.random() < 0.5:
        shape, size = int(rng.choice([BOX, ELLIPSOID])), (0.06, *rng.uniform(0.3, 1.1, 2))
        spot.add(shape, (-width, 0, min(height, rng.uniform(1.8, 3.5))), size, anything(rng, 0.4))
    if height > 5:
        spot.add(BOX, (0, 1, height), (0.1, 2, 0.1), metal)


def tree(spot: Spot, rng: Generator) -> None:
    stem, crown, girth = rng.uniform(1, 4.5), log_uniform(rng, 2, 9), log_uniform(rng, 0.12, 0.8)
    bark = materials.plant(rng)._replace(colour=tuple(log_uniform(rng, 0.03, 0.3) * np.array([1, 0.85, 0.65])))
    lean = rng.normal(0, 0.05, 2)
    spot.add(CYLINDER, (0, 0, stem * 0.7), (girth, girth, stem * 1.5), bark, pitch=lean[0], roll=lean[1])
    leaves, leaf_m, density = materials.plant(rng), rng.uniform(0.1, 0.28), log_uniform(rng, 0.06, 0.6)
    for _ in range(rng.integers(2, 5)):
        x, y, z = rng.normal(0, crown * 0.18, 3)
        size = crown * rng.uniform(0.5, 1, 3)
        spot.add(ELLIPSOID, (x, y, z + stem + crown * 0.4), size, leaves, leaf_m=leaf_m, density=density)


def bush(spot: Spot, rng: Generator) -> None:
    size, leaves = log_uniform(rng, 0.5, 4.5), materials.plant(rng)
    for _ in range(rng.integers(1, 4)):
        centre, extent = (*rng.normal(0, size * 0.35, 2), size * 0.25), size * rng.uniform(0.7, 1.4, 3)
        spot.add(ELLIPSOID, centre, extent, leaves, leaf_m=0.04 + size * 0.025, density=rng.uniform(0.15, 0.8))


def barrier(spot: Spot, rng: Generator) -> None:
    """A wall, hedge, mesh, railing or picket fence along x."""
    length, height, kind, material = log_uniform(rng, 4, 50), rng.uniform(0.5, 2.6), rng.random(), anything(rng)
    middle = (0, 0, height / 2)
    if kind < 0.35:
        spot.add(BOX, middle, (length, 0.3, height), material)
    elif kind < 0.65:
        size = (length, rng.uniform(0.6, 1.6), height)
        spot.add(BOX, middle, size, materials.plant(rng), leaf_m=0.09, density=rng.uniform(0.15, 0.6))
    elif kind < 0.75:
        spot.add(BOX, middle, (length, 0.02, height), material, leaf_m=0.04, density=rng.uniform(0.1, 0.5))
    else:
        height, gap = min(height, 1.6), log_uniform(rng, 0.2, 3)
        length = min(length, 24 * gap)
        spot.add(BOX, (0, 0, height - 0.1), (length, 0.06, rng.uniform(0.05, 0.35)), material)
        for x in np.arange(-length / 2, length / 2, gap):
            spot.add(BOX, (x, 0, height / 2), (0.08, 0.06, height), material)


def building(spot: Spot, rng: Generator, length: float) -> None:
    """Its front runs along x, and it extends towards +y."""
    depth, height, wall = rng.uniform(6, 14), log_uniform(rng, 2.8, 18), materials.facade(rng)
    spot.add(BOX, (0, depth / 2, height / 2 - 1), (length, depth, height + 2), wall)
    if rng.random() < 0.5:
        spot.add(BOX, (0, depth / 2, height), (length * 0.98, *[depth * 0.7] * 2), anything(rng), roll=np.pi / 4)
    for _ in range(rng.integers(4)):  # porches, balconies, doors and signs
        size = rng.uniform((0.5, 0.1, 0.3), (4, 2.5, 3))
        centre = (rng.uniform(-0.5, 0.5) * length, 0, size[2] / 2 + rng.choice([0, 2.5]))
        spot.add(BOX, centre, size, wall if rng.random() < 0.4 else anything(rng))


def crate(spot: Spot, rng: Generator, largest_m: float = 2.0) -> None:
    size = log_uniform(rng, largest_m / 8, largest_m) * rng.uniform(0.5, 1.2, 3)
    shape = (BOX, BOX, BOX, CYLINDER, ELLIPSOID)[rng.integers(5)]
    spot.add(shape, (0, 0, size[2] / 2), size, anything(rng, size.max()))


def table(spot: Spot, rng: Generator) -> None:
    """A table with things on it or, when small, a chair."""
    (length, width, height), wood = rng.uniform((0.4, 0.4, 0.4), (2.2, 1.1, 0.95)), anything(rng, 0.5)
    spot.add(BOX, (0, 0, height), (length, width, 0.05), wood)
    for x, y in np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * (length, width) * 0.45:
        spot.add(BOX, (x, y, height / 2), (0.05, 0.05, height), wood)
    if length < 0.9:
        spot.add(BOX, (length / 2, 0, height + 0.3), (0.05, width, 0.45), wood)
        return
    for _ in range(rng.integers(7)):
        x, y, *_ = spot.world_from_spot @ (*rng.uniform(-0.45, 0.45, 2) * (length, width), 0, 1)
        crate(spot.scene.at(x, y, rng.uniform(0, 3), height), rng, 0.55)


def pallet(spot: Spot, rng: Generator, wood: Material) -> None:
    length, width, height = rng.uniform((0.8, 0.6, 0.1), (1.3, 1.1, 0.16))
    for y in np.linspace(-0.45, 0.45, rng.integers(4, 8)) * width:
        spot.add(BOX, (0, y, height), (length, 0.1, 0.022), wood)
    for x in np.array([-0.45, 0, 0.45]) * length:
        spot.add(BOX, (x, 0, height / 2), (0.1, width, height), wood)


def rack(spot: Spot, rng: Generator, length: float, height: float) -> None:
    depth, bay, level, steel = rng.uniform(0.4, 1.2), rng.uniform(1.2, 2.8), height / rng.integers(2, 5), anything(rng)
    for x in np.arange(-length / 2, length / 2 + 0.1, bay):
        for y in (-depth / 2, depth / 2):
            spot.add(BOX, (x, y, height / 2), (0.08, 0.08, height), steel)
    goods = [anything(rng, 0.6) for _ in range(3)]
    for z in np.arange(0.12, height, level):
        spot.add(BOX, (0, 0, z), (length, depth, 0.08), steel)
        for x in rng.uniform(-0.48, 0.48, int(length * 0.6)) * length:
            size = rng.uniform(0.35, 1, 3) * (1.2, depth, level * 0.85)
            spot.add(BOX, (x, 0, z + size[2] / 2), size, goods[rng.integers(3)])
