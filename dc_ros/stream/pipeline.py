"""A job's one way through: decode, rectify, project, recall, complete, mask."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dc_ros.calibration.watcher import NOTHING, Finding, Sight, State, Watcher
from dc_ros.completion.completer import Completion, DepthCompleter
from dc_ros.completion.frame import Previous
from dc_ros.completion.picture import dense_picture
from dc_ros.fault import Cause, FaultError, blamed
from dc_ros.geometry.motion import to_camera
from dc_ros.geometry.projection import project
from dc_ros.geometry.rigid import invert, rigid, rotation_vector
from dc_ros.geometry.visibility import without_hidden
from dc_ros.kernels import kernel, share_rows
from dc_ros.rig.camera import Camera, read_camera
from dc_ros.rig.sensors import extrinsics_text
from dc_ros.scene.album import Album, Thumbnail
from dc_ros.scene.odometry import Tracking
from dc_ros.scene.recall import Recalled, recall
from dc_ros.stopwatch import Stopwatch
from dc_ros.stream.health import Served
from dc_ros.stream.job import CameraSource, Job
from dc_ros.stream.marking import Marking
from dc_ros.stream.recent_images import RecentImages, Shot
from dc_ros.stream.settings import Settings

LEAST_RETURNS = 16


class Projected(NamedTuple):
    """A rectified image, and the present sweeps in its camera's frame at its instant."""

    job: Job
    camera: Camera
    rgb: np.ndarray
    clouds: list[np.ndarray]  # of each sighting, whole
    camera_from_sweeps: list[np.ndarray]  # of each, from its LiDAR at the sweep's middle
    layers: list[np.ndarray]  # of each, as a sparse depth image

    @property
    def K(self) -> np.ndarray:
        return self.camera.rectify.K

    @property
    def points(self) -> np.ndarray:
        """The leading LiDAR's."""
        return self.clouds[0]

    @property
    def camera_from_lidar(self) -> np.ndarray:
        return rigid(np.eye(3), self.camera.shift) @ self.job.sightings[0].camera_from_lidar

    def as_mount(self, camera_from_lidar: np.ndarray) -> np.ndarray:
        """Between the frames that TF and `lidar.extrinsics` join: without a stereo baseline or the cloud's origin."""
        return rigid(np.eye(3), -self.camera.shift) @ camera_from_lidar @ rigid(np.eye(3), -self.job.sweep.origin)

    @property
    def sparse(self) -> np.ndarray:
        return _nearest(self.layers)


class Result(NamedTuple):
    projected: Projected
    completion: Completion
    depth: np.ndarray  # as published: NaN where untrusted or out of range
    coverage: float
    memory: Tracking
    settings: Settings
    marking: Marking  # its camera's
    finding: Finding = Finding(State.UNWATCHED)  # of the calibration
    previous: Previous | None = None

    @property
    def job(self) -> Job:
        return self.projected.job

    def dense(self) -> np.ndarray:
        """The dense picture, which is worked out at each call."""
        projected = self.projected
        return dense_picture(projected.rgb, projected.sparse, projected.K, self.completion, self.previous)

    def served(self, now_s: float) -> Served:
        job = self.job
        times = now_s, now_s - job.arrival_s, (job.image.stamp_ns - job.sweep.stamp_ns) / 1e9
        motion = job.motion.state, job.motion_note, job.sweep.timing
        return Served(*times, self.coverage, *motion, self.memory, self.finding.state.value, self.slip)

    @property
    def slip(self) -> str:
        """What the watcher has found wrong, what is done about it, and the values to store. Empty if nothing."""
        (state, turn, offset_s), source = self.finding, self.job.camera
        if state not in (State.SLIPPED, State.FAR_OFF):
            return ""
        done = "The image is corrected" if state is State.SLIPPED else "The image no longer guides the depth"
        mount = self.projected.as_mount(turn @ self.projected.camera_from_lidar)
        return (
            f"the calibration is off by {np.degrees(np.linalg.norm(rotation_vector(turn))):.1f} degrees and "
            f"{1000 * offset_s:.0f} ms. {done if source.settings.watcher == 'correct' else 'Nothing is corrected'}. "
            f'Run dc-ros calibrate, or set {source.name or "lidar"}.extrinsics: "{extrinsics_text(mount)}" and '
            f"{source.name or 'camera'}.time_offset: {source.settings.time_offset + offset_s:.3f}"
        )


class Pipeline:
    """Serves every camera, with one model."""

    def __init__(self, settings: Settings, precision: str = "auto", live: bool = False) -> None:
        self.settings, self._precision = settings, precision
        self.stopwatch = Stopwatch()
        self._cameras: dict[str, tuple[tuple, Camera]] = {}
        background = ThreadPoolExecutor(1, "watcher") if live else None
        self._watchers: dict[str, Watcher] = defaultdict(lambda: Watcher(background))
        self._albums: dict[str, Album] = defaultdict(Album)
        self._markings: dict[str, Marking] = defaultdict(Marking)
        self._images: dict[str, RecentImages] = defaultdict(RecentImages)

    @cached_property
    def completer(self) -> DepthCompleter:
        return DepthCompleter(self.settings.model, self.settings.device, self.settings.threads, self._precision)

    def __call__(self, job: Job) -> Result:
        mode, watcher = job.camera.settings.watcher, self._watchers[job.camera.name]
        if mode == "none":
            return self.complete(self.project(job))
        finding = watcher.finding
        applied = finding if mode == "correct" and finding.state is State.SLIPPED else NOTHING
        projected = self.project(job.retimed(applied.time_offset_s) if applied.time_offset_s else job, applied.turn)
        try:
            return self.complete(projected, blind=mode == "correct" and finding.state is State.FAR_OFF)._replace(
                finding=finding
            )
        finally:  # also when no return lands in the image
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
            placed, pose = (
                sighting.placed,
                rigid(np.eye(3), camera.shift) @ sighting.camera_from_sweep(job.image.stamp_ns),
            )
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

    def complete(self, projected: Projected, settings: Settings | None = None, blind: bool = False) -> Result:
        """`blind` keeps the image from the network."""
        settings = settings or self.settings  # one reading, as they may change meanwhile
        K, seen = projected.K, projected.camera.rectify.seen
        if (count := sum(int(np.count_nonzero(layer > 0)) for layer in projected.layers)) < LEAST_RETURNS:
            raise FaultError(
                Cause.NO_RETURNS,
                f"only {count} of the cloud's {sum(map(len, projected.clouds))} returns land in the image. "
                "Check the extrinsics, and that the LiDAR covers the camera's view",
            )
        memory, recalled = self._recall(projected)
        sparse, origin = _visible(projected, recalled)
        self.stopwatch.lap("recall")

        self.completer.max_relative_sigma = settings.depth.max_relative_sigma
        guide = np.zeros_like(projected.rgb) if blind else projected.rgb
        past, previous = recalled and recalled.past, None if blind else self._previous(projected)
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

    def _previous(self, projected: Projected) -> Previous | None:
        job, lead = projected.job, projected.job.sightings[0].placed
        if lead.world_from_lidar is None:
            return None
        world_from_camera = lead.world_from_lidar @ invert(projected.camera_from_sweeps[0])
        shot = Shot(job.image.stamp_ns, projected.rgb, projected.K, world_from_camera, lead.started_ns)
        return self._images[job.camera.name].add(shot, lead.tracked_since_ns)

    def _recall(self, projected: Projected) -> tuple[Tracking, Recalled | None]:
        job, album = projected.job, self._albums[projected.job.camera.name]
        lead = job.sightings[0].placed
        if lead.world_from_lidar is None:
            return lead.tracking, None
        world_from_camera = lead.world_from_lidar @ invert(projected.camera_from_sweeps[0])
        thumbnail = Thumbnail.of(job.image.stamp_ns, projected.rgb, projected.K, world_from_camera)
        album.add(thumbnail, lead.started_ns, lead.memory[-1].stamp_ns if lead.memory else lead.middle_ns)

        since_ns, tracking = lead.tracked_since_ns, lead.tracking
        if (
            lead.memory
            and lead.memory[-1].stamp_ns < since_ns
            and (still_ns := album.still_since_ns()) < thumbnail.stamp_ns
        ):
            since_ns = min(since_ns, still_ns - (thumbnail.stamp_ns - lead.middle_ns) - 20_000_000)
            tracking = tracking if tracking.tracked else Tracking.STANDING
        present = {
            each.placed.lidar: each.placed for each in job.sightings if each.placed.started_ns == lead.started_ns
        }
        # A LiDAR that has stopped is not remembered either: nothing would correct its returns.
        past = [
            sweep
            for sweep in lead.memory
            if sweep.lidar in present and since_ns <= sweep.stamp_ns < present[sweep.lidar].middle_ns
        ]
        if not past:
            return tracking, None
        judges = [
            (each.ranges, each.world_from_lidar)
            for each in present.values()
            if each.ranges and each.world_from_lidar is not None
        ]
        return tracking, recall(past, judges, lead.middle_ns, album, projected.K, projected.rgb.shape)


def _visible(projected: Projected, recalled: Recalled | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The returns to complete, and the LiDAR's origin if the occluded ones have yet to be removed."""
    origins = [
        (rigid(np.eye(3), projected.camera.shift) @ each.camera_from_lidar)[:3, 3] for each in projected.job.sightings
    ]
    blind = recalled.blind if recalled else None
    if len(origins) == 1 and blind is None:
        return projected.layers[0], origins[0]
    sparse = _nearest(
        [without_hidden(layer, projected.K, origin) for layer, origin in zip(projected.layers, origins, strict=True)]
    )
    if blind:
        blind.paint(sparse)
    return sparse, None


def _nearest(layers: list[np.ndarray]) -> np.ndarray:
    sparse = layers[0]
    for layer in layers[1:]:
        sparse = np.where((layer > 0) & ((sparse == 0) | (layer < sparse)), layer, sparse)
    return sparse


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
