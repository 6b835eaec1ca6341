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
SIGMA_PER_ERROR = F(1.4)  # the head's errors have long tails, as Laplace's distribution does
MOVED_M = 0.02
UNSEEN, SLIVER_M = F(-1e-3), F(0.2)
PASSABLE = F(0.8)  # the least chance of floor all along a free way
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
        self._colours = cv2.resize(shot.small, self.shape[::-1], interpolation=cv2.INTER_AREA)
        self.floor, self._open = np.zeros((2, *self.shape), F)  # the chances of floor, and of no thing; or UNSEEN
        self.changed = self.uncovered = 0.0  # the shares of the image where floor has changed, and has come into view
        if plane.height_m:
            self._carry_floor(plane.height_m)

    def _carry_floor(self, height_m: float) -> None:
        keyframe, size, pose = self.keyframe, self.shape[::-1], self._view_from_camera
        along_floor = pose[:3, :3] - np.outer(pose[:3, 3], self.plane.up) / height_m
        warp, below = keyframe.K @ along_floor @ np.linalg.inv(self.K), sinking(self.plane.up, self.K, self.shape) > 0
        floor, thing, before = (
            cv2.warpPerspective(each, warp, size, flags=BACKWARD, borderMode=cv2.BORDER_REPLICATE)
            for each in (keyframe.floor, keyframe.thing, keyframe.colours)
        )
        covered = cv2.warpPerspective(np.full(keyframe.floor.shape, 255, np.uint8), warp, size, flags=BACKWARD) > 0
        sure = ((floor > SURE) & below & covered).view(np.uint8)
        changed = _changed(before, self._colours, sure)
        self.floor = np.where(covered, floor * (below & (changed == 0)), UNSEEN)
        # A single node that has changed is an edge or a glint.
        changed = cv2.morphologyEx(changed, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
        self._open = np.where(covered, (1 - thing) * (changed == 0), UNSEEN)
        # While the camera moves, things are carried wrongly, and seem to change.
        telling = sure if np.linalg.norm(pose[:3, 3]) > MOVED_M else (below & covered).view(np.uint8)
        self.changed, self.uncovered = cv2.countNonZero(changed & telling) / sure.size, float(np.mean(below & ~covered))

    def overlook(self, box_from_camera: np.ndarray, box: np.ndarray) -> None:
        """The robot's own box hides the floor, which is then not published there. But it does not bar the way."""
        origin, axes = box_from_camera[:3, 3], box_from_camera[:3, :3]
        rays = np.dstack([sinking(-axis, self.K, self.shape) for axis in axes]) + F(1e-9)
        low, high = ((corner - origin).astype(F) / rays for corner in box)
        enter, leave = np.minimum(low, high).max(axis=2), np.maximum(low, high).min(axis=2)
        hidden = cv2.dilate(((enter > 0) & (enter < leave)).view(np.uint8), AROUND) > 0
        self.floor[hidden] = self._open[hidden] = PASSABLE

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
        return self._depth.take(sources).clip(min=0.05), keyframe.sky.take(sources)

    @cached_property
    def _depth(self) -> np.ndarray:
        """Of the keyframe's nodes, from where the camera is now."""
        keyframe, pose = self.keyframe, invert(self._view_from_camera)
        return keyframe.depth * sinking(-pose[2, :3], keyframe.K, keyframe.depth.shape) + F(pose[2, 3])

    def _things(self, max_relative_sigma: float) -> np.ndarray:
        """[node, depth and sigma] of the things that are well placed and look as they did; 0 elsewhere."""
        keyframe, sources = self.keyframe, self.sources
        depth, sigma = self._depth.take(sources), (SIGMA_PER_ERROR * keyframe.error * keyframe.depth).take(sources)
        placed = (
            (sources >= 0)
            & (keyframe.measured & (keyframe.thing > SURE)).take(sources)
            & (sigma < max_relative_sigma * depth)
        )
        if placed.any():
            before = keyframe.colours.reshape(-1, 3).take(sources, axis=0)
            placed &= _changed(before, self._colours, placed) == 0
        return np.dstack([depth, sigma]) * cv2.erode(placed.view(np.uint8), AROUND)[..., None]

    def floor_reach(self, camera_from_level: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far the floor is unbroken in each direction of that level frame, and how far nothing stands on it."""
        height_m, pose = F(self.plane.height_m or 0), self.K @ camera_from_level[:3, :3]
        ways = (np.column_stack([np.cos(angles), np.sin(angles)]) @ pose[:, :2].T).astype(F)
        foot = (-height_m * pose[:, 2]).astype(F)
        return _reach(self.floor, ways, foot, height_m), _reach(self._open, ways, foot, height_m)

    def amend(self, completion: Completion, max_relative_sigma: float, threads: int) -> None:
        """Withholds the depth that something may hide, and fills in the floor and the things that are placed."""
        height, width = completion.depth.shape
        withheld_m = np.append(self.keyframe.withheld_m, F(1e9)).take(self.sources)
        nodes = np.dstack([withheld_m, self._things(max_relative_sigma)])
        floor = cv2.resize(cv2.convertScaleAbs(self.floor.clip(min=0), alpha=255), (width, height))
        down = (-self.plane.up @ np.linalg.inv(self._shot.K)).astype(F)
        least_down = TILT_RAD / np.sqrt(max(max_relative_sigma**2 - SENSOR_SIGMA**2, 1e-12))
        share_rows(_amend, threads, height, completion, nodes, floor, down, F(self.plane.height_m or 0), F(least_down))


def _changed(before: np.ndarray, now: np.ndarray, telling: np.ndarray) -> np.ndarray:
    """255 where the colour is another. Auto-exposure is told by the median of the `telling` nodes."""
    among = np.flatnonzero(telling)[::16]
    gain = np.median((now[..., 1].take(among) + 1.0) / (before[..., 1].take(among) + 1.0)) if among.size else 1
    before = cv2.convertScaleAbs(before, alpha=float(np.clip(gain, 0.7, 1.4)))
    apart = cv2.max(cv2.subtract(now, cv2.dilate(before, AROUND)), cv2.subtract(cv2.erode(before, AROUND), now))
    return cv2.bitwise_not(cv2.inRange(apart, (0,) * 3, (SAME_COLOUR,) * 3))


@kernel
def _reach(floor: np.ndarray, ways: np.ndarray, foot: np.ndarray, height_m: float) -> np.ndarray:
    """`foot`, which is beneath the camera, and `ways` are in homogeneous nodes."""
    (rows, columns), reach = floor.shape, np.zeros(len(ways), F)
    for k in range(len(ways)):
        distance, entered, edge_m = F(0.02), False, F(0)
        while distance < FARTHEST_HEIGHTS * height_m:
            w = foot[2] + distance * ways[k, 2]
            u, v = (foot[0] + distance * ways[k, 0]) / w + F(0.5), (foot[1] + distance * ways[k, 1]) / w + F(0.5)
            inside = w > 0 and -2 <= u < columns + 2 and 0 <= v < rows  # a scan's ends lie just outside
            u = min(max(u, F(0)), F(columns - 1))
            edge_m = edge_m if inside else distance
            # A turn leaves a sliver along the image's lower edge that the keyframe did not show.
            inside = inside and not (floor[U(v), U(u)] == UNSEEN and distance < edge_m + SLIVER_M)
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
    nodes: np.ndarray,
    floor: np.ndarray,
    down: np.ndarray,
    height_m: float,
    least_down: float,
) -> None:
    """Each node has the depth to withhold beyond, and a thing's depth and sigma.

    `floor` is its chance at each pixel, in 255ths. `down` takes a pixel to how far its ray sinks.
    """
    (depth, sigma, trusted), (height, width) = completion, floor.shape
    columns, spread = (np.arange(width) * nodes.shape[1] // width).astype(U), np.empty((3, width), F)
    limit_m, thing_m, thing_sigma = spread[0], spread[1], spread[2]
    for v in range(first, last):
        row = v * len(nodes) // height
        if v == first or row != (v - 1) * len(nodes) // height:
            for u in range(width):
                for part in range(3):
                    spread[part, u] = nodes[row, columns[u], part]
        own, own_sigma, trust, chance = depth[v], sigma[v], trusted[v], floor[v]
        for u in range(width):
            sinks = down[0] * F(u) + down[1] * F(v) + down[2]
            paved = (chance[u] > 255 * SURE) & (sinks > least_down)
            z = height_m / sinks if paved else thing_m[u]
            z_sigma = z * np.sqrt(SENSOR_SIGMA**2 + (TILT_RAD / sinks) ** 2) if paved else thing_sigma[u]
            kept = trust[u] & (own[u] <= limit_m[u])
            filled = (not kept) & (z > 0) & (z <= limit_m[u])
            own[u], own_sigma[u], trust[u] = z if filled else own[u], z_sigma if filled else own_sigma[u], kept | filled
