"""What the camera would see with a perfect sensor: linear radiance and true depth."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from dc_ros.geometry.projection import unproject
from dc_ros.kernels import inline, kernel
from dc_ros.sim import scene as s
from dc_ros.sim import textures
from dc_ros.sim.materials import log_uniform
from dc_ros.sim.raycast import Triangles, Triple, World, cross, dot, edges_of, into_solid, noise


class Light(NamedTuple):
    position: np.ndarray  # of the sun or lamp
    direct: np.ndarray  # RGB
    ambient: np.ndarray
    sky: np.ndarray
    reach_m: float  # where a lamp has fallen to half
    haze_m: float


def random_light(world: World, rng: Generator, night: bool = False) -> Light:
    warm = 1 + rng.uniform(0, 0.2) * np.array([1, 0, -1])
    if night:
        lamp = rng.uniform((-1, -2, 0.6), (6, 2, min(world.ceiling_m - 0.2, 5)))
        return Light(lamp, 2 * warm, log_uniform(rng, 0.005, 0.05) / warm, np.full(3, 0.003), 7, 1e4)
    if world.indoors:
        lamp = np.array([rng.uniform(-2, 3), rng.uniform(-1, 1), world.ceiling_m - 0.3])
        return Light(lamp, rng.uniform(0.2, 2) * warm, np.full(3, 0.5), np.full(3, 0.7), 3 * world.ceiling_m, 1e4)
    azimuth, elevation = rng.uniform(0, 2 * np.pi), rng.uniform(0.25, 1.2)
    sun = 1e4 * np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])
    direct = log_uniform(rng, 1, 5) if rng.random() < 0.75 else 0.1
    sky = log_uniform(rng, 0.6, 2.5) * (1 - rng.random() * np.array([0.65, 0.35, 0]))
    return Light(sun, direct * warm, 0.4 / warm, sky, 1e9, log_uniform(rng, 300, 5000))


def camera_rays(world_from_camera: np.ndarray, K: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Each as long as a metre of depth."""
    v, u = np.ogrid[: shape[0], : shape[1]]
    return unproject(u, v, np.ones(1), K).astype(np.float32) @ world_from_camera[:3, :3].T.astype(np.float32)


class Lit(NamedTuple):
    """The surfaces that rays meet."""

    albedo: np.ndarray
    gloss: np.ndarray
    normal: np.ndarray
    points: np.ndarray
    rays: np.ndarray
    depth: np.ndarray
    solid: np.ndarray

    @staticmethod
    def of(world: World, origins: np.ndarray, rays: np.ndarray, focal: float) -> "Lit":
        depth, leaf = world.trace(origins, rays)
        points, pixel_m = origins + rays * np.minimum(depth, 1000)[..., None], depth / np.float32(focal)
        normal, albedo, gloss = _surfaces(world.solids, world.triangles, world.atlas, leaf, points, rays, pixel_m)
        return Lit(albedo, gloss, normal, points, rays, depth, world.solid_of(leaf))

    def radiance(self, light: Light, unshadowed: np.ndarray, unblocked: np.ndarray) -> np.ndarray:
        return _illuminate(*self[:-1], unshadowed, unblocked, *light)

    def shadowless(self, light: Light) -> np.ndarray:
        return self.radiance(light, *np.ones((2, *self.depth.shape), np.float32))


def render(
    world: World, world_from_camera: np.ndarray, K: np.ndarray, shape: tuple[int, int], light: Light, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Radiance, and depth with infinity for the sky."""
    lit = look(world, world_from_camera, K, shape)
    return shade(world, lit, light, rng), np.where(lit.solid >= 0, lit.depth, np.inf).astype(np.float32)


def look(world: World, world_from_camera: np.ndarray, K: np.ndarray, shape: tuple[int, int]) -> Lit:
    return Lit.of(world, world_from_camera[:3, 3].astype(np.float32), camera_rays(world_from_camera, K, shape), K[0, 0])


def shade(world: World, lit: Lit, light: Light, rng: Generator) -> np.ndarray:
    """Shadows and ambient occlusion are soft, so a quarter and a sixteenth of the pixels will do."""
    size, starts = lit.depth.shape[::-1], lit.points[::2, ::2] + 0.02 * lit.normal[::2, ::2]
    to_light = light.position.astype(np.float32) - starts
    distance = np.linalg.norm(to_light, axis=-1)
    reached = world.cast(starts, to_light / distance[..., None], 60).distance > distance.clip(max=60)
    scatter = rng.normal(0, 0.5, starts[::2, ::2].shape) + lit.normal[::4, ::4]
    unblocked = world.cast(starts[::2, ::2], scatter, 0.6 if world.indoors else 2.5).solid < 0
    sun = cv2.resize(reached.astype(np.float32), size)
    sky = cv2.resize(cv2.GaussianBlur(unblocked.astype(np.float32), (0, 0), 1.2), size)
    radiance = lit.radiance(light, sun, sky)
    return radiance + _mirrored(world, lit, light, rng) if world.polish else radiance


def _mirrored(world: World, lit: Lit, light: Light, rng: Generator) -> np.ndarray:
    """What a polished floor reflects. A rough one smears that, and mostly towards the camera."""
    floor = ((np.abs(lit.points[..., 2]) < 1e-3) & (lit.normal[..., 2] > 0.99)).astype(np.float32)
    rays = lit.rays[::2, ::2] * np.array([1, 1, -1], np.float32)
    roughness = log_uniform(rng, 0.002, 0.1)
    rays += rng.normal(0, 1, rays.shape).astype(np.float32) * np.array([0.3, 0.3, 1], np.float32) * roughness
    starts = lit.points[::2, ::2] + np.array([0, 0, 0.003], np.float32)
    image = Lit.of(world, starts, rays, 100).shadowless(light) * floor[::2, ::2, None]
    image = cv2.GaussianBlur(image, (0, 0), 0.4 + 20 * roughness, sigmaY=0.4 + 50 * roughness)
    grazing = 1 - np.abs(lit.rays[..., 2]) / np.linalg.norm(lit.rays, axis=-1)
    return cv2.resize(image, floor.shape[::-1]) * (floor * world.polish * (0.15 + 0.85 * grazing**3))[..., None]


@inline
def _texel(atlas: np.ndarray, texture: int, u: float, v: float, footprint: float) -> float:
    level = 0
    while footprint > 1.5 and level < textures.LEVELS - 1:
        u, v, footprint, level = u / 2, v / 2, footprint / 2, level + 1
    wrap, x, y = (textures.SIZE >> level) - 1, int(np.floor(u)), int(np.floor(v))
    a, b = u - x, v - y
    x0, x1, y0, y1 = x & wrap, (x + 1) & wrap, y & wrap, (y + 1) & wrap
    upper = (1 - a) * atlas[texture, level, y0, x0] + a * atlas[texture, level, y0, x1]
    return (1 - b) * upper + b * ((1 - a) * atlas[texture, level, y1, x0] + a * atlas[texture, level, y1, x1])


@inline
def _face(solids: np.ndarray, i: int, x: float, y: float, z: float) -> tuple[Triple, float, float]:
    """The normal at a point given from the solid's centre, and surface coordinates in metres."""
    a, b, c = into_solid(solids, i, x, y, z)
    along, across, up = a * solids[i, s.HALF], b * solids[i, s.HALF + 1], c * solids[i, s.HALF + 2]
    gap_a, gap_b = solids[i, s.HALF] - abs(along), solids[i, s.HALF + 1] - abs(across)
    gap_c = solids[i, s.HALF + 2] - abs(up)
    u, v = along + across, up
    if solids[i, s.SHAPE] == s.BOX and gap_c > min(gap_a, gap_b):
        a, b, c = a * (gap_a < gap_b), b * (gap_a >= gap_b), 0.0
    elif solids[i, s.SHAPE] == s.BOX or (solids[i, s.SHAPE] == s.CYLINDER and gap_c < 1e-3):
        a, b, u, v = 0.0, 0.0, along, across
    elif solids[i, s.SHAPE] == s.CYLINDER:
        c = 0.0
    elif solids[i, s.HALF + 2] < 0.3 * solids[i, s.HALF + 1]:
        u, v = along, across
    nx = a * solids[i, s.AXES] + b * solids[i, s.AXES + 3] + c * solids[i, s.AXES + 6]
    ny = a * solids[i, s.AXES + 1] + b * solids[i, s.AXES + 4] + c * solids[i, s.AXES + 7]
    nz = a * solids[i, s.AXES + 2] + b * solids[i, s.AXES + 5] + c * solids[i, s.AXES + 8]
    length = np.sqrt(nx * nx + ny * ny + nz * nz) + 1e-12
    return (nx / length, ny / length, nz / length), u, v


@inline
def _facet(corners: np.ndarray, i: int, point: Triple, ray: Triple) -> tuple[Triple, float, float]:
    """As `_face`, for a triangle, which faces either way."""
    first, second = edges_of(corners, i)
    normal = cross(first, second)
    scale = (-1.0 if dot(normal, ray) > 0 else 1.0) / (np.sqrt(dot(normal, normal)) + 1e-12)
    nx, ny, nz = scale * normal[0], scale * normal[1], scale * normal[2]
    u, v = (point[0], point[1]) if abs(nz) > 0.7 else (point[1] if abs(nx) > abs(ny) else point[0], point[2])
    return (nx, ny, nz), 1.0 * u, 1.0 * v


@inline
def _in_pattern(pattern: float, u: float, v: float, blotch: float) -> bool:
    """Whether the accent colour shows, at coordinates in periods."""
    a, b = u - np.floor(u), v - np.floor(v)
    if pattern == s.WINDOWS:
        return 0.25 < a < 0.72 and 0.3 < b < 0.8
    if pattern == s.ROAD:
        line = b < 0.045 and (int(np.floor(v)) % 2 == 0 or u % 3 < 1.2)
        return line or (noise(int(np.floor(u)), int(np.floor(v)), 1) < 0.04 and b % 0.3 < 0.15)
    if pattern == s.CHECKS:
        return (a < 0.5) != (b < 0.5)
    return (pattern == s.STRIPES and b < 0.35) or (pattern == s.PATCHES and blotch > 0.6)


@kernel
def _surfaces(
    solids: np.ndarray,
    triangles: Triangles,
    atlas: np.ndarray,
    leaves: np.ndarray,
    points: np.ndarray,
    rays: np.ndarray,
    pixel_m: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    normal, albedo, gloss = np.zeros_like(points), np.zeros_like(points), np.zeros_like(pixel_m)
    corners, tints, owners = triangles
    for row in range(leaves.shape[0]):
        for column in range(leaves.shape[1]):
            i, triangle = leaves[row, column], leaves[row, column] - len(solids)
            if i < 0:
                continue
            i = i if triangle < 0 else owners[triangle]
            x = points[row, column, 0] - solids[i, s.CENTRE]
            y = points[row, column, 1] - solids[i, s.CENTRE + 1]
            z = points[row, column, 2] - solids[i, s.CENTRE + 2]
            ray = rays[row, column, 0], rays[row, column, 1], rays[row, column, 2]
            if triangle < 0:
                (nx, ny, nz), u, v = _face(solids, i, x, y, z)
            else:
                (nx, ny, nz), u, v = _facet(corners, triangle, (x, y, z), ray)
            facing = abs(dot((nx, ny, nz), ray))
            footprint = pixel_m[row, column] / np.sqrt(facing + 0.01)
            grain, period, texture = solids[i, s.GRAIN], solids[i, s.PERIOD], int(solids[i, s.TEXTURE])
            fine = _texel(atlas, texture, u / grain, v / grain, footprint / grain)
            coarse = 16 / period
            blotch = _texel(atlas, texture % textures.NOISES, u * coarse, v * coarse, max(footprint * coarse, 2.0))
            shade = np.exp(solids[i, s.CONTRAST] * (fine + 0.4 * blotch))
            if solids[i, s.LEAF] > 0:
                leaf = solids[i, s.LEAF]
                chance = noise(int(z / leaf + 4096), int(x / leaf + 4096), int(y / leaf + 4096))
                shade *= 0.4 + 1.2 * chance
                nx, ny, nz = 0.6 * nx, 0.6 * ny + chance - 0.5, 0.6 * nz + 0.4
            accent = _in_pattern(solids[i, s.PATTERN], u / period, v / period, blotch)
            accent |= solids[i, s.PATTERN] == s.PRINT and fine > 0.3
            for channel in range(3):
                tint = 1.0 if triangle < 0 else tints[triangle, channel]
                albedo[row, column, channel] = tint * shade * solids[i, (s.ACCENT if accent else s.COLOUR) + channel]
            normal[row, column, 0], normal[row, column, 1], normal[row, column, 2] = nx, ny, nz
            gloss[row, column] = solids[i, s.GLOSS] * (1.0 if blotch > -0.3 else 0.3)
    return normal, albedo, gloss


@kernel
def _illuminate(
    albedo: np.ndarray,
    gloss: np.ndarray,
    normal: np.ndarray,
    points: np.ndarray,
    rays: np.ndarray,
    depth: np.ndarray,
    unshadowed: np.ndarray,
    unblocked: np.ndarray,
    position: np.ndarray,
    direct: np.ndarray,
    ambient: np.ndarray,
    sky: np.ndarray,
    reach_m: float,
    haze_m: float,
) -> np.ndarray:
    radiance = np.empty_like(albedo)
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            square = towards = facing = 0.0
            for axis in range(3):
                offset = position[axis] - points[v, u, axis]
                square += offset * offset
                towards += offset * normal[v, u, axis]
                facing -= rays[v, u, axis] * normal[v, u, axis]
            lamp = max(towards, 0.0) / np.sqrt(square) * unshadowed[v, u] / (1 + square / reach_m**2)
            around = (0.7 + 0.3 * normal[v, u, 2]) * (0.2 + 0.8 * unblocked[v, u])
            mirrored_up = rays[v, u, 2] + 2 * facing * normal[v, u, 2]
            shine = gloss[v, u] * (0.05 + 0.5 * max(1 - facing, 0.0) ** 4) * (1.0 if mirrored_up > 0.12 else 0.15)
            clear = 0.0 if depth[v, u] > 1e8 else 1 / (1 + depth[v, u] / haze_m)
            for channel in range(3):
                surface = albedo[v, u, channel] * (direct[channel] * lamp + ambient[channel] * around)
                glow = sky[channel] + (sky[2] - sky[channel]) / (1 + 12 * abs(rays[v, u, 2]))
                radiance[v, u, channel] = clear * (surface + shine * sky[channel]) + (1 - clear) * glow
    return radiance
