"""A camera's frames to marks: what is not ground, and the edges of drops."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import moved
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.kernels import F, kernel
from dc_ros.navigation.columns import Columns, beside
from dc_ros.world.floor import Floor
from dc_ros.world.ground import Ground, find_ground, level_ground, one_a_patch
from dc_ros.world.memory import SURVEYED, thinned

DEPTH_ERROR = F(0.04)  # as a share of depth; completed ground that is off by this much is still no mark
DROP_ABOVE_M = 0.1  # a drop's marks float this far above the least height, so that consumers' height limits pass them
SUPPORT_M = 0.2  # depth that is not trusted is a mark only this near a return that is one
MOVING_M_S = 0.02


class View(NamedTuple):
    """A frame. All is in the camera's frame, at the image's instant."""

    stamp_ns: int
    clouds: list[np.ndarray]  # each LiDAR's whole sweep, the lead's first
    planar: list[bool]  # of each: a 2D LiDAR's, which says nothing of the ground
    completed: np.ndarray  # [n, 3]: points of the completed depth
    trusted: np.ndarray  # [n]: which of those are published
    projection: np.ndarray  # [3, 4], to pixels
    shape: tuple[int, ...]  # of the image
    camera_from_lidar: np.ndarray  # the lead's
    camera_from_base: np.ndarray | None
    now_from_before: np.ndarray | None  # the camera's motion since the last frame, where it is known


class Marks(NamedTuple):
    points: np.ndarray  # float32 [n, 3], in the camera's frame
    heights: np.ndarray  # above the ground
    measured: int  # how many come first that are returns of the present sweeps
    surveyed: np.ndarray  # [n, 3]: every return in view, ground too


class Marker:
    def __init__(self) -> None:
        self.floor = Floor()
        self._stamp_ns = 0
        # In the last frame's camera frame.
        self._columns, self._known = Columns.none(), np.empty((0, 3), F)

    def __call__(self, view: View, min_height_m: float, max_height_m: float) -> Marks:
        """Nothing above `max_height_m` is held for later frames."""
        self.floor.update(view.clouds[0], view.camera_from_lidar, view.camera_from_base)
        lidar_m, level = self.floor.height_m or 0.0, self.floor.camera_from_level[:3, :3]
        camera_from_floor = rigid(level, view.camera_from_lidar[:3, 3] - lidar_m * level[:, 2])
        floor_from_camera = invert(camera_from_floor)
        columns, known, moving = self._carried(view, floor_from_camera)

        solid = [cloud for cloud, planar in zip(view.clouds, view.planar, strict=True) if not planar] or view.clouds
        sweeps = [_moved(thinned(cloud, SURVEYED), floor_from_camera) for cloud in solid]
        projection = view.projection.astype(F)
        surveyed = np.concatenate([_in_image(cloud, projection, *view.shape[:2]) for cloud in view.clouds])
        returns, completed = _moved(surveyed, floor_from_camera), _moved(view.completed, floor_from_camera)
        if self.floor.height_m is None:  # no floor has been seen, so nothing is ground
            ground = level_ground(float(returns[:, 2].min(initial=0)) - 2 * min_height_m)
        else:
            ground = find_ground(np.concatenate(sweeps), lidar_m, min_height_m, known)

        returns, heights, _ = _above(returns, ground, F(min_height_m))
        doubt_m = DEPTH_ERROR * np.abs(completed[:, 2] - F(floor_from_camera[2, 3]))
        completed, completed_heights, raised = _above(completed, ground, F(min_height_m) + doubt_m)
        sure = view.trusted[raised] | beside(completed, returns, SUPPORT_M)
        completed, completed_heights = completed[sure], completed_heights[sure]
        drop_m, to_pixels = min_height_m + DROP_ABOVE_M, view.projection @ camera_from_floor
        brinks, edges = (
            part[_ahead(part, to_pixels, view.shape[1])] + np.array([0, 0, drop_m], F)
            for part in (ground.brinks, ground.edges)
        )
        ahead = _ahead(columns.points, to_pixels, view.shape[1])
        columns = columns.held(sweeps[0], ground.heights(sweeps[0]), lidar_m, moving, ahead)
        points = np.concatenate([returns, completed, brinks, edges, columns.points])
        every_height = [heights, completed_heights, np.full(len(brinks) + len(edges), drop_m, F), columns.heights]

        low = heights < max_height_m
        fresh = Columns.of(returns[low], heights[low]), Columns.of_drops(brinks, drop_m)
        self._columns = fresh[0].joined(fresh[1], columns).moved(camera_from_floor)
        self._known = _moved(one_a_patch(np.concatenate([known, ground.reachable])), camera_from_floor)
        self._stamp_ns = view.stamp_ns
        return Marks(_moved(points, camera_from_floor), np.concatenate(every_height), len(returns), surveyed)

    def _carried(self, view: View, floor_from_camera: np.ndarray) -> tuple[Columns, np.ndarray, bool]:
        """The last frame's columns and known ground in the floor's present frame, and whether the robot moves."""
        if (step := view.now_from_before) is None:
            return Columns.none(), np.empty((0, 3), F), False
        seconds, pose = (view.stamp_ns - self._stamp_ns) / 1e9, floor_from_camera @ step
        moving = bool(np.linalg.norm(step[:3, 3]) > MOVING_M_S * seconds)
        return self._columns.moved(pose, seconds), _moved(self._known, pose), moving


def _above(points: np.ndarray, ground: Ground, least_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those points, their heights and their indices."""
    heights = ground.heights(points)
    raised = np.flatnonzero(heights >= least_m)
    return points.take(raised, axis=0), heights[raised], raised


def _ahead(points: np.ndarray, projection: np.ndarray, width: int) -> np.ndarray:
    """Which lie between the image's left and right, however far above or below it."""
    u, _, depth = projection[:, :3] @ points.T + projection[:, 3:]
    return (u > 0) & (u < width * depth)


@kernel
def _moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    out, single = np.empty((len(points), 3), F), pose.astype(F)
    for i in range(len(points)):
        out[i, 0], out[i, 1], out[i, 2] = moved(single, points[i, 0], points[i, 1], points[i, 2])
    return out


@kernel
def _in_image(points: np.ndarray, projection: np.ndarray, height: int, width: int) -> np.ndarray:
    kept, count = np.empty((len(points), 3), F), 0
    for i in range(len(points)):
        u, v, z = moved(projection, points[i, 0], points[i, 1], points[i, 2])
        kept[count, 0], kept[count, 1], kept[count, 2] = points[i, 0], points[i, 1], points[i, 2]
        count += (
            (z > 0) & (u >= F(-0.5) * z) & (u < (width - F(0.5)) * z) & (v >= F(-0.5) * z) & (v < (height - F(0.5)) * z)
        )
    return kept[:count]
