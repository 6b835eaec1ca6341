"""A keyframe, carried into a later image of its camera. What has changed since is no longer known."""

from functools import cached_property

import cv2
import numpy as np

from dc_ros.completion.pixels import SENSOR_SIGMA, Completion
from dc_ros.geometry.projection import resized_intrinsics
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, U, kernel, share_rows
from dc_ros.vision.cues import sinking
from dc_ros.vision.keyframe import AROUND, SURE, TILT_RAD, Keyframe
from dc_ros.world.album import Shot
from dc_ros.world.floor import Plane

SAME_COLOUR = 16  # levels outside the range of the colours around a node
PASSABLE = 0.8  # the least chance of floor all along a free way
FARTHEST_HEIGHTS = F(25)  # in those of the camera
BACKWARD = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class Outlook:
    """Its images are of nodes, on the new image as it is."""

    def __init__(self, keyframe: Keyframe, shot: Shot, plane: Plane) -> None:
        """`plane` is the floor's, in the new camera's frame."""
        self.keyframe, self.plane, self._shot = keyframe, plane, shot
        self._view_from_camera = invert(keyframe.world_from_view) @ shot.world_from_camera
        height, width = shot.rgb.shape[:2]
        self.shape = tuple(sorted(keyframe.floor.shape, reverse=height > width))
        self.K = resized_intrinsics(shot.K, self.shape[1] / width, self.shape[0] / height)
        self.floor, self.changed, self.uncovered = self._carried_floor()

    def _carried_floor(self) -> tuple[np.ndarray, float, float]:
        """Its chance; and the shares of the image in which floor has changed its look, and has come into view."""
        if not self.plane.height_m:
            return np.zeros(self.shape, F), 0.0, 0.0
        keyframe, size, pose = self.keyframe, self.shape[::-1], self._view_from_camera
        along_floor = pose[:3, :3] - np.outer(pose[:3, 3], self.plane.up) / self.plane.height_m
        warp, below = keyframe.K @ along_floor @ np.linalg.inv(self.K), sinking(self.plane.up, self.K, self.shape) > 0
        floor, before = (
            cv2.warpPerspective(each, warp, size, flags=BACKWARD, borderMode=cv2.BORDER_REPLICATE)
            for each in (keyframe.floor, keyframe.colours)
        )
        covered = cv2.warpPerspective(np.full(keyframe.floor.shape, 255, np.uint8), warp, size, flags=BACKWARD) > 0
        floor *= below & covered
        sure, now = (floor > SURE).view(np.uint8), cv2.resize(self._shot.small, size, interpolation=cv2.INTER_AREA)
        # Auto-exposure is told by the median, which a new thing does not move.
        among = np.flatnonzero(sure)[::16]
        gain = np.median((now[..., 1].take(among) + 1.0) / (before[..., 1].take(among) + 1.0)) if among.size else 1
        before = cv2.convertScaleAbs(before, alpha=float(np.clip(gain, 0.7, 1.4)))
        apart = cv2.max(cv2.subtract(now, cv2.dilate(before, AROUND)), cv2.subtract(cv2.erode(before, AROUND), now))
        changed = cv2.bitwise_not(cv2.inRange(apart, (0,) * 3, (SAME_COLOUR,) * 3))
        plainly = cv2.countNonZero(cv2.erode(changed & sure, np.ones((2, 2), np.uint8)))
        return floor * (changed == 0), plainly / floor.size, float(np.mean(below & ~covered))

    @cached_property
    def sources(self) -> np.ndarray:
        """For each node, the flat index of the keyframe's node that has moved there by its rough depth; or -1."""
        keyframe, pose = self.keyframe, invert(self._view_from_camera)
        warp = np.column_stack([self.K @ pose[:3, :3] @ np.linalg.inv(keyframe.K), self.K @ pose[:3, 3]])
        return _moved(np.where(keyframe.sky > 0.5, F(1e4), keyframe.depth), warp.astype(F), *self.shape)

    def rough(self) -> tuple[np.ndarray, np.ndarray]:
        """The depth of every node, and the chance that it is sky."""
        keyframe, sources = self.keyframe, self.sources
        if (sources < 0).all():
            sources = np.arange(sources.size).reshape(sources.shape)
        elif (sources < 0).any():
            gaps = (sources < 0).view(np.uint8)
            labels = cv2.distanceTransformWithLabels(gaps, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
            sources = sources[sources >= 0][labels - 1]
        pose = invert(self._view_from_camera)
        depth = keyframe.depth * sinking(-pose[2, :3], keyframe.K, keyframe.depth.shape) + F(pose[2, 3])
        return depth.take(sources).clip(min=0.05), keyframe.sky.take(sources)

    def floor_reach(self, camera_from_level: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """How far the floor is unbroken in each direction of that level frame, from where it comes into view."""
        height_m, pose = F(self.plane.height_m or 0), self.K @ camera_from_level[:3, :3]
        ways = np.column_stack([np.cos(angles), np.sin(angles)]) @ pose[:, :2].T
        return _reach(self.floor, ways.astype(F), (-height_m * pose[:, 2]).astype(F), height_m)

    def amend(self, completion: Completion, max_relative_sigma: float, threads: int) -> None:
        """Withholds the depth that something may hide, and trusts the floor where nothing else is."""
        height, width = completion.depth.shape
        withheld_m = np.append(self.keyframe.withheld_m, F(1e9)).take(self.sources)
        floor = cv2.resize(cv2.convertScaleAbs(self.floor, alpha=255), (width, height))
        down = (-self.plane.up @ np.linalg.inv(self._shot.K)).astype(F)
        least_down = TILT_RAD / np.sqrt(max(max_relative_sigma**2 - SENSOR_SIGMA**2, 1e-12))
        share_rows(
            _amend, threads, height, completion, withheld_m, floor, down, F(self.plane.height_m or 0), F(least_down)
        )


@kernel
def _reach(floor: np.ndarray, ways: np.ndarray, foot: np.ndarray, height_m: float) -> np.ndarray:
    """`foot`, which is beneath the camera, and `ways` are in homogeneous nodes."""
    (rows, columns), reach = floor.shape, np.zeros(len(ways), F)
    for k in range(len(ways)):
        distance, entered = F(0.02), False
        while distance < FARTHEST_HEIGHTS * height_m:
            w = foot[2] + distance * ways[k, 2]
            u, v = (foot[0] + distance * ways[k, 0]) / w + F(0.5), (foot[1] + distance * ways[k, 1]) / w + F(0.5)
            inside = w > 0 and 0 <= u < columns and 0 <= v < rows
            if (inside and floor[U(v), U(u)] < PASSABLE) or (entered and not inside):
                break
            reach[k], entered, distance = distance * inside, inside, distance * F(1.01) + F(0.003)
    return reach


@kernel
def _moved(depth: np.ndarray, warp: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The nearest wins a node. As things grow in the image, each also fills the gaps beside it."""
    sources, nearest = np.full((rows, columns), -1, np.int32), np.full((rows, columns), np.inf, F)
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            z = depth[v, u]
            w = (warp[2, 0] * F(u) + warp[2, 1] * F(v) + warp[2, 2]) * z + warp[2, 3]
            x = ((warp[0, 0] * F(u) + warp[0, 1] * F(v) + warp[0, 2]) * z + warp[0, 3]) / w
            y = ((warp[1, 0] * F(u) + warp[1, 1] * F(v) + warp[1, 2]) * z + warp[1, 3]) / w
            if w > F(0.05) and -1 < x < columns and -1 < y < rows:
                half = F(0.52) * min(max(z / w, F(1)), F(4))
                for row in range(max(int(np.ceil(y - half)), 0), min(int(y + half) + 1, rows)):
                    for column in range(max(int(np.ceil(x - half)), 0), min(int(x + half) + 1, columns)):
                        if w < nearest[U(row), U(column)]:
                            nearest[U(row), U(column)], sources[U(row), U(column)] = w, v * depth.shape[1] + u
    return sources


@kernel
def _amend(
    first: int,
    last: int,
    completion: Completion,
    withheld_m: np.ndarray,
    floor: np.ndarray,
    down: np.ndarray,
    height_m: float,
    least_down: float,
) -> None:
    """`floor` is its chance at each pixel, in 255ths. `down` takes a pixel to how far its ray sinks."""
    (depth, sigma, trusted), (height, width) = completion, floor.shape
    nodes, limit_m = (np.arange(width) * withheld_m.shape[1] // width).astype(U), np.empty(width, F)
    for v in range(first, last):
        if v == first or v * len(withheld_m) // height != (v - 1) * len(withheld_m) // height:
            for u in range(width):
                limit_m[u] = withheld_m[v * len(withheld_m) // height, nodes[u]]
        own, own_sigma, trust, chance = depth[v], sigma[v], trusted[v], floor[v]
        for u in range(width):
            sinks = down[0] * F(u) + down[1] * F(v) + down[2]
            kept = trust[u] & (own[u] <= limit_m[u])
            paved, z = (not kept) & (chance[u] > 255 * SURE) & (sinks > least_down), height_m / sinks
            own_sigma[u] = z * np.sqrt(SENSOR_SIGMA**2 + (TILT_RAD / sinks) ** 2) if paved else own_sigma[u]
            own[u], trust[u] = z if paved else own[u], kept | paved
