"""A camera's results to marks, which `~/marks` and `~/scan` share."""

from typing import TYPE_CHECKING

import numpy as np

from dc_ros.geometry.motion import along
from dc_ros.geometry.projection import unproject
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.kernels import F, kernel
from dc_ros.navigation.marker import Marker, Marks, View
from dc_ros.navigation.scan import scan_of
from dc_ros.stream import thinning
from dc_ros.world.poses import LONGEST_GAP_S, Tracking

if TYPE_CHECKING:
    from dc_ros.stream.result import Result

PLAUSIBLE = F(0.1)  # as sigma's share of depth; such depth is a mark only beside a return that is one
SPARSE_FROM_M = F(4)  # nearer, the returns are dense enough, and a stop zone must not be in doubt


class Marking:
    """Does nothing until it is asked. Give it a camera's results in order."""

    def __init__(self) -> None:
        self._marker = Marker()
        self._last: tuple[Result, Marks] | None = None

    def marks(self, result: "Result") -> Marks:
        """In the frame of the camera's own centre."""
        before = self._last[0] if self._last else None
        if self._last is None or before is not result:
            if before and _rig(before) != _rig(result):
                self._marker, before = Marker(), None
            limits = result.settings.marks.min_height, result.settings.scan.max_height
            self._last = result, self._marker(_view(result, before), *limits)
        return self._last[1]

    def camera_from_level(self, result: "Result") -> np.ndarray:
        self.marks(result)
        return self._marker.floor.camera_from_level

    def scan(self, result: "Result") -> tuple[float, np.ndarray]:
        (height, width), settings = result.depth.shape, result.settings
        u, v = np.array([[0, 0, width - 1, width - 1], [0, height - 1, 0, height - 1]])
        corners = unproject(u, v, np.ones(4), result.projected.K)
        level_from_camera = invert(self.camera_from_level(result))
        return scan_of(
            self.marks(result), level_from_camera, corners, settings.scan.max_height, settings.obstacles.voxel
        )


def _rig(result: "Result") -> tuple:
    """The floor is found again when any of this changes."""
    return result.job.mount.frame, result.job.sweep.frame, result.depth.shape


def _view(result: "Result", before: "Result | None") -> View:
    projected, job, near = result.projected, result.job, result.settings.obstacles
    limits = result.settings.depth.min_range, min(near.range, result.settings.depth.max_range)
    depth = _plausible(result.depth, result.completion.depth, result.completion.sigma, *limits)
    if projected.camera.rectify.seen is not None:
        depth *= projected.camera.rectify.seen
    pixels = thinning.thinned_pixels(depth, projected.K, near.voxel, near.range)
    completed = thinning.coloured_points(pixels, depth, projected.rgb, projected.K, np.zeros(3), False)
    shift = rigid(np.eye(3), projected.camera.shift)
    return View(
        job.image.stamp_ns,
        projected.clouds,
        [each.placed.sweep.planar for each in job.sightings],
        np.ascontiguousarray(completed[:, :3]),
        result.depth.ravel()[pixels] > 0,
        np.c_[projected.K, np.zeros(3)],
        result.depth.shape,
        projected.camera_from_sweeps[0],
        None if job.camera_from_base is None else shift @ job.camera_from_base,
        _step(result, before) if before and result.settings.memory.seconds else None,
    )


@kernel
def _plausible(published: np.ndarray, depth: np.ndarray, sigma: np.ndarray, near_m: float, far_m: float) -> np.ndarray:
    kept = np.empty_like(depth)
    for v in range(len(depth)):
        for u in range(depth.shape[1]):
            z = depth[v, u]
            likely = (published[v, u] > 0) | ((sigma[v, u] < PLAUSIBLE * z) & (z > SPARSE_FROM_M))
            kept[v, u] = z if likely & (z >= F(near_m)) & (z < F(far_m)) else F(0)
    return kept


def _step(result: "Result", before: "Result") -> np.ndarray | None:
    """now_from_before, of the camera."""
    now, then = result.job.sightings[0].placed, before.job.sightings[0].placed
    seconds = (now.middle_ns - then.middle_ns) / 1e9
    if result.job.image.stamp_ns < before.job.image.stamp_ns:  # a bag has looped
        return None
    if (
        now.world_from_lidar is not None
        and then.world_from_lidar is not None
        and now.tracked_since_ns <= then.middle_ns
    ):
        step = invert(now.world_from_lidar) @ then.world_from_lidar
    elif result.memory is Tracking.STANDING:
        step = np.eye(4)
    elif now.motion.twist is not None and seconds < LONGEST_GAP_S:  # across a jump in the poses
        step = along(now.motion.twist, -seconds)
    else:
        return None
    return result.projected.camera_from_sweeps[0] @ step @ invert(before.projected.camera_from_sweeps[0])
