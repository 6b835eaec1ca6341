"""The demo's indoor drive: a small robot in a furnished room, before a carton that is under its lowest beam."""

from itertools import product

import numpy as np

from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, from_euler
from dc_ros.sim import patterns, textures
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.sim.scene import BOX, CHECKS, CYLINDER, ELLIPSOID, Material, Scene, Spot

CARTON_AT, CARTON_SIZE = (1.6, 0.1), (0.28, 0.4, 0.18)
BACK_M, FRONT_M, SIDE_M, CEILING_M = -2.5, 5.5, 2.4, 2.6

BOARDS = Material((0.42, 0.29, 0.17), texture=textures.COUNT - 1, grain_m=0.012, contrast=0.15)
PLASTER = Material((0.7, 0.68, 0.62), contrast=0.04)
WOOD = Material((0.2, 0.1, 0.05), grain_m=0.005, contrast=0.15)
CLOTH = Material((0.08, 0.16, 0.3), grain_m=0.004, contrast=0.15)
RUG = Material((0.12, 0.25, 0.2), (0.5, 0.5, 0.4), CHECKS, 0.3, grain_m=0.004, contrast=0.15)


def living_room_drive() -> SimulatedDrive:
    """The camera is 80 degrees wide, and the LiDAR is like a Mid-360."""
    return SimulatedDrive(
        frames=10,
        speed=0.5,
        size=(468, 352),
        focal=279,
        pattern=patterns.dome(),
        base_from_lidar=from_euler((0, 0, 0.48)),
        base_from_camera=from_euler((0.1, 0, 0.4)) @ BODY_FROM_OPTICAL,
        scene=living_room(),
    )


def living_room() -> Scene:
    scene = Scene(indoors=True, ceiling_m=CEILING_M)
    middle, length = (BACK_M + FRONT_M) / 2, FRONT_M - BACK_M
    for z, material in ((-0.1, BOARDS), (CEILING_M + 0.1, PLASTER)):
        scene.add(BOX, (middle, 0, z), (length, 2 * SIDE_M, 0.2), material)
    for side in (-1, 1):
        scene.add(BOX, (middle, side * SIDE_M, CEILING_M / 2), (length, 0.1, CEILING_M), PLASTER)
        scene.add(BOX, (middle + side * length / 2, 0, CEILING_M / 2), (0.1, 2 * SIDE_M, CEILING_M), PLASTER)
    scene.add(BOX, (FRONT_M - 0.06, -1.5, 1.0), (0.04, 0.9, 2.0), WOOD)  # a door
    scene.add(BOX, (2.9, 0.5, 0.004), (1.4, 1.6, 0.008), RUG)
    _sofa(scene.at(3.6, SIDE_M - 0.55))
    _shelves(scene.at(FRONT_M - 0.25, 0.4))
    _on_legs(scene.at(3.5, -1.4), 1.3, 0.8, 0.74)
    chair = scene.at(2.7, -1.2, 0.3)
    _on_legs(chair, 0.42, 0.42, 0.45)
    chair.add(BOX, (-0.2, 0, 0.68), (0.03, 0.42, 0.46), WOOD)
    pot = scene.at(4.9, -0.6)
    pot.add(CYLINDER, (0, 0, 0.18), (0.32, 0.32, 0.36), Material((0.45, 0.15, 0.08), contrast=0.1))
    pot.add(ELLIPSOID, (0, 0, 0.8), (0.6, 0.6, 1.0), Material((0.06, 0.2, 0.04)), leaf_m=0.06, density=0.4)
    cardboard = Material((0.55, 0.12, 0.08), grain_m=0.005, contrast=0.08)
    scene.at(*CARTON_AT, 0.4).add(BOX, (0, 0, CARTON_SIZE[2] / 2), CARTON_SIZE, cardboard)
    return scene


def _on_legs(spot: Spot, length: float, width: float, height: float) -> None:
    spot.add(BOX, (0, 0, height - 0.02), (length, width, 0.04), WOOD)
    for x, y in product((-0.45 * length, 0.45 * length), (-0.45 * width, 0.45 * width)):
        spot.add(BOX, (x, y, height / 2), (0.045, 0.045, height), WOOD)


def _sofa(spot: Spot) -> None:
    spot.add(BOX, (0, 0, 0.22), (1.9, 0.85, 0.44), CLOTH)
    spot.add(BOX, (0, 0.33, 0.45), (1.9, 0.25, 0.9), CLOTH)
    for x in (-1, 1):
        spot.add(BOX, (x, 0, 0.31), (0.2, 0.92, 0.62), CLOTH)


def _shelves(spot: Spot) -> None:
    rng = np.random.default_rng(0)
    for y in (-0.6, 0.6):
        spot.add(BOX, (0, y, 0.9), (0.35, 0.04, 1.8), WOOD)
    for z in np.linspace(0.04, 1.78, 5):
        spot.add(BOX, (0, 0, z), (0.35, 1.2, 0.04), WOOD)
    for y, z in product(np.linspace(-0.5, 0.4, 8), np.linspace(0.04, 1.78, 5)[:-1]):
        height = rng.uniform(0.2, 0.35)
        spot.add(BOX, (0, y, z + height / 2), (0.22, 0.11, height), Material(tuple(rng.uniform(0.03, 0.5, 3))))
