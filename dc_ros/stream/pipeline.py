"""A job's one way through: decode, rectify, project, recall, complete, mask."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np

from dc_ros.calibration.finding import NOTHING, Finding, State
from dc_ros.calibration.slips import Sight
from dc_ros.calibration.watcher import Watcher
from dc_ros.completion.completer import DepthCompleter
from dc_ros.fault import Cause, FaultError, blamed
from dc_ros.geometry.motion import to_camera
from dc_ros.geometry.projection import project
from dc_ros.geometry.rigid import rigid
from dc_ros.kernels import kernel, share_rows
from dc_ros.rig.camera import Camera, read_camera
from dc_ros.stopwatch import Stopwatch
from dc_ros.stream.hindsight import Hindsight
from dc_ros.stream.job import CameraSource, Job
from dc_ros.stream.marking import Marking
from dc_ros.stream.projected import Projected
from dc_ros.stream.result import Result
from dc_ros.stream.settings import Settings

LEAST_RETURNS = 16


class Pipeline:
    """Serves every camera, with one model."""

    def __init__(self, settings: Settings, precision: str = "auto", live: bool = False) -> None:
        self.settings, self._precision = settings, precision
        self.stopwatch = Stopwatch()
        self._cameras: dict[str, tuple[tuple, Camera]] = {}
        background = ThreadPoolExecutor(1, "watcher") if live else None
        self._watchers: dict[str, Watcher] = defaultdict(lambda: Watcher(background))
        self._hindsights: dict[str, Hindsight] = defaultdict(Hindsight)
        self._markings: dict[str, Marking] = defaultdict(Marking)

    @cached_property
    def completer(self) -> DepthCompleter:
        return DepthCompleter(self.settings.model, self.settings.device, self.settings.threads, self._precision)

    def __call__(self, job: Job) -> Result:
        mode, watcher = job.camera.settings.watcher, self._watchers[job.camera.name]
        finding = Finding(State.UNWATCHED) if mode == "none" else watcher.finding
        applied = finding if mode == "correct" and finding.state is State.SLIPPED else NOTHING
        projected = self.project(job.retimed(applied.time_offset_s) if applied.time_offset_s else job, applied.turn)
        try:
            unguided = job.frozen or (mode == "correct" and finding.state is State.FAR_OFF)
            return self.complete(projected, unguided=unguided)._replace(finding=finding)
        finally:  # also when no return lands in the image
            if mode != "none" and not job.frozen:
                time_s, placed = projected.job.image.stamp_ns / 1e9, job.sightings[0].placed
                watcher.offer(Sight(time_s, projected.rgb, projected.K, projected.camera_from_lidar, placed, applied))

    def project(self, job: Job, turn: np.ndarray = NOTHING.turn) -> Projected:
        """`turn` is the true camera from the stated one."""
        self.stopwatch.start()
        with blamed(Cause.BAD_IMAGE):
            rgb = job.image.decode()
        self.stopwatch.lap("decode")
        camera = self._camera(job.camera, (rgb.shape[1], rgb.shape[0]), turn)
        rgb = camera.rectify(rgb, self.settings.threads)
        self.stopwatch.lap("rectify")

        projected = Projected(job, camera, rgb, [], [], [])
        for sighting in job.sightings:
            placed = sighting.placed
            pose = rigid(np.eye(3), camera.shift) @ sighting.camera_from_sweep(job.image.stamp_ns)
            points = to_camera(
                placed.sweep.points, pose, placed.motion.twist, placed.sweep.seconds_after(placed.middle_ns)
            )
            sparse = project(points, camera.rectify.K, rgb.shape)
            if camera.rectify.seen is not None:
                sparse *= camera.rectify.seen
            projected.clouds.append(points)
            projected.camera_from_sweeps.append(pose)
            projected.layers.append(sparse)
        self.stopwatch.lap("project")
        return projected

    def complete(self, projected: Projected, settings: Settings | None = None, unguided: bool = False) -> Result:
        """`unguided` keeps the image from the network."""
        settings = settings or self.settings  # one reading, as they may change meanwhile
        K, seen = projected.K, projected.camera.rectify.seen
        if (count := sum(int(np.count_nonzero(layer > 0)) for layer in projected.layers)) < LEAST_RETURNS:
            raise FaultError(
                Cause.NO_RETURNS,
                f"only {count} of the cloud's {sum(map(len, projected.clouds))} returns land in the image. "
                "Check the extrinsics, and that the LiDAR covers the camera's view",
            )
        hindsight = self._hindsights[projected.job.camera.name]
        memory, recalled = hindsight.recall(projected)
        sparse, origin = projected.visible(recalled.blind if recalled else None)
        self.stopwatch.lap("recall")

        self.completer.max_relative_sigma = settings.depth.max_relative_sigma
        guide = np.zeros_like(projected.rgb) if unguided else projected.rgb
        past, previous = recalled and recalled.past, None if unguided else hindsight.previous(projected)
        completion = self.completer.complete(guide, sparse, K, origin, past, previous)
        if recalled and recalled.blind:
            recalled.blind.fill(*completion)
        trusted = completion.trusted if seen is None else completion.trusted & seen
        depth, limits = np.empty_like(completion.depth), (settings.depth.min_range, settings.depth.max_range)
        count = sum(share_rows(_publish, settings.threads, len(depth), completion.depth, trusted, *limits, depth))
        if count < LEAST_RETURNS:
            text = f"only {count} pixels are trusted and in range. Check depth.min_range and depth.max_range"
            raise FaultError(Cause.NOTHING_TRUSTED, text)
        self.stopwatch.lap("complete")
        marking = self._markings[projected.job.camera.name]
        return Result(projected, completion, depth, count / depth.size, memory, settings, marking, previous=previous)

    def _camera(self, source: CameraSource, size: tuple[int, int], turn: np.ndarray) -> Camera:
        known, key = self._cameras.get(source.name), (source, size, turn.tobytes())
        if known is None or known[0] != key:
            camera = read_camera(
                source.calibration, size, source.topic, source.settings, source.from_kitti_files, turn[:3, :3]
            )
            known = self._cameras[source.name] = key, camera
        return known[1]


@kernel
def _publish(
    first: int, last: int, depth: np.ndarray, trusted: np.ndarray, near_m: float, far_m: float, masked: np.ndarray
) -> int:
    count = 0
    for v in range(first, last):
        row, trust, out = depth[v], trusted[v], masked[v]
        for u in range(len(row)):
            kept = trust[u] & (row[u] >= near_m) & (row[u] <= far_m)
            out[u] = row[u] if kept else np.float32(np.nan)
            count += kept
    return count
