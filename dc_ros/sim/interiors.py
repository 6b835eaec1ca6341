"""Furnished rooms for a low camera at the origin: what stands on a floor, and what only seems to."""

import colorsys

import numpy as np
from numpy.random import Generator

from dc_ros.sim import hazards, materials, objects, textures
from dc_ros.sim.furniture import PLANKS, Furniture, Piece
from dc_ros.sim.materials import log_uniform
from dc_ros.sim.scene import BOX, CHECKS, CYLINDER, ELLIPSOID, PLAIN, PRINT, STRIPES, Material, Scene, Spot

WALL_M = 0.12


class Interior:
    """Builds one scene. In a `bare` one every surface has one colour, as in robots' simulators."""

    def __init__(self, rng: Generator, furniture: Furniture, eye_m: float, bare: bool) -> None:
        self._rng, self._furniture, self._bare = rng, furniture, bare
        hall = rng.random() < 0.3
        self.scene = Scene(indoors=True, ceiling_m=rng.uniform(3, 8) if hall else rng.uniform(2.3, 3.3))
        self.scene.atlas, self.scene.polish = furniture.atlas, 0 if bare else max(rng.uniform(-0.8, 0.9), 0)
        self._floor = self._flooring()
        self._wall = self._floor if rng.random() < 0.06 else self._paint()
        self.scene.add(BOX, (0, 0, -1), (200, 200, 2), self._floor, yaw=rng.uniform(0, 3))
        if rng.random() < 0.4:
            hazards.add_hazards(self.scene, rng, eye_m)
        elif rng.random() < 0.1:  # a ramp
            pitch, ahead = rng.uniform(0.06, 0.2), log_uniform(rng, 1, 5)
            size = 50, rng.uniform(1.2, 6), 1
            self.scene.add(BOX, (ahead, rng.normal(0, 0.5), -0.5 / np.cos(pitch)), size, self._floor, pitch=-pitch)
        # From the origin to each wall, in the room's own axes.
        self._reach = np.array([log_uniform(rng, 2, 25) if hall else log_uniform(rng, 1, 10) for _ in range(4)])
        self._yaw = rng.normal(0, 0.1) if rng.random() < 0.3 else rng.uniform(-0.8, 0.8)
        self._reach[0] += 1
        self._shell()
        self._furnish(rng.choice([0.15, 0.4, 0.8, 1.4]) * (0.4 if bare else 1))
        for _ in range(rng.poisson(rng.choice([0, 1.5, 5]))):
            self._flat_thing(self._in_view())
        for _ in range(rng.poisson(0.5)):
            hazards.add_bar(self.scene, rng, eye_m)

    def _material(self, scale_m: float = 0.5) -> Material:
        rng = self._rng
        if self._bare:
            return Material(materials.colour(rng), contrast=0)
        if rng.random() < 0.08:  # things may be made of what the floor is
            return self._floor
        pattern = rng.choice([PLAIN, PRINT, STRIPES, CHECKS], p=[0.8, 0.12, 0.05, 0.03])
        texture, grain_m = rng.integers(len(self._furniture.atlas)), scale_m * log_uniform(rng, 0.002, 0.016)
        contrast = 0.5 * rng.random() ** 2
        return materials.anything(rng, scale_m)._replace(
            pattern=int(pattern), texture=int(texture), grain_m=grain_m, contrast=contrast
        )

    def _paint(self) -> Material:
        rng = self._rng
        pale = colorsys.hsv_to_rgb(rng.random(), 0.3 * rng.random() ** 3, rng.uniform(0.3, 0.85))
        return Material(pale, contrast=0.03 * (not self._bare)) if rng.random() < 0.65 else self._material(1.5)

    def _flooring(self) -> Material:
        """Boards, tiles, concrete, carpet or anything."""
        rng, count = self._rng, len(self._furniture.atlas)
        wood = colorsys.hsv_to_rgb(rng.uniform(0.03, 0.13), rng.uniform(0.3, 0.9), log_uniform(rng, 0.1, 0.8))
        grey = tuple(log_uniform(rng, 0.04, 0.7) * rng.uniform(0.93, 1.07, 3))
        colour = (wood, grey, materials.colour(rng))[rng.choice(3, p=[0.35, 0.45, 0.2])]
        if self._bare:
            return Material(colour, contrast=0)
        texture = rng.integers(*((count - PLANKS, count), (0, textures.NOISES), (0, count))[rng.integers(3)])
        pattern = rng.choice([PLAIN, PRINT, CHECKS, STRIPES], p=[0.83, 0.07, 0.08, 0.02])
        period_m, grain_m = log_uniform(rng, 0.4, 3), log_uniform(rng, 0.002, 0.015)
        contrast = log_uniform(rng, 0.015, 0.45)
        return Material(colour, materials.colour(rng, 0.5), int(pattern), period_m, int(texture), grain_m, contrast)

    def _shell(self) -> None:
        rng, scene = self._rng, self.scene
        if not self._bare or rng.random() < 0.5:
            side, lamp = 2 * self._reach.max() + 1, Material((log_uniform(rng, 2, 40),) * 3, contrast=0)
            scene.add(BOX, (0, 0, scene.ceiling_m + 0.1), (side, side, 0.2), self._paint(), self._yaw)
            for _ in range(rng.integers(12)):  # lamps, beams and ducts
                size, lit = (log_uniform(rng, 0.3, 6), rng.uniform(0.1, 0.6), 0.2), rng.random() < 0.6
                self._anywhere().add(BOX, (0, 0, scene.ceiling_m), size, lamp if lit else self._paint())
        for side, reach in enumerate(self._reach):
            yaw = self._yaw + side * np.pi / 2
            spot = scene.at(reach * np.cos(yaw), reach * np.sin(yaw), yaw)
            self._partition(spot, -self._reach[side - 1], self._reach[(side + 1) % 4], outer=True)
        for _ in range(rng.poisson(1)):
            self._partition(self._anywhere(1.2), 0, log_uniform(rng, 0.2, 5), outer=False)

    def _partition(self, spot: Spot, start: float, end: float, outer: bool) -> None:
        """A wall along y, in stretches that are solid or have a window or a doorway."""
        rng, top = self._rng, self.scene.ceiling_m
        wall, trim = self._wall if rng.random() < 0.7 else self._paint(), self._material()
        skirting_m = max(rng.uniform(-0.1, 0.16), 0) * (not self._bare)
        while start < end:
            width, opening = min(log_uniform(rng, 0.7, 4), end - start + 0.1), rng.random() < 0.25
            middle, sill = start + width / 2, rng.uniform(0.1, 1.1) if outer or rng.random() < 0.3 else 0
            spans = [(0, top)] if not opening or self._bare else [(0, sill), (rng.uniform(2, 2.3), top)]
            for low, high in (span for span in spans if span[1] > 0):
                spot.add(BOX, (0, middle, (low + high) / 2), (WALL_M, width, high - low), wall)
            if skirting_m > 0.03 and spans[0][1] > 0:
                spot.add(BOX, (0, middle, skirting_m / 2), (WALL_M + 0.03, width + 0.01, skirting_m), trim)
            if len(spans) > 1:
                for y in np.linspace(start, start + width, rng.integers(2, 5) if sill else 2):
                    spot.add(BOX, (0, y, 1.1), (WALL_M + 0.04, 0.06, 2.2), trim)
            elif rng.random() < 0.4:  # a picture, a panel, a painted band or a door
                height = log_uniform(rng, 0.05, 2.1)
                size = WALL_M + rng.choice([0.004, 0.06]), width * rng.uniform(0.3, 1), height
                spot.add(BOX, (0, middle, height / 2 + max(rng.uniform(-0.7, 1.5), 0)), size, self._material())
            if outer and rng.random() < 0.35:
                x, y, *_ = spot.world_from_spot @ (-0.45, middle, 0, 1)
                self._piece(self.scene.at(x, y, spot.yaw - np.pi / 2), 0.7)
            start += width

    def _furnish(self, density: float) -> None:
        rng = self._rng
        for _ in range(rng.poisson(9 * density)):
            self._piece(self._anywhere(1) if rng.random() < 0.6 else self._in_view(1.2), 0.5)
        for _ in range(rng.poisson(3 * density + 0.5)):
            spot, kind = self._in_view(), rng.random()
            if kind < 0.5:
                self._piece(spot, 0, log_uniform(rng, 0.12, 0.8))
            elif kind < 0.9:
                size = log_uniform(rng, 0.1, 0.9) * rng.uniform(0.5, 1.3, 3)
                shape = (BOX, BOX, BOX, CYLINDER, ELLIPSOID)[rng.integers(5)]
                spot.add(shape, (0, 0, size[2] / 2), size, self._material())
            else:
                objects.pallet(spot, rng, self._material())
        for _ in range(rng.poisson(1.5 * density)):
            (objects.table, objects.person, objects.pole)[rng.choice(3, p=[0.5, 0.35, 0.15])](self._in_view(1), rng)
        if self.scene.ceiling_m > 3.3:
            for _ in range(rng.poisson(1.5)):
                objects.rack(self._anywhere(3), rng, rng.uniform(2, 6), rng.uniform(1.5, 3))

    def _piece(self, spot: Spot, least_m: float, size_m: float = 0) -> None:
        rng, pieces = self._rng, self._furniture.pieces
        choices: list[Piece] = [pieces[index] for index in rng.integers(len(pieces), size=8)]
        size, mesh, parts = next((each for each in choices if each.size.max() > least_m), choices[0])
        size = size * (size_m / size.max() if size_m else 1) * rng.uniform(0.85, 1.15, 3)
        if np.hypot(*spot.world_from_spot[:2, 3]) < 0.3 + 0.8 * size.max():  # it would fill the view
            return
        material = self._material()
        if material is not self._floor:
            material = material._replace(colour=(1, 1, 1), contrast=material.contrast / 2)
            if rng.random() < 0.5:
                palette = np.array([materials.colour(rng) for _ in range(4)], np.float32)
                mesh = mesh._replace(tints=palette[parts % 4])
        else:
            mesh = mesh._replace(tints=np.ones_like(mesh.tints))
        spot.add_mesh(mesh, size, material)

    def _flat_thing(self, spot: Spot) -> None:
        """A rug, another flooring, tape, paper or a stain. None is an obstacle."""
        rng, kind = self._rng, self._rng.integers(4)
        length = (rng.uniform(0.6, 3), rng.uniform(2, 9), log_uniform(rng, 0.5, 12), log_uniform(rng, 0.08, 0.7))[kind]
        width = log_uniform(rng, 0.03, 0.15) if kind == 2 else length * rng.uniform(0.5, 1)
        thickness = rng.uniform(0.002, 0.016 if kind == 0 else 0.004)
        material = self._flooring() if kind == 1 else self._material(1)
        if kind == 2 and rng.random() < 0.6:
            material = material._replace(colour=colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.6, 1), 0.8))
        shape = CYLINDER if kind in (0, 3) and rng.random() < 0.3 else BOX
        spot.add(shape, (0, 0, thickness / 2), (length, width, thickness), material)

    def _in_view(self, nearest_m: float = 0.5) -> Spot:
        rng = self._rng
        reach, bearing = log_uniform(rng, nearest_m, max(self._reach[0], 3)), rng.uniform(-1.1, 1.1)
        return self.scene.at(reach * np.cos(bearing), reach * np.sin(bearing), rng.uniform(0, 2 * np.pi))

    def _anywhere(self, nearest_m: float = 0.0) -> Spot:
        """In line with the walls."""
        rng, (ahead, left, _, right) = self._rng, self._reach
        place = complex(*rng.uniform((0, -right), (ahead, left))) * np.exp(1j * self._yaw)
        place *= max(nearest_m / abs(place), 1)
        return self.scene.at(place.real, place.imag, self._yaw + rng.integers(4) * np.pi / 2)
