"""Nav2's obstacle layer: points mark cells, and rays clear them in 2D. What is unknown counts as free."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.bench.courses import RADIUS_M
from dc_ros.geometry.rigid import apply
from dc_ros.geometry.tree import TransformTree
from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_points
from dc_ros.msgs.messages import Message

RESOLUTION_M = 0.1
CORNER, SHAPE = np.array([-2.03, -3.03]), (60, 145)  # fixed in odom, around any course; rows are along y


class Source(NamedTuple):
    """An observation source. It drops the points outside its heights, and then marks or clears with the rest."""

    topic: str
    min_height_m: float
    max_height_m: float
    marks_to_m: float = 0
    clears_to_m: float = 0


class Observation(NamedTuple):
    """In odom."""

    origin: np.ndarray
    points: np.ndarray


def cells_of(points: np.ndarray) -> np.ndarray:
    """Columns and rows."""
    return np.floor((points[..., :2] - CORNER) / RESOLUTION_M).astype(np.int32)


def centres_of(cells: np.ndarray) -> np.ndarray:
    return CORNER + (cells + 0.5) * RESOLUTION_M


def marked(points: np.ndarray) -> np.ndarray:
    cells, grid = cells_of(points), np.zeros(SHAPE, bool)
    column, row = cells[((cells >= 0) & (cells < SHAPE[::-1])).all(axis=1)].T
    grid[row, column] = True
    return grid


def observed(message: Message, tree: TransformTree) -> Observation:
    """Of a cloud or a scan, all of which is taken to be from its stamp. A scan's +Inf is its greatest range."""
    if message.__msgtype__ == messages.SCAN:
        angles = message.angle_min + message.angle_increment * np.arange(len(message.ranges))
        points = (np.minimum(message.ranges, message.range_max) * [np.cos(angles), np.sin(angles), 0 * angles]).T
    else:
        points = decode_points(message).reshape(-1, 3)
    pose = tree.lookup("odom", message.header.frame_id, messages.stamp_ns(message))
    return Observation(pose[:3, 3], apply(pose, points[np.isfinite(points[:, 0])]))


class Layer:
    def __init__(self, *sources: Source) -> None:
        self.sources, self.lethal = sources, np.zeros(SHAPE, np.uint8)

    def update(self, observations: Mapping[str, Observation], place: np.ndarray) -> None:
        """Clears, then marks, and then frees the cells under the robot at `place`."""
        marks = np.zeros(SHAPE, bool)
        for source in (source for source in self.sources if source.topic in observations):
            origin, points = observations[source.topic]
            points = points[(points[:, 2] >= source.min_height_m) & (points[:, 2] <= source.max_height_m)]
            if source.clears_to_m:
                self._clear(origin[:2], points[:, :2], source.clears_to_m)
            if source.marks_to_m:
                marks |= marked(points[np.linalg.norm(points - origin, axis=1) < source.marks_to_m])
        self.lethal |= marks
        cv2.circle(self.lethal, cells_of(place).tolist(), int(RADIUS_M / RESOLUTION_M), 0, cv2.FILLED)

    def _clear(self, origin: np.ndarray, ends: np.ndarray, farthest_m: float) -> None:
        shares = farthest_m / np.linalg.norm(ends - origin, axis=1, keepdims=True).clip(min=farthest_m)
        cells = cells_of(origin + shares * (ends - origin))
        cells = np.unique(cells.copy(order="C").view(np.int64)).view(np.int32).reshape(-1, 2)  # one ray for each cell
        rays = np.stack([np.broadcast_to(cells_of(origin), cells.shape), cells], axis=1)
        cv2.polylines(self.lethal, list(rays), False, 0)
