"""The memory as one camera sees it now. The present outranks the past."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import moved
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, U, inline, kernel
from dc_ros.world.album import Album, Thumbnail
from dc_ros.world.beams import AGREES, OCCLUDED, OUTSIDE, SEEN_THROUGH, Ranges, verdicts_of
from dc_ros.world.faces import Faces
from dc_ros.world.memory import Remembered

NEAREST_M = F(0.05)
BLIND_WITHIN_M = F(10)  # outside the LiDAR's field, only what the robot may soon touch is worth the risk
SAME_COLOUR = 60  # the greatest difference, summed over red, green and blue


class Past(NamedTuple):
    """Returns of earlier sweeps. Several may share a pixel."""

    pixels: np.ndarray  # flat indices
    depth: np.ndarray  # float32 metres
    age_s: np.ndarray  # float32


class Recalled(NamedTuple):
    past: Past  # within the LiDARs' field, where the present returns can judge them
    blind: Faces | None  # obstacles that have left the field, and that the camera still sees


class _Witness(NamedTuple):
    """A thumbnail, as kernels take it."""

    rgb: np.ndarray
    projection: np.ndarray  # float32 [3, 4], from the frame of the camera as it is now
    gain: float


def recall(
    memory: Sequence[Remembered],
    present: Sequence[tuple[Ranges, np.ndarray]],
    known_ns: int,
    album: Album,
    K: np.ndarray,
    shape: tuple[int, ...],
) -> Recalled:
    """The album's newest image is the one to serve. `present` has each newest sweep's ranges and world_from_lidar.

    What sweeps from `known_ns` on have seen through is not yet forgotten.
    """
    now = album.newest
    camera_from_world, intrinsics = invert(now.world_from_camera), K.astype(F)
    judges = [(ranges, (invert(pose) @ now.world_from_camera).astype(F)) for ranges, pose in present]
    current = _witness(now, now)

    def recall_one(sweep: Remembered) -> tuple[np.ndarray, ...]:
        pose = (camera_from_world @ sweep.world_from_lidar).astype(F)
        indices, pixels, points = _in_view(sweep.points, sweep.forgotten_ns, known_ns, pose, intrinsics, *shape[:2])
        verdicts = _judged(points, judges)
        then = _witness(album.nearest(sweep.stamp_ns), now)
        kept, unchanged = _confirmed(points, verdicts, sweep.facing[indices], then, current)
        age_s = np.full(len(kept), (now.stamp_ns - sweep.stamp_ns) / 1e9, F)
        return pixels[kept], points[kept, 2], age_s, verdicts[kept] == OUTSIDE, unchanged

    found = [recall_one(sweep) for sweep in memory]
    pixels, depth, age_s, outside, unchanged = (np.concatenate(parts) for parts in zip(*found, strict=True))
    faces = Faces.of(pixels[outside], depth[outside], unchanged[outside], K, shape)
    used = ~outside & unchanged
    if faces:
        used &= ~faces.hide(pixels, depth)
    return Recalled(Past(pixels[used], depth[used], age_s[used]), faces)


def _witness(thumbnail: Thumbnail, now: Thumbnail) -> _Witness:
    projection = thumbnail.K @ (invert(thumbnail.world_from_camera) @ now.world_from_camera)[:3]
    return _Witness(thumbnail.rgb, projection.astype(F), F(now.level / thumbnail.level))


@kernel
def _in_view(
    points: np.ndarray,
    forgotten_ns: np.ndarray,
    known_ns: int,
    pose: np.ndarray,
    K: np.ndarray,
    height: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices of the points that land in the image, their pixels, and their places in the camera's frame."""
    indices, pixels, seen = np.empty(len(points), U), np.empty(len(points), np.int64), np.empty_like(points)
    count = 0
    for i in range(len(points)):
        x, y, z = moved(pose, points[i, 0], points[i, 1], points[i, 2])
        if z > NEAREST_M:
            u, v = (K[0, 0] * x + K[0, 1] * y) / z + K[0, 2] + F(0.5), K[1, 1] * y / z + K[1, 2] + F(0.5)
            if 0 <= u < width and 0 <= v < height and forgotten_ns[i] >= known_ns:
                indices[count], pixels[count] = i, int(v) * width + int(u)
                seen[count, 0], seen[count, 1], seen[count, 2] = x, y, z
                count += 1
    return indices[:count], pixels[:count], seen[:count]


def _judged(points: np.ndarray, judges: list[tuple[Ranges, np.ndarray]]) -> np.ndarray:
    each = [verdicts_of(ranges, lidar_from_camera, points) for ranges, lidar_from_camera in judges]
    return reduce(np.minimum, each, np.full(len(points), OUTSIDE, np.uint8))


@inline
def _pixel(projection: np.ndarray, shape: tuple[int, ...], x: float, y: float, z: float) -> tuple[int, int]:
    """Row and column, or -1."""
    a, b, c = moved(projection, x, y, z)
    u, v = a / c + F(0.5), b / c + F(0.5)
    inside = c > 0 and 0 <= u < shape[1] and 0 <= v < shape[0]
    return (int(v), int(u)) if inside else (-1, -1)


@kernel
def _confirmed(
    points: np.ndarray, verdicts: np.ndarray, facing: np.ndarray, then: _Witness, now: _Witness
) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the points that the present sweeps allow, and whether the camera still sees each in its colour.

    Ground outside the field is never used: the robot's own body, or anything put down, may cover it.
    """
    (then_rgb, then_projection, gain), (now_rgb, now_projection, _) = then, now
    kept, unchanged, count = np.empty(len(points), np.int64), np.empty(len(points), np.bool_), 0
    for i in range(len(points)):
        x, y, z, said = points[i, 0], points[i, 1], points[i, 2], verdicts[i]
        if said in (SEEN_THROUGH, OCCLUDED) or (said == OUTSIDE and not (facing[i] and z < BLIND_WITHIN_M)):
            continue
        kept[count], unchanged[count] = i, said == AGREES
        if said != AGREES or not facing[i]:  # leaves and edges change colour at every step, and yet are there
            v0, u0 = _pixel(then_projection, then_rgb.shape, x, y, z)
            v1, u1 = _pixel(now_projection, now_rgb.shape, x, y, z)
            if min(v0, v1) >= 0:
                plain = scaled = F(0)
                for channel in range(3):
                    before, after = F(then_rgb[v0, u0, channel]), F(now_rgb[v1, u1, channel])
                    plain, scaled = plain + abs(before - after), scaled + abs(gain * before - after)
                unchanged[count] = min(plain, scaled) <= SAME_COLOUR
        count += 1
    return kept[:count], unchanged[:count]
