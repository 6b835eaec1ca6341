"""A frame's views of the world for navigation. Each is worked out when it is first asked for."""

from functools import cached_property, partial

import numpy as np

from dc_ros.completion.pixels import Completion
from dc_ros.geometry.points import transformed
from dc_ros.geometry.projection import unproject
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, kernel
from dc_ros.navigation.grid import Grid, grid_of
from dc_ros.navigation.marks import Marks, completed_marks, held_marks, measured_marks
from dc_ros.navigation.scan import Free, Scan, scan_of
from dc_ros.stream import thinning
from dc_ros.stream.projected import Projected
from dc_ros.stream.settings import Settings
from dc_ros.vision.outlook import Outlook
from dc_ros.world.surfaces import Surfaces

PLAUSIBLE = F(0.1)  # as sigma's share of depth; such depth is a mark only beside a return that is one
SPARSE_FROM_M = F(4)  # nearer, the returns are dense enough, and a stop zone must not be in doubt


class Surroundings:
    def __init__(
        self,
        surfaces: Surfaces,
        projected: Projected,
        completion: Completion,
        depth: np.ndarray,
        outlook: Outlook | None,
        camera_from_scan: np.ndarray,
        settings: Settings,
    ) -> None:
        """`surfaces` are those of the frame's time, and `depth` is as published."""
        self._surfaces, self._projected, self._completion, self._depth = surfaces, projected, completion, depth
        self._settings, self._present, self.camera_from_scan = settings, projected.present, camera_from_scan
        self._outlook = outlook
        self._camera_from_level = invert(projected.world_from_camera) @ self._present[0].world_from_level

    @cached_property
    def marks(self) -> np.ndarray:
        """Rows of x, y and z in the frame of the camera's own centre, and the height above the ground."""
        return np.column_stack([transformed(self._camera_from_level, self._marks.points), self._marks.heights])

    @cached_property
    def scan(self) -> Scan:
        (height, width), settings, scan_from_camera = self._depth.shape, self._settings, invert(self.camera_from_scan)
        u, v = np.array([[0, 0, width - 1, width - 1], [0, height - 1, 0, height - 1]])
        corners = unproject(u, v, np.ones(4), self._projected.K) @ scan_from_camera[:3, :3].T
        marks, far_m = self._marks.only(self._marks.heights <= settings.scan.max_height), settings.obstacles.range
        floor = partial(self._outlook.floor_reach, self.camera_from_scan) if self._outlook else None
        return scan_of(marks, self._frees, floor, scan_from_camera @ self._camera_from_level, corners, far_m)

    @cached_property
    def grid(self) -> Grid:
        """In the odometry frame if TF has one, and else in the scan's."""
        lead, marks = self._present[0], Marks.joined([self._measured, self._held[0]])
        assert lead.survey
        frame_from_level = invert(self.camera_from_scan) @ self._camera_from_level
        if lead.motion.odom_from_lidar is not None:
            frame_from_level = lead.motion.odom_from_lidar @ lead.survey.lidar_from_level
        ground = self._places.take(np.flatnonzero(self._surfaces.is_floor()), axis=0)
        low = marks.only(marks.heights <= self._settings.scan.max_height).points
        return grid_of(low, ground, self._frees, frame_from_level, -(lead.survey.floor.height_m or 0.0))

    @cached_property
    def _marks(self) -> Marks:
        (held, faced), measured = self._held, self._measured.only(self._ahead(self._measured))
        marks = Marks.joined([measured, held.only(faced | self._ahead(held))])
        return Marks.joined([marks, self._completed(marks.points)])

    @cached_property
    def _measured(self) -> Marks:
        return measured_marks(self._present, self._settings.marks.min_height)

    @cached_property
    def _places(self) -> np.ndarray:
        return self._surfaces.places_in(self._present[0].world_from_level)

    @cached_property
    def _held(self) -> tuple[Marks, np.ndarray]:
        limits = self._settings.marks.min_height, self._settings.scan.max_height
        return held_marks(self._surfaces.elements.traits, self._places, self._present[0], *limits)

    @cached_property
    def _frees(self) -> list[Free]:
        return [Free.of(each, self._present[0]) for each in self._present if not each.sweep.planar]

    def _ahead(self, marks: Marks) -> np.ndarray:
        """Which are in the image, or above or below it and in the robot's way."""
        height, width = self._depth.shape
        u, v, depth = transformed(self._projected.K @ self._camera_from_level[:3], marks.points).T
        across, down = ((at > -0.5 * depth) & (at < (size - 0.5) * depth) for at, size in ((u, width), (v, height)))
        return across & (down | (marks.heights <= self._settings.scan.max_height))

    def _completed(self, returns: np.ndarray) -> Marks:
        projected, near, limits = self._projected, self._settings.obstacles, self._settings.depth
        depth = _plausible(self._depth, *self._completion[:2], limits.min_range, min(near.range, limits.max_range))
        if projected.camera.rectify.seen is not None:
            depth *= projected.camera.rectify.seen
        pixels = thinning.thinned_pixels(depth, projected.K, near.voxel, near.range)
        points = thinning.coloured_points(pixels, depth, projected.rgb, projected.K, np.zeros(3), False)[:, :3]
        pose, trusted = invert(self._camera_from_level), self._depth.ravel()[pixels] > 0
        return completed_marks(transformed(pose, points), trusted, pose[2, 3], near.voxel, self._present[0], returns)


@kernel
def _plausible(published: np.ndarray, depth: np.ndarray, sigma: np.ndarray, near_m: float, far_m: float) -> np.ndarray:
    kept = np.empty_like(depth)
    for v in range(len(depth)):
        for u in range(depth.shape[1]):
            z = depth[v, u]
            likely = (published[v, u] > 0) | ((sigma[v, u] < PLAUSIBLE * z) & (z > SPARSE_FROM_M))
            kept[v, u] = z if likely & (z >= F(near_m)) & (z < F(far_m)) else F(0)
    return kept
