"""A scene is a table of solids, one row each, which the ray caster and the shader read."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.rigid import Vector, from_euler

BOX, ELLIPSOID, CYLINDER = range(3)
PLAIN, WINDOWS, ROAD, PATCHES, CHECKS, STRIPES = range(6)

# Columns of the table. AXES is a 3x3 matrix, row by row, from the world into the unit solid.
CENTRE, AXES, HALF, SHAPE, LEAF, DENSITY = 0, 3, 12, 15, 16, 17
COLOUR, ACCENT, PATTERN, PERIOD, TEXTURE, GRAIN, CONTRAST, GLOSS, ECHO = 18, 21, 24, 25, 26, 27, 28, 29, 30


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


@dataclass
class Scene:
    indoors: bool = False
    ceiling_m: float = 3.0
    exact: bool = False  # nothing sways or moves
    rows: list[tuple[float, ...]] = field(default_factory=list)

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
    ) -> None:
        """With `leaf_m`, the solid is foliage: that share, `density`, of its leaf-sized cells is filled."""
        half = np.maximum(np.abs(size), 1e-3) / 2
        axes = from_euler(centre, roll, pitch, yaw)[:3, :3].T / half[:, None]
        colour, accent, *surface = material
        self.rows.append((*centre, *axes.flat, *half, shape, leaf_m, density, *colour, *accent, *surface))

    def at(self, x: float, y: float, yaw: float = 0, z: float = 0) -> "Spot":
        return Spot(self, from_euler((x, y, z), yaw=yaw), yaw)


class Spot(NamedTuple):
    """A place in a scene, for building an object in its own coordinates."""

    scene: Scene
    world_from_spot: np.ndarray
    yaw: float

    def add(self, shape: int, centre: Vector, size: Vector, material: Material, **options: float) -> None:
        position = (self.world_from_spot @ (*centre, 1))[:3]
        self.scene.add(shape, position, size, material, self.yaw + options.pop("yaw", 0), **options)
