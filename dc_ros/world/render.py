"""The world's surfaces as one camera sees them now. The present outranks the past."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.points import transformed
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, U, inline, kernel
from dc_ros.world.album import Shot
from dc_ros.world.beams import AGREES, BETWEEN, HIT, OCCLUDED, OUTSIDE, SEEN_THROUGH, verdicts_of
from dc_ros.world.faces import SIGMA, Faces, hidden
from dc_ros.world.placed import Placed
from dc_ros.world.surfaces import is_held
from dc_ros.world.world import World

NEAREST_M = F(0.05)
BLIND_WITHIN_M = F(10)  # where no beam can tell, only what the robot may soon touch is worth the risk
BETWEEN_WITHIN_M = F(4)  # the same for what lies between rings, which on a street is mostly a trail of traffic
COVER_M = F(0.015)  # how far around its place an element stands for its surface
DOUBTED_WITHIN_M, WIDEST_PX = F(8), 4
AGREEMENT_M, AGREEMENT_SHARE, FAR_SIDE = F(0.035), F(0.003), F(0.7)
SAME_COLOUR = 60  # the greatest difference, summed over red, green and blue


class Past(NamedTuple):
    """Returns of earlier sweeps. Several may share a pixel."""

    pixels: np.ndarray  # flat indices
    depth: np.ndarray  # float32 metres
    age_s: np.ndarray  # float32


class Recalled(NamedTuple):
    past: Past  # within the LiDARs' field, where the present returns can judge them
    borne_out: np.ndarray  # which of those are obstacles, and near or beside a present hit
    blind: Faces | None  # obstacles that have left the field, and that the camera still sees

    def confirm(self, depth: np.ndarray, sigma: np.ndarray, trusted: np.ndarray, focal: float) -> None:
        """Where a model doubts, what was measured stands."""
        _confirm(depth, sigma, trusted, self.past, self.borne_out, F(focal))
        if self.blind:
            self.blind.fill(depth, sigma, trusted)


def render(world: World, present: Sequence[Placed], shot: Shot, camera: int) -> Recalled:
    """`present` are the frame's own sweeps. It also gives each surface in view its colour."""
    (_, down_up, traits), (height, width) = world.surfaces.elements, shot.rgb.shape[:2]
    places = world.surfaces.places_in(shot.world_from_camera)
    indices, pixels, points = _in_view(places, shot.K.astype(F), height, width)
    spans = down_up.take(indices, axis=0)
    each = [
        verdicts_of(survey.beams, transformed(invert(pose) @ shot.world_from_camera, points), spans)
        for survey, pose in ((placed.survey, placed.world_from_level) for placed in present)
        if survey
    ]
    verdicts, colours = reduce(np.minimum, each), _colours(points, shot.small, shot.small_K.astype(F))
    colours |= np.uint32(min(sum(cv2.mean(shot.small)) / 3 + 1, 255)) << 24
    now_s = np.array([world.time_s(placed) for placed in present], F)
    earlier, blind, unchanged, age_s, solid = _compare(traits, indices, verdicts, colours, camera, now_s)

    depth = np.ascontiguousarray(points[:, 2])
    covering = solid & (depth < BETWEEN_WITHIN_M)
    visible = ~hidden(pixels, depth, covering, Faces.blank(shot.K, shot.rgb.shape), COVER_M * shot.K[0, 0])
    blind &= visible & (depth < np.where(verdicts == BETWEEN, BETWEEN_WITHIN_M, BLIND_WITHIN_M))
    faces, seen = Faces.of(pixels[blind], depth[blind], unchanged[blind], shot.K, shot.rgb.shape), unchanged & visible
    _colour(traits, indices, colours, seen, camera)
    used = np.flatnonzero(seen & earlier)
    return Recalled(Past(pixels[used], depth[used], age_s[used]), (covering | solid & (verdicts <= HIT))[used], faces)


@kernel
def _confirm(
    depth: np.ndarray, sigma: np.ndarray, trusted: np.ndarray, past: Past, borne_out: np.ndarray, focal: float
) -> None:
    """An earlier return stands in its own pixel, as a present one does.

    The estimate is trusted around it where the two agree, but not on the far side of an edge.
    """
    (height, width), doubted = depth.shape, ~trusted
    for i in range(len(past.pixels)):
        z, y = past.depth[i], past.pixels[i] // width
        x, nearest = past.pixels[i] - y * width, z
        if borne_out[i] and doubted[y, x] and z < F(1.02) * depth[y, x]:
            depth[y, x], sigma[y, x], trusted[y, x] = z, SIGMA * z, True
        if z > DOUBTED_WITHIN_M or not doubted[y, x]:
            continue
        for v in range(max(y - WIDEST_PX, 0), min(y + WIDEST_PX + 1, height), 2):
            for u in range(max(x - WIDEST_PX, 0), min(x + WIDEST_PX + 1, width), 2):
                nearest = min(nearest, depth[v, u])
        reach = min(int(1.4 * COVER_M * focal / z), WIDEST_PX)
        for v in range(max(y - reach, 0), min(y + reach + 1, height) if nearest > FAR_SIDE * z else 0):
            for u in range(max(x - reach, 0), min(x + reach + 1, width)):
                if not trusted[v, u] and abs(depth[v, u] - z) < AGREEMENT_M + AGREEMENT_SHARE * z:
                    trusted[v, u], sigma[v, u] = True, min(sigma[v, u], SIGMA * z)


@kernel
def _in_view(points: np.ndarray, K: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices of the points that land in the image, their pixels, and those points."""
    indices, pixels, seen = np.empty(len(points), np.int64), np.empty(len(points), np.int64), np.empty_like(points)
    count = 0
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if z > NEAREST_M:
            u, v = (K[0, 0] * x + K[0, 1] * y) / z + K[0, 2] + F(0.5), K[1, 1] * y / z + K[1, 2] + F(0.5)
            if 0 <= u < width and 0 <= v < height:
                indices[count], pixels[count] = i, int(v) * width + int(u)
                seen[count, 0], seen[count, 1], seen[count, 2] = x, y, z
                count += 1
    return indices[:count], pixels[:count], seen[:count]


@kernel
def _colours(points: np.ndarray, rgb: np.ndarray, K: np.ndarray) -> np.ndarray:
    colours = np.empty(len(points), np.uint32)
    for i in range(len(points)):
        x, y = points[i, 0] / points[i, 2], points[i, 1] / points[i, 2]
        u = U(min(max(K[0, 0] * x + K[0, 1] * y + K[0, 2] + F(0.5), F(0)), F(rgb.shape[1] - 1)))
        v = U(min(max(K[1, 1] * y + K[1, 2] + F(0.5), F(0)), F(rgb.shape[0] - 1)))
        colours[i] = U(rgb[v, u, 0]) | U(rgb[v, u, 1]) << 8 | U(rgb[v, u, 2]) << 16
    return colours


@kernel
def _colour(traits: np.ndarray, indices: np.ndarray, colours: np.ndarray, seen: np.ndarray, camera: int) -> None:
    """Cameras differ in their colours, so each surface is the first's that sees it."""
    for i in range(len(indices)):
        own = traits[indices[i]]
        if seen[i] and (own.colour == 0 or own.camera == camera):
            own.colour, own.camera = colours[i], camera


@inline
def _change(before: int, now: int) -> float:
    """Of a colour: as they are, or allowing for auto-exposure."""
    plain, scaled, gain = F(0), F(0), F(now >> 24) / F(before >> 24)
    for shift in (0, 8, 16):
        first, second = F(before >> shift & 255), F(now >> shift & 255)
        plain, scaled = plain + abs(first - second), scaled + abs(gain * first - second)
    return min(plain, scaled)


@kernel
def _compare(
    traits: np.ndarray, indices: np.ndarray, verdicts: np.ndarray, colours: np.ndarray, camera: int, now_s: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Which surfaces are earlier returns among the present ones, which are obstacles that no beam now hits, which the
    camera still sees, and their ages.

    Ground outside the field is never used: the robot's own body, or anything put down, may cover it.
    """
    count = len(indices)
    earlier, blind, unchanged = np.zeros(count, np.bool_), np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    age_s, solid = np.empty(count, F), np.zeros(count, np.bool_)
    for i in range(count):
        own, said = traits[indices[i]], verdicts[i]
        if said in (SEEN_THROUGH, OCCLUDED) or own.brink or own.sighted:
            unchanged[i] = own.brink or own.sighted  # its colour tells only that a camera has faced it
            continue
        present, solid[i] = False, own.height > 0
        for each_s in now_s:
            present |= own.seen_s == each_s
        # Leaves and edges change colour at every step, and yet are there.
        supported, unknown = said <= AGREES and own.height > 0, own.colour == 0 or own.camera != camera
        unchanged[i] = present or unknown or _change(own.colour, colours[i]) <= SAME_COLOUR * (1 + supported)
        if is_held(traits, indices[i]) and not present:
            unhit = said in (OUTSIDE, BETWEEN)
            blind[i], earlier[i], age_s[i] = (
                unhit and own.height > 0,
                not (unhit or own.passed),
                max(now_s[0] - own.seen_s, F(0)),
            )
    return earlier, blind, unchanged, age_s, solid
