"""The memory as one camera sees it now. The present outranks the past."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, U, inline, kernel
from dc_ros.scene.album import Album, Thumbnail
from dc_ros.scene.faces import Faces
from dc_ros.scene.memory import Remembered, moved
from dc_ros.scene.ranges import AGREES, OCCLUDED, OUTSIDE, SEEN_THROUGH, Ranges, verdict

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
    in_view = [
        _in_view(
            sweep.points,
            sweep.forgotten_ns,
            known_ns,
            (camera_from_world @ sweep.world_from_lidar).astype(F),
            intrinsics,
            *shape[:2],
        )
        for sweep in memory
    ]
    found = []
    judges = [(ranges, (invert(pose) @ now.world_from_camera).astype(F)) for ranges, pose in present]
    current = _witness(now, now)
    for sweep, (indices, pixels, points) in zip(memory, in_view, strict=True):
        verdicts = np.full(len(points), OUTSIDE, np.uint8)
        for ranges, lidar_from_camera in judges:
            _judge(points, lidar_from_camera, ranges, verdicts)
        then = _witness(album.nearest(sweep.stamp_ns), now)
        kept, unchanged = _confirmed(points, verdicts, sweep.facing[indices], then, current)
        age_s = np.full(len(kept), (now.stamp_ns - sweep.stamp_ns) / 1e9, F)
        found.append((pixels[kept], points[kept, 2], age_s, verdicts[kept] == OUTSIDE, unchanged))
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


@kernel
def _judge(points: np.ndarray, lidar_from_camera: np.ndarray, ranges: Ranges, verdicts: np.ndarray) -> None:
    """Of several LiDARs' verdicts, one that saw through a place wins, and then the one that saw most of it."""
    for i in range(len(points)):
        x, y, z = moved(lidar_from_camera, points[i, 0], points[i, 1], points[i, 2])
        said = verdict(ranges, x, y, z)
        if verdicts[i] != SEEN_THROUGH:
            verdicts[i] = said if said == SEEN_THROUGH else min(said, verdicts[i])


@inline
def _pixel(witness: _Witness, x: float, y: float, z: float) -> tuple[int, int]:
    """Row and column, or -1."""
    a, b, c = moved(witness.projection, x, y, z)
    u, v = a / c + F(0.5), b / c + F(0.5)
    inside = c > 0 and 0 <= u < witness.rgb.shape[1] and 0 <= v < witness.rgb.shape[0]
    return (int(v), int(u)) if inside else (-1, -1)


@kernel
def _confirmed(
    points: np.ndarray, verdicts: np.ndarray, facing: np.ndarray, then: _Witness, now: _Witness
) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the points that the present sweeps allow, and whether the camera still sees each in its colour.

    Ground outside the field is never used: the robot's own body, or anything put down, may cover it.
    """
    kept, unchanged, count = np.empty(len(points), np.int64), np.empty(len(points), np.bool_), 0
    for i in range(len(points)):
        x, y, z, said = points[i, 0], points[i, 1], points[i, 2], verdicts[i]
        if said in (SEEN_THROUGH, OCCLUDED) or (said == OUTSIDE and not (facing[i] and z < BLIND_WITHIN_M)):
            continue
        kept[count], unchanged[count] = i, said == AGREES
        if said != AGREES or not facing[i]:  # leaves and edges change colour at every step, and yet are there
            (v0, u0), (v1, u1) = _pixel(then, x, y, z), _pixel(now, x, y, z)
            if min(v0, v1) >= 0:
                plain = scaled = F(0)
                for channel in range(3):
                    before, after = F(then.rgb[v0, u0, channel]), F(now.rgb[v1, u1, channel])
                    plain, scaled = plain + abs(before - after), scaled + abs(then.gain * before - after)
                unchanged[count] = min(plain, scaled) <= SAME_COLOUR
        count += 1
    return kept[:count], unchanged[:count]
