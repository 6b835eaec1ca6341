"""A job's one way through: decode, rectify, project, complete, mask."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from dc_ros.completion.completer import Completion, DepthCompleter
from dc_ros.fault import FaultError
from dc_ros.geometry import motion
from dc_ros.geometry.projection import project
from dc_ros.geometry.rigid import rigid
from dc_ros.kernels import kernel
from dc_ros.msgs.images import Gain, decode_image
from dc_ros.msgs.messages import stamp_ns
from dc_ros.rig.camera import Camera, read_camera
from dc_ros.rig.mounting import is_world_fixed
from dc_ros.stopwatch import Stopwatch
from dc_ros.stream.intake import Job
from dc_ros.stream.settings import Settings

LEAST_RETURNS = 16


class Projected(NamedTuple):
    job: Job
    camera: Camera
    rgb: np.ndarray
    points: np.ndarray  # the whole cloud in the camera's frame
    sparse: np.ndarray
    camera_from_lidar: np.ndarray

    @property
    def K(self) -> np.ndarray:
        return self.camera.rectify.K


class Result(NamedTuple):
    view: Projected
    completion: Completion
    depth: np.ndarray  # as published: NaN where untrusted or out of range
    coverage: float
    settings: Settings


class Pipeline:
    def __init__(self, settings: Settings, image_topic: str, precision: str = "auto") -> None:
        self.settings, self._image_topic = settings, image_topic
        self.completer = DepthCompleter(settings.model, settings.device, settings.threads, precision)
        self.stopwatch = Stopwatch()
        self._gain = Gain()
        self._camera: tuple[object, Camera] | None = None

    def __call__(self, job: Job) -> Result:
        return self.complete(self.project(job))

    def project(self, job: Job, settings: Settings | None = None) -> Projected:
        self.stopwatch.start()
        with _blamed("bad_image"):
            rgb = decode_image(job.image, self._gain)
        self.stopwatch.lap("decode")

        size = rgb.shape[1], rgb.shape[0]
        if self._camera is None or self._camera[0] != (job.calibration, size):
            camera = read_camera(
                job.calibration, size, self._image_topic, settings or self.settings, job.from_kitti_files
            )
            self._camera = (job.calibration, size), camera
        camera = self._camera[1]
        rgb = camera.rectify(rgb)
        self.stopwatch.lap("rectify")

        sweep = job.sweep
        after_image_s = (sweep.stamp_ns - stamp_ns(job.image)) / 1e9 + (0 if sweep.times_s is None else sweep.times_s)
        camera_from_lidar = (
            rigid(np.eye(3), camera.shift) @ job.mount.camera_from_lidar @ rigid(np.eye(3), sweep.origin)
        )
        points = motion.to_camera(sweep.points, camera_from_lidar, job.motion.twist, after_image_s)
        if is_world_fixed(sweep, self.settings.motion_frame):
            camera_from_lidar[:3, 3] = 0  # the LiDAR's place is unknown, so no return is taken to be occluded
        sparse = project(points, camera.rectify.K, rgb.shape)
        if camera.rectify.seen is not None:
            sparse *= camera.rectify.seen
        self.stopwatch.lap("project")
        return Projected(job, camera, rgb, points, sparse, camera_from_lidar)

    def complete(self, view: Projected, settings: Settings | None = None) -> Result:
        settings = settings or self.settings  # one reading, as they may change meanwhile
        if (count := int(np.count_nonzero(view.sparse > 0))) < LEAST_RETURNS:
            valid = len(view.points)
            cure = "Check the extrinsics, and that the LiDAR covers the camera's view" if valid else "Check the LiDAR"
            raise FaultError("no_returns", f"only {count} of the cloud's {valid} returns land in the image. {cure}")
        self.completer.max_relative_sigma = settings.depth_max_sigma
        completion = self.completer.complete(view.rgb, view.sparse, view.K, view.camera_from_lidar[:3, 3])
        trusted = (
            completion.trusted if view.camera.rectify.seen is None else completion.trusted & view.camera.rectify.seen
        )
        depth, count = _published(
            completion.depth, trusted, float(settings.depth_min_range), float(settings.depth_max_range)
        )
        if count < LEAST_RETURNS:
            text = f"only {count} pixels are trusted and in range. Check depth.min_range and depth.max_range"
            raise FaultError("nothing_trusted", text)
        self.stopwatch.lap("complete")
        return Result(view, completion, depth, count / depth.size, settings)


@kernel
def _published(depth: np.ndarray, trusted: np.ndarray, near_m: float, far_m: float) -> tuple[np.ndarray, int]:
    masked, count = np.empty_like(depth), 0
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            kept = trusted[v, u] & (depth[v, u] >= near_m) & (depth[v, u] <= far_m)
            masked[v, u] = depth[v, u] if kept else np.float32(np.nan)
            count += kept
    return masked, count


@contextmanager
def _blamed(cause: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FaultError(cause, str(error)) from error
