"""Seeded halls with things in the way, and the truth about them. The robot starts at the origin and faces along x."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from numpy.random import Generator

from dc_ros.geometry.rigid import Vector
from dc_ros.sim.materials import anything
from dc_ros.sim.raycast import World
from dc_ros.sim.scene import AXES, BOX, CENTRE, CYLINDER, ELLIPSOID, HALF, SHAPE, Material, Scene, Spot
from dc_ros.sim.shading import Light, random_light

RADIUS_M, HEIGHT_M = 0.25, 0.8  # of the robot, which is a cylinder
WHEELS_M = 0.15  # from its centre; it falls when a drop's edge is nearer
PASSAGE_M = 0.9  # every course has a way this wide

BACK_M, SIDE_M, CEILING_M = -1.5, 2.0, 2.6
FIRST_M, SPACING_M = 3.0, 2.5  # of the stations, each of which has one kind of thing
NOTICE_M = 3.0  # a person sets off when the robot is this far from their line
CELL_M = 0.05


def block(scene: Scene, x: Vector, y: Vector, z: Vector, material: Material) -> None:
    """Each of x, y and z is a range."""
    low, high = np.array([x, y, z]).T
    scene.add(BOX, (low + high) / 2, high - low, material)


def _in_the_way(scene: Scene, rng: Generator, x: float) -> Spot:
    return scene.at(x, rng.uniform(-0.3, 0.3), rng.uniform(-0.5, 0.5))


def _on_legs(spot: Spot, size: Vector, leg_m: float, material: Material) -> None:
    length, width, height = size
    spot.add(BOX, (0, 0, height - 0.02), (length, width, 0.04), material)
    for x, y in product((-0.45 * length, 0.45 * length), (-0.45 * width, 0.45 * width)):
        spot.add(CYLINDER, (x, y, height / 2), (leg_m, leg_m, height), material)


def _doorway(scene: Scene, rng: Generator, x: float) -> None:
    middle, half, wall = rng.uniform(-1, 1), rng.uniform(0.5, 0.6), anything(rng)
    for y in ((-SIDE_M, middle - half), (middle + half, SIDE_M)):
        block(scene, (x - 0.06, x + 0.06), y, (0, CEILING_M), wall)
    block(scene, (x - 0.06, x + 0.06), (middle - half, middle + half), (2.1, CEILING_M), wall)


def _chair(scene: Scene, rng: Generator, x: float) -> None:
    spot, wood = scene.at(x, rng.uniform(-0.3, 0.3), rng.uniform(0, 2 * np.pi)), anything(rng, 0.5)
    _on_legs(spot, (0.45, 0.45, rng.uniform(0.42, 0.7)), 0.025, wood)
    spot.add(BOX, (0.21, 0, 1.0), (0.03, 0.45, 0.2), wood)
    for y in (-0.2, 0.2):
        spot.add(CYLINDER, (0.21, y, 0.65), (0.025, 0.025, 0.5), wood)


def _table(scene: Scene, rng: Generator, x: float) -> None:
    """The robot fits between its legs, but not under its top."""
    _on_legs(_in_the_way(scene, rng, x), rng.uniform((0.6, 1.4, 0.55), (0.9, 1.8, 0.78)), 0.05, anything(rng, 0.5))


def _pallet(scene: Scene, rng: Generator, x: float) -> None:
    """An empty Euro pallet."""
    spot, wood = _in_the_way(scene, rng, x), anything(rng, 0.5)
    spot.add(BOX, (0, 0, 0.122), (0.8, 1.2, 0.044), wood)
    for across in (-0.35, 0, 0.35):
        spot.add(BOX, (across, 0, 0.011), (0.1, 1.2, 0.022), wood)
        for along in (-0.53, 0, 0.53):
            spot.add(BOX, (across, along, 0.05), (0.1, 0.14, 0.1), wood)


def _low_box(scene: Scene, rng: Generator, x: float) -> None:
    size = rng.uniform((0.25, 0.3, 0.1), (0.5, 0.7, 0.33))
    _in_the_way(scene, rng, x).add(BOX, (0, 0, size[2] / 2), size, anything(rng, 0.5))


def _near_box(scene: Scene, rng: Generator, x: float) -> None:
    """In the camera's view at the start, and already under the lowest beam."""
    size = rng.uniform((0.15, 0.25, 0.08), (0.2, 0.4, 0.12))
    scene.add(BOX, (x, rng.uniform(-0.1, 0.1), size[2] / 2), size, anything(rng, 0.5))


def _drop(scene: Scene, rng: Generator, x: float) -> None:
    """The bottom of a pit that reaches from one wall past the middle. The floor is laid around it."""
    half, depth, edge = rng.uniform((0.4, 0.2, 0.2), (0.6, 1.0, 0.7))
    block(scene, (x - half, x + half), rng.choice([-1, 1]) * np.array([-edge, SIDE_M]), (-2, -depth), anything(rng))


def _wet_patch(scene: Scene, rng: Generator, x: float) -> None:
    """From wall to wall, so a robot that takes it for an obstacle cannot arrive."""
    half = rng.uniform(0.4, 0.8)
    block(scene, (x - half, x + half), (-SIDE_M, SIDE_M), (-0.001, 0.001), Material((0.08, 0.08, 0.1), gloss=1))


def _person(scene: Scene, rng: Generator, x: float) -> None:
    """Crosses the hall, and may stop on the way."""
    side, speed, walk_m = rng.choice([-1, 1]), rng.uniform(0.4, 0.9), rng.uniform(1.5, 3.2)
    spot = scene.at(x, -1.6 * side, side * np.pi / 2).moving((0, side * speed, 0), 0, walk_m / speed)
    top, legs = anything(rng, 0.3), anything(rng, 0.3)
    spot.add(ELLIPSOID, (0, 0, 1.22), (0.3, 0.46, 0.8), top)
    spot.add(ELLIPSOID, (0, 0, 1.7), (0.2, 0.18, 0.25), top)
    for foot in (-1, 1):
        spot.add(CYLINDER, (0.1 * foot, 0.1 * foot, 0.5), (0.15, 0.15, 1.0), legs)
        spot.add(BOX, (0.1 * foot + 0.05, 0.1 * foot, 0.04), (0.26, 0.1, 0.08), legs)


# Every solid is upright, and round ones in the robot's height are circles, as `Course.gaps` takes them to be.
BUILDERS: dict[str, Callable[[Scene, Generator, float], None]] = {
    "doorway": _doorway,
    "chair": _chair,
    "table": _table,
    "pallet": _pallet,
    "low box": _low_box,
    "drop": _drop,
    "wet patch": _wet_patch,
    "person": _person,
}


class Course:
    """Has at most one thing of each kind. `walked_s` is the person's clock, which runs only while they walk."""

    def __init__(self, seed: int, stations: Sequence[str] | None = None, near_box: bool | None = None) -> None:
        """By default there are three stations, and every eighth course has a near box."""
        self.seed, rng = seed, np.random.default_rng(seed)
        stations = rng.choice(list(BUILDERS), 3, replace=False).tolist() if stations is None else stations
        self.places = {kind: FIRST_M + index * SPACING_M for index, kind in enumerate(stations)}  # along x
        self.goal = np.array([FIRST_M + (len(stations) - 0.25) * SPACING_M, 0])
        if seed % 8 == 7 if near_box is None else near_box:
            self.places["near box"] = 1.0

        scene = Scene(indoors=True, ceiling_m=CEILING_M)
        kinds: list[str] = []
        for kind, x in self.places.items():
            BUILDERS.get(kind, _near_box)(scene, rng, x)
            kinds += [kind] * (len(scene.rows) - len(kinds))
        self._finish(scene, rng, kinds)

    def _finish(self, scene: Scene, rng: Generator, kinds: list[str]) -> None:
        """Builds the hall around the scene's solids, which are of those kinds."""
        self.front_m = self.goal[0] + 1.5
        self._lay_floor(scene, anything(rng), scene.rows[kinds.index("drop")] if "drop" in kinds else None)
        kinds += ["floor"] * (len(scene.rows) - len(kinds))
        self._raise_walls(scene, anything(rng))
        kinds += ["wall"] * (len(scene.rows) - len(kinds))

        self.world, self.kinds = World(scene), np.array(kinds)  # a kind for each solid
        underside = self.world.solids[:, CENTRE + 2] - self.world.solids[:, HALF + 2]
        self._in_reach = (underside < HEIGHT_M) & ~np.isin(self.kinds, ("floor", "wet patch"))
        assert self._passable(0) and self._passable(1000), f"course {self.seed} has no way through"

    def light(self, rng: Generator) -> Light:
        return random_light(self.world, rng)

    def gaps(self, places: np.ndarray, walked_s: float) -> np.ndarray:
        """[place, solid]: the distance seen from above, and infinity for what the robot passes over or under."""
        solids = self.world.at(walked_s).solids
        half, offsets = solids[:, HALF : HALF + 2], places[:, None].astype(np.float32) - solids[:, CENTRE : CENTRE + 2]
        x, y = (
            np.abs(offsets[..., 0] * solids[:, row] + offsets[..., 1] * solids[:, row + 1]) * half[:, axis]
            for axis, row in enumerate((AXES, AXES + 3))
        )
        to_box = np.hypot((x - half[:, 0]).clip(min=0), (y - half[:, 1]).clip(min=0))
        gaps = np.where(solids[:, SHAPE] == BOX, to_box, np.hypot(x, y) - half[:, 0])
        return np.where(self._in_reach, gaps, np.inf)

    def touched(self, place: np.ndarray, walked_s: float) -> int | None:
        """The solid that a robot there has run into or fallen onto."""
        room = self.gaps(place[None], walked_s)[0] - np.where(self.kinds == "drop", WHEELS_M, RADIUS_M)
        return int(room.argmin()) if room.min() < 0 else None

    def may_walk(self, place: np.ndarray, walked_s: float, step_s: float) -> bool:
        """The person waits until the robot at `place` is near, and never walks into it. So any contact is its fault."""
        if "person" not in self.places or (not walked_s and place[0] < self.places["person"] - NOTICE_M):
            return False
        now, then = (self.gaps(place[None], s)[0, self.kinds == "person"].min() for s in (walked_s, walked_s + step_s))
        return bool(then > min(now, RADIUS_M + 0.35))

    def obstacles(self, walked_s: float) -> np.ndarray:
        """[n, 2]: points that cover everything that the robot must avoid."""
        points, solid = self._covering
        moved = self.world.at(walked_s).solids[:, CENTRE : CENTRE + 2] - self.world.solids[:, CENTRE : CENTRE + 2]
        return points + moved[solid]

    @cached_property
    def _lattice(self) -> np.ndarray:
        x, y = np.arange(BACK_M, self.front_m + CELL_M, CELL_M), np.arange(-SIDE_M, SIDE_M + CELL_M, CELL_M)
        return np.stack(np.meshgrid(x, y), axis=-1).reshape(len(y), len(x), 2)

    @cached_property
    def _covering(self) -> tuple[np.ndarray, np.ndarray]:
        return self._covered(0)

    def _covered(self, walked_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The points of the lattice that are on obstacles, and the solid of each."""
        points = self._lattice.reshape(-1, 2)
        gaps = self.gaps(points, walked_s)
        covered = gaps.min(axis=1) < CELL_M / 2  # a chair's leg may stand between the points
        return points[covered], gaps[covered].argmin(axis=1)

    def _passable(self, walked_s: float) -> bool:
        points = self._lattice.reshape(-1, 2)
        roomy = self.gaps(points, walked_s).min(axis=1) >= PASSAGE_M / 2
        regions = cv2.connectedComponents(roomy.reshape(self._lattice.shape[:2]).astype(np.uint8))[1].ravel()
        start, goal = (regions[np.linalg.norm(points - end, axis=1).argmin()] for end in (np.zeros(2), self.goal))
        return bool(start == goal != 0)

    def _lay_floor(self, scene: Scene, material: Material, pit: tuple[float, ...] | None) -> None:
        slabs = [((BACK_M, self.front_m), (-SIDE_M, SIDE_M))]
        if pit:
            centre, half = np.array(pit[CENTRE : CENTRE + 2]), np.array(pit[HALF : HALF + 2])
            (near, right), (far, left) = centre - half, centre + half
            slabs = [((BACK_M, near), (-SIDE_M, SIDE_M)), ((far, self.front_m), (-SIDE_M, SIDE_M))]
            slabs.append(((near, far), (-SIDE_M, right) if centre[1] > 0 else (left, SIDE_M)))
        for x, y in slabs:
            block(scene, x, y, (-2, 0), material)

    def _raise_walls(self, scene: Scene, material: Material) -> None:
        length, width, height = (BACK_M, self.front_m), (-SIDE_M, SIDE_M), (-2, CEILING_M)
        for x in ((BACK_M - 0.2, BACK_M), (self.front_m, self.front_m + 0.2)):
            block(scene, x, width, height, material)
        for y in ((-SIDE_M - 0.2, -SIDE_M), (SIDE_M, SIDE_M + 0.2)):
            block(scene, length, y, height, material)
        block(scene, length, width, (CEILING_M, CEILING_M + 0.2), Material((0.7, 0.7, 0.7)))
