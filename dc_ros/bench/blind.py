"""Short courses with a thing that the camera sees and the beams miss, and a flat thing that must be driven over."""

import colorsys
from itertools import product

import numpy as np
from numpy.random import Generator

from dc_ros.bench.courses import CEILING_M, SIDE_M, Course, block
from dc_ros.bench.rigs import Rig
from dc_ros.geometry.rigid import from_euler
from dc_ros.sim.materials import anything
from dc_ros.sim.scene import BOX, CHECKS, CYLINDER, PATCHES, STRIPES, Material, Motion, Scene
from dc_ros.sim.shading import Light

# The least and the greatest length, width and height.
LOW = {
    "carton": ((0.15, 0.25, 0.08), (0.35, 0.5, 0.25)),
    "bowl": ((0.2, 0.2, 0.08), (0.35, 0.35, 0.2)),
    "timber": ((0.08, 0.6, 0.08), (0.14, 1.0, 0.14)),
    "parcel": ((0.15, 0.25, 0.08), (0.3, 0.4, 0.25)),
}
HIGH = ("bench", "barrier")  # only a planar LiDAR misses these
FLAT = ("rug", "tape", "shadow")
NEAREST_M, FARTHEST_M = 0.8, 1.6  # from the robot's centre to a low thing; the camera sees the floor from 0.64 m
PUT_AT_M, PUT_AHEAD_M = 0.5, 1.0  # the parcel appears when the robot has come so far, and at least so far ahead
CLEARANCE_M = 0.02  # under the lowest beam
BEYOND_M = 1.5  # from the thing to the goal
LAMP_M, DUCT_M = CEILING_M - 0.1, 2.1  # the duct is above all that a costmap marks, as a doorway's lintel is


class BlindCourse(Course):
    """The seeds take the things in turn, with one turn for none. The parcel has the person's clock."""

    def __init__(self, seed: int, rig: Rig) -> None:
        self.seed, rng = seed, np.random.default_rng([seed, 3])
        things = [*LOW, None, *(HIGH if rig.planar else ())]
        self.thing, self.flat = things[seed % len(things)], FLAT[seed % len(FLAT)]
        scene = Scene(indoors=True, ceiling_m=CEILING_M)
        self.places, kinds = {}, []
        if self.thing:
            self.places[self.thing] = (
                _low(scene, rng, self.thing, rig) if self.thing in LOW else _high(scene, rng, self.thing)
            )
            kinds = [self.thing] + ["support"] * (len(scene.rows) - 1)
        self.goal = np.array([max(self.places.values(), default=1.0) + BEYOND_M, 0])
        self.places[self.flat] = rng.uniform(1.0, 1.6)
        self._lamp_x = self.places[self.flat] + rng.uniform(-1, 1)
        _flat(scene, rng, self.flat, self.places[self.flat], self._lamp_x)
        self._finish(scene, rng, kinds + ["floor"] * (len(scene.rows) - len(kinds)))

    def light(self, rng: Generator) -> Light:
        light = super().light(rng)._replace(position=np.array([self._lamp_x, rng.uniform(-1, 1), LAMP_M]))
        return light._replace(direct=np.full(3, rng.uniform(1, 2))) if self.flat == "shadow" else light

    def gaps(self, places: np.ndarray, walked_s: float) -> np.ndarray:
        return np.where((self.kinds == "parcel") & (not walked_s), np.inf, super().gaps(places, walked_s))

    def may_walk(self, place: np.ndarray, walked_s: float, step_s: float) -> bool:
        return self.thing == "parcel" and not walked_s and bool(place[0] >= PUT_AT_M)

    def obstacles(self, walked_s: float) -> np.ndarray:
        return self._covered(walked_s)[0] if walked_s else super().obstacles(0)


def _low(scene: Scene, rng: Generator, kind: str, rig: Rig) -> float:
    """Drawn again until all of it is under the lowest beam. Gives its place along x."""
    start_m, nearest_m = (PUT_AT_M, PUT_AHEAD_M) if kind == "parcel" else (0, NEAREST_M)
    slope = rig.lowest_slope
    for _ in range(100_000):
        size = rng.uniform(*LOW[kind])
        if kind == "bowl":
            size[1] = size[0]
        x, y, yaw = rng.uniform((nearest_m, -0.15, -0.4), (FARTHEST_M + 0.2, 0.15, 0.4))
        corners = np.array(list(product((-0.5, 0.5), repeat=2))) * size[:2] @ from_euler((0, 0, 0), yaw=yaw)[:2, :2].T
        corners += x, y
        under_m = rig.height_m + slope * np.linalg.norm(corners, axis=1).max() - CLEARANCE_M
        if nearest_m <= corners[:, 0].min() <= FARTHEST_M and size[2] <= under_m:
            break
    else:
        raise ValueError(f"no {kind} fits under this LiDAR's lowest beam")
    spot = scene.at(start_m + x, y, yaw)
    if kind == "parcel":  # It jumps up from under the floor, since from above it would pass through the beams.
        spot = scene.at(start_m + x, y, yaw, -1)._replace(motion=Motion((0, 0, 100), 0, 0.01))
    spot.add(CYLINDER if kind == "bowl" else BOX, (0, 0, size[2] / 2), size, anything(rng, 0.5))
    return start_m + x


def _high(scene: Scene, rng: Generator, kind: str) -> float:
    """A scan hits only its supports, and the robot would fit between or beside them."""
    x, underside, material = rng.uniform(1.4, 1.9), rng.uniform(0.25, 0.5), anything(rng, 0.5)
    if kind == "bench":
        depth, thickness, half, middle = rng.uniform((0.3, 0.05, 0.65, -0.1), (0.4, 0.1, 0.8, 0.1))
        ends = middle + np.array([-half, half])
        supports = middle + np.array([0.03 - half, half - 0.03])
    else:  # an arm from a post by the wall, to past the middle
        depth, thickness, tip = rng.uniform((0.04, 0.08, 0.3), (0.08, 0.15, 0.6))
        ends = rng.choice([-1, 1]) * np.array([SIDE_M - 0.1, -tip])
        supports = ends[:1]
    along = (x - depth / 2, x + depth / 2)
    block(scene, along, ends, (underside, underside + thickness), material)
    for y in supports:
        block(scene, along, (y - 0.03, y + 0.03), (0, underside), material)
    return x


def _flat(scene: Scene, rng: Generator, kind: str, x: float, lamp_x: float) -> None:
    """From wall to wall, so a robot that takes it for an obstacle cannot arrive."""
    across, vivid = (-SIDE_M, SIDE_M), colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.6, 1), rng.uniform(0.3, 0.8))
    if kind == "rug":
        half, pattern = rng.uniform(0.3, 0.5), int(rng.choice([PATCHES, CHECKS, STRIPES]))
        weave = anything(rng, 0.4)._replace(colour=vivid, pattern=pattern, gloss=0)
        block(scene, (x - half, x + half), across, (0, 0.008), weave)
    elif kind == "tape":
        half = rng.uniform(0.025, 0.05)
        block(scene, (x - half, x + half), across, (0, 0.001), Material(vivid, contrast=0.05))
    else:  # cast by a duct under the lamp
        middle, half = x + (lamp_x - x) * DUCT_M / LAMP_M, rng.uniform(0.02, 0.05)
        block(scene, (middle - half, middle + half), across, (DUCT_M, DUCT_M + 0.01), Material())
