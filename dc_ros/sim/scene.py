"""A scene is a table of solids, one row each, which the ray caster and the shader read."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.rigid import Vector, from_euler

BOX, ELLIPSOID, CYLINDER, MESH = range(4)
PLAIN, WINDOWS, ROAD, PATCHES, CHECKS, STRIPES, PRINT = range(7)

# Columns of the table. AXES is a 3x3 matrix, row by row, from the world into the unit solid.
CENTRE, AXES, HALF, SHAPE, LEAF, DENSITY = 0, 3, 12, 15, 16, 17
COLOUR, ACCENT, PATTERN, PERIOD, TEXTURE, GRAIN, CONTRAST, GLOSS, ECHO = 18, 21, 24, 25, 26, 27, 28, 29, 30
VELOCITY, STARTS, STOPS = 31, 34, 35


class Material(NamedTuple):
    colour: tuple[float, ...] = (0.4, 0.4, 0.4)
    accent: tuple[float, ...] = (0.8, 0.8, 0.8)  # the pattern's colour
    pattern: int = PLAIN
    period_m: float = 1.0
    texture: int = 0
    grain_m: float = 0.02  # size of a texel
    contrast: float = 0.3
    gloss: float = 0.0
    echo: float = 1.0  # chance that a LiDAR beam comes back


class Motion(NamedTuple):
    """In a straight line. A solid is where it was put at time 0."""

    velocity: Vector = (0, 0, 0)  # m/s, in the world
    starts_s: float = -1e6
    stops_s: float = 1e6


STILL = Motion()


class Mesh(NamedTuple):
    """It fills a solid's box, and stands still."""

    corners: np.ndarray  # float32 [triangle, corner, axis], from -1 to 1
    tints: np.ndarray  # float32 [triangle, 3]: factors on the solid's colour
    links: np.ndarray  # of its own hierarchy, as `raycast.hierarchy` gives them


@dataclass
class Scene:
    indoors: bool = False
    ceiling_m: float = 3.0
    exact: bool = False  # nothing sways or moves
    rows: list[tuple[float, ...]] = field(default_factory=list)
    meshes: dict[int, Mesh] = field(default_factory=dict)  # by row
    atlas: np.ndarray | None = None  # in place of `textures.atlas()`
    polish: float = 0.0  # how much the floor mirrors

    def add(
        self,
        shape: int,
        centre: Vector,
        size: Vector,
        material: Material,
        yaw: float = 0,
        pitch: float = 0,
        roll: float = 0,
        leaf_m: float = 0,
        density: float = 1,
        motion: Motion = STILL,
    ) -> None:
        """With `leaf_m`, the solid is foliage: that share, `density`, of its leaf-sized cells is filled."""
        half = np.maximum(np.abs(size), 1e-3) / 2
        axes = from_euler(centre, roll, pitch, yaw)[:3, :3].T / half[:, None]
        colour, accent, *surface = material
        form = (*centre, *axes.flat, *half, shape, leaf_m, density)
        self.rows.append((*form, *colour, *accent, *surface, *motion.velocity, motion.starts_s, motion.stops_s))

    def at(self, x: float, y: float, yaw: float = 0, z: float = 0) -> "Spot":
        return Spot(self, from_euler((x, y, z), yaw=yaw), yaw)


class Spot(NamedTuple):
    """A place in a scene, for building an object in its own coordinates."""

    scene: Scene
    world_from_spot: np.ndarray
    yaw: float
    motion: Motion = STILL

    def moving(self, velocity: Vector, starts_s: float = STILL.starts_s, stops_s: float = STILL.stops_s) -> "Spot":
        return self._replace(motion=Motion(velocity, starts_s, stops_s))

    def add(self, shape: int, centre: Vector, size: Vector, material: Material, **options: float) -> None:
        position = (self.world_from_spot @ (*centre, 1))[:3]
        self.scene.add(shape, position, size, material, self.yaw + options.pop("yaw", 0), motion=self.motion, **options)

    def add_mesh(self, mesh: Mesh, size: Vector, material: Material) -> None:
        self.scene.meshes[len(self.scene.rows)] = mesh
        self.add(MESH, (0, 0, size[2] / 2), size, material)
