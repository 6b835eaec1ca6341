"""A sweep's way into the world, and a job's one way through: decode, rectify, project, render, complete, mask."""

import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dc_ros.calibration.finding import NOTHING, Finding, State
from dc_ros.calibration.floors import FloorWatch, complaint
from dc_ros.calibration.slips import Sight
from dc_ros.calibration.watcher import Watcher
from dc_ros.completion.completer import DepthCompleter
from dc_ros.completion.frame import Previous
from dc_ros.completion.upright import complete_upright
from dc_ros.fault import Cause, FaultError, blamed
from dc_ros.geometry.points import transformed, within
from dc_ros.geometry.projection import project, unproject
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.kernels import kernel, share_rows
from dc_ros.rig.camera import Camera, read_camera
from dc_ros.stopwatch import Stopwatch
from dc_ros.stream.dense import Picture
from dc_ros.stream.eyesight import Eye, Eyesight, Glance
from dc_ros.stream.job import CameraSource, Job
from dc_ros.stream.projected import Projected
from dc_ros.stream.result import Result
from dc_ros.stream.settings import Settings
from dc_ros.stream.surroundings import Surroundings
from dc_ros.world.album import SOONEST_NS, Album, Shot, shows_standing
from dc_ros.world.floor import level_frame
from dc_ros.world.ground import Limits
from dc_ros.world.placed import Placed, Shape
from dc_ros.world.poses import Tracking
from dc_ros.world.render import Recalled, render
from dc_ros.world.surfaces import Surfaces
from dc_ros.world.world import GRAIN, World

LEAST_RETURNS = 16
CHECK = "A transform may be inverted, or tens of degrees off: dc-ros check on a short recording tells which"


class _Memories(NamedTuple):
    """The world as it is now, and what of it a frame may use."""

    surfaces: Surfaces
    tracking: Tracking
    recalled: Recalled | None = None
    previous: Previous | None = None
    glance: Glance | None = None


class Pipeline:
    """Serves every camera, with one model."""

    def __init__(self, settings: Settings, precision: str = "auto", live: bool = False) -> None:
        self.settings, self._precision = settings, precision
        self.stopwatch = Stopwatch()
        self._cameras: dict[str, tuple[tuple, Camera]] = {}
        background = ThreadPoolExecutor(1, "watcher") if live else None
        self._watchers: dict[str, Watcher] = defaultdict(lambda: Watcher(background))
        self.world = World(settings.memory.seconds)
        self._albums: dict[str, Album] = defaultdict(Album)
        self.eyesight = Eyesight(settings.encoder, live)
        self._eyes: dict[str, Eye] = defaultdict(lambda: Eye(self.eyesight))
        self._floor_watches: dict[str, FloorWatch] = defaultdict(lambda: FloorWatch(self.eyesight.executor))
        self._scan_frames: dict[str, np.ndarray] = {}

    @cached_property
    def completer(self) -> DepthCompleter:
        return DepthCompleter(self.settings.model, self.settings.device, self.settings.threads, self._precision)

    def add(self, placed: Placed) -> None:
        self.world.add(placed, _shape(self.settings))

    def __call__(self, job: Job) -> Result:
        mode = "none" if job.sweep.planar else job.camera.settings.watcher  # one line cannot show a slip
        watcher = self._watchers[job.camera.name]
        finding = Finding(State.UNWATCHED) if mode == "none" else watcher.finding
        applied = finding if mode == "correct" and finding.state is State.SLIPPED else NOTHING
        projected = self.project(job.retimed(applied.time_offset_s) if applied.time_offset_s else job, applied.turn)
        try:
            mismatch = self._mismatch(projected, finding)
            if mismatch and job.camera.settings.watcher == "correct":
                setting = f"{job.camera.name or 'camera'}.watcher"
                text = f"{mismatch}. No depth is given meanwhile. If the rig is right, set {setting} to warn"
                raise FaultError(Cause.EXTRINSICS, text)
            unguided = job.frozen or (mode == "correct" and finding.state is State.FAR_OFF)
            return self.complete(projected, unguided=unguided)._replace(finding=finding, mismatch=mismatch)
        finally:  # also when no return lands in the image
            if mode != "none" and not job.frozen:
                time_s, placed = projected.job.image.stamp_ns / 1e9, job.sightings[0].placed
                watcher.offer(Sight(time_s, projected.rgb, projected.K, projected.camera_from_lidar, placed, applied))

    def _mismatch(self, projected: Projected, finding: Finding) -> str:
        """How the two sensors' floors show the extrinsics to be grossly wrong. Empty unless they do."""
        job = projected.job
        # What the watcher has fitted in motion is far better evidence.
        if job.camera.settings.watcher == "none" or finding.state in (State.RIGHT, State.SLIPPED):
            return ""
        watch, look = self._floor_watches[job.camera.name], projected.look
        if watch.is_due(look) and not job.frozen and (reader := self.eyesight.reader):
            watch.take(reader, look)
        return watch.evidence and f"{complaint(watch.evidence)}. {CHECK}"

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
            pose = rigid(np.eye(3), camera.shift) @ sighting.camera_from_sweep(job.image.stamp_ns)
            points = transformed(pose, sighting.placed.returns)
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
        least = 0 if projected.planar else LEAST_RETURNS  # a line may well pass the image by
        if (count := sum(int(np.count_nonzero(layer > 0)) for layer in projected.layers)) < least:
            raise FaultError(
                Cause.NO_RETURNS,
                f"only {count} of the cloud's {sum(map(len, projected.clouds))} returns land in the image. "
                "Check the extrinsics, and that the LiDAR covers the camera's view",
            )
        surfaces, memory, recalled, previous, glance = self._recall(projected, settings, unguided)
        outlook = glance.outlook if glance and glance.blind else None
        self.stopwatch.lap("recall")

        if projected.planar:
            completion = complete_upright(projected.clouds, projected.floor, K, projected.rgb.shape)
        else:
            sparse, origin = projected.visible(recalled.blind if recalled else None)
            self.completer.max_relative_sigma = settings.depth.max_relative_sigma
            guide = np.zeros_like(projected.rgb) if unguided else projected.rgb
            completion = self.completer.complete(guide, sparse, K, origin, recalled and recalled.past, previous)
        if recalled:
            recalled.confirm(*completion, K[0, 0])
        if outlook:
            outlook.amend(completion, settings.depth.max_relative_sigma, settings.threads)
        trusted = completion.trusted if seen is None else completion.trusted & seen
        depth, limits = np.empty_like(completion.depth), (settings.depth.min_range, settings.depth.max_range)
        count = sum(share_rows(_publish, settings.threads, len(depth), completion.depth, trusted, *limits, depth))
        if (box := settings.robot.corners()) is not None:
            count -= _cut_out(depth, projected, box)
        if count < least:
            text = f"only {count} pixels are trusted and in range. Check depth.min_range and depth.max_range"
            raise FaultError(Cause.NOTHING_TRUSTED, text)
        self.stopwatch.lap("complete")
        scan_frame = self._scan_frame(projected)
        surroundings = Surroundings(surfaces, projected, completion, depth, outlook, scan_frame, settings)
        picture = Picture(projected, completion, glance, previous, recalled and recalled.past, self.completer)
        return Result(projected, completion, depth, count / depth.size, memory, settings, surroundings, picture)

    def _recall(self, projected: Projected, settings: Settings, unguided: bool) -> _Memories:
        """The images may show that the robot stands."""
        job, lead, world = projected.job, projected.present[0], self.world
        if not settings.memory.seconds:
            return _Memories(Surfaces(GRAIN), lead.tracking)
        shot = Shot.of(job.image.stamp_ns, projected.rgb, projected.K, projected.world_from_camera)
        earlier, tracking = self._albums[job.camera.name].add(shot), lead.tracking
        if earlier and lead.fix and tracking in (Tracking.UNCONSTRAINED, Tracking.LOST) and not job.frozen:
            way = projected.camera_from_sweeps[0][:3, :3] @ lead.fix.loosest
            if shows_standing(earlier[0], shot, projected.sparse, way):
                tracking = Tracking.STANDING
                world.tracker.stands()
        if lead.started_ns != world.started_ns:  # the frame is late, and the world has started again
            return _Memories(Surfaces(GRAIN), tracking)
        placed, previous, glance = tracking not in (Tracking.UNCONSTRAINED, Tracking.LOST), None, None
        if not unguided:
            glance = self._eyes[job.camera.name].glance(projected, shot, placed, world, _shape(settings))
            if earlier and earlier[-1].stamp_ns >= lead.tracked_since_ns - SOONEST_NS:
                previous = Previous(earlier[-1].rgb, invert(earlier[-1].world_from_camera) @ shot.world_from_camera)
        camera = list(self._albums).index(job.camera.name)
        recalled = render(world, projected.present, shot, camera) if placed else None
        return _Memories(copy(world.surfaces), tracking, recalled, previous, glance)

    def _scan_frame(self, projected: Projected) -> np.ndarray:
        """camera_from_scan: level for the robot's body. The frame is published, so it moves only when it must."""
        name, up = projected.job.camera.name, projected.floor.up
        if name not in self._scan_frames or up @ self._scan_frames[name][:3, 2] < math.cos(math.radians(0.5)):
            self._scan_frames[name] = level_frame(up, np.array([0.0, 0, 1]), np.array([0.0, -1, 0]))
        return self._scan_frames[name]

    def _camera(self, source: CameraSource, size: tuple[int, int], turn: np.ndarray) -> Camera:
        known, key = self._cameras.get(source.name), (source, size, turn.tobytes())
        if known is None or known[0] != key:
            camera = read_camera(
                source.calibration, size, source.topic, source.settings, source.from_kitti_files, turn[:3, :3]
            )
            known = self._cameras[source.name] = key, camera
        return known[1]


def _shape(settings: Settings) -> Shape:
    limits = Limits(settings.marks.min_height, math.tan(math.radians(settings.marks.max_slope)))
    return Shape(limits, settings.scan.max_height, settings.robot.corners(), settings.depth.min_range)


def _cut_out(depth: np.ndarray, projected: Projected, box: np.ndarray) -> int:
    """Depth that was completed into the robot's box. Gives the number of those pixels."""
    base = projected.present[0].rig.base
    assert base
    base_from_camera = invert(projected.camera_from_lidar @ base.lidar_from_base)
    v, u = np.nonzero(depth <= np.linalg.norm(np.abs(box - base_from_camera[:3, 3]).max(axis=0)))
    inside = within(transformed(base_from_camera, unproject(u, v, depth[v, u], projected.K)), *box)
    depth[v[inside], u[inside]] = np.nan
    return int(inside.sum())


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
