"""What each camera adds to the world and to its frames, wherever the LiDARs leave much of its view unmeasured."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from dc_ros.geometry.points import transformed
from dc_ros.geometry.projection import unproject
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F
from dc_ros.stream.projected import Projected
from dc_ros.vision.cues import sinking
from dc_ros.vision.keyframe import SURE, Exposure, Keyframe
from dc_ros.vision.lookout import STALE_S, Lookout
from dc_ros.vision.outlook import Outlook
from dc_ros.vision.reader import Reader, open_reader
from dc_ros.vision.tracks import NO_TRACKS, Tracked, Tracks
from dc_ros.world.album import Shot
from dc_ros.world.beams import OUTSIDE, SEEN_THROUGH, verdicts_of
from dc_ros.world.placed import Placed, Shape
from dc_ros.world.sighted import off_the_ground
from dc_ros.world.world import World

BLIND_SHARE = 0.08  # of the image: with so much floor outside the LiDARs' field, the camera looks for it
HIGHEST_M = 1.5  # of the camera. A higher one is a car's, whose blind zone shows its bonnet
LEVEL = np.cos(np.radians(1.5))
PICTURED_S = 2.0  # for so long after a dense picture was asked for, it looks for that too
CORNERS, CORNERS_FOR_PICTURE = 500, 2000
UPPER_SHARE = 0.6  # of the image, in which the picture needs corners


class _AtOnce(Executor):
    def submit(self, work: Callable, /, *arguments: Any) -> Future:  # type: ignore[override]
        future: Future = Future()
        future.set_result(work(*arguments))
        return future


class Eyesight:
    """The one encoder that all cameras share. It is opened when it is first needed."""

    def __init__(self, encoder: str, live: bool) -> None:
        self._encoder, self.executor = encoder, ThreadPoolExecutor(1, "encoder") if live else _AtOnce()
        self.problem = ""  # why there is none, and the fix

    @property
    def reader(self) -> Reader | None:
        return self._opening.result() if self._opening.done() else None

    @cached_property
    def _opening(self) -> Future[Reader | None]:
        return self.executor.submit(self._open)

    def _open(self) -> Reader | None:
        try:
            return open_reader(self._encoder)
        except ValueError as error:
            self.problem = f"the floor that no beam reaches is unknown, as {error}"
            return None


class Glance:
    """One frame's share of its camera's vision."""

    def __init__(self, eye: "Eye", projected: Projected, shot: Shot, blind: bool, tracked: Tracked) -> None:
        self._eye, self._projected, self.shot, self.blind, self.tracked = eye, projected, shot, blind, tracked
        self.outlook: Outlook | None = None

    @property
    def exposure(self) -> Exposure:
        projected, shot = self._projected, self.shot
        returns, seen = np.concatenate(projected.clouds), projected.camera.rectify.seen
        return Exposure(*shot[:4], projected.floor, returns, self.tracked, seen)

    @property
    def problem(self) -> str:
        return self._eye.eyesight.problem if self.blind else ""

    def for_picture(self) -> Outlook | None:
        """It keeps the camera looking. The first picture cannot wait for the next keyframe."""
        self._eye.pictured_ns = self.shot.stamp_ns
        if self.outlook is None and (reader := self._eye.eyesight.reader):
            keyframe = Keyframe.read(reader, self.exposure)
            return keyframe and Outlook(keyframe, self.shot, self._projected.floor)
        return self.outlook


class Eye:
    """One camera's."""

    def __init__(self, eyesight: Eyesight) -> None:
        self.eyesight, self.pictured_ns = eyesight, 0
        self._lookout, self._started_ns = Lookout(eyesight.executor), 0
        self._tracks = {True: Tracks(CORNERS), False: Tracks(CORNERS_FOR_PICTURE)}

    def glance(self, projected: Projected, shot: Shot, placed: bool, world: World, shape: Shape) -> Glance:
        """`placed` says that the pose is known. Only a camera that has a blind zone to watch changes the world."""
        blind = _blind_share(projected) > BLIND_SHARE and _is_level(projected.present[0])
        if not (blind and self.eyesight.reader) and abs(shot.stamp_ns - self.pictured_ns) > 1e9 * PICTURED_S:
            return Glance(self, projected, shot, blind, NO_TRACKS)
        if self._started_ns != world.started_ns:
            self._lookout, self._started_ns = Lookout(self.eyesight.executor), world.started_ns
        followed = shot if blind else shot._replace(rgb=shot.rgb[: math.ceil(UPPER_SHARE * len(shot.rgb))])
        tracked = _credible(self._tracks[blind].follow(followed), projected) if placed else NO_TRACKS
        glance = Glance(self, projected, shot, blind, tracked)
        if reader := self.eyesight.reader:
            self._update(glance, projected, world, shape)
            self._lookout.offer(reader, glance.exposure, glance.outlook)
            self._update(glance, projected, world, shape)  # offline, the answer is there at once
        return glance

    def _update(self, glance: Glance, projected: Projected, world: World, shape: Shape) -> None:
        if fresh := self._lookout.collect():
            if glance.blind and fresh.plane.height_m:
                v, u = np.nonzero(fresh.floor > SURE)
                points = unproject(u, v, fresh.depth[v, u], fresh.K).astype(F)
                fresh.floor[v, u] *= ~off_the_ground(points, fresh.world_from_view, projected.present[0])
                world.add_sighted(fresh.sighted(), projected.present, shape)
            glance.outlook = None
        keyframe = self._lookout.keyframe
        if keyframe and not glance.outlook and abs(glance.shot.stamp_ns - keyframe.stamp_ns) < 1e9 * STALE_S:
            glance.outlook = Outlook(keyframe, glance.shot, projected.floor)
            if shape.box is not None and (base := projected.present[0].rig.base):
                glance.outlook.overlook(invert(projected.camera_from_lidar @ base.lidar_from_base), shape.box)


def _is_level(lead: Placed) -> bool:
    """The floor's plane is fixed to the body, so it is wrong while that pitches, and near either end of a ramp."""
    assert lead.survey
    return bool(lead.survey.floor.up @ lead.survey.lidar_from_level[:3, 2] > LEVEL)


def _blind_share(projected: Projected) -> float:
    """Of the image: where the floor would lie outside the field of every LiDAR that sees floors."""
    floor, (height, width) = projected.floor, projected.rgb.shape[:2]
    if not floor.height_m or not 0 < floor.height_m < HIGHEST_M:
        return 0.0
    K = np.diag([12 / width, 24 / height, 1]) @ projected.K - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
    down = sinking(floor.up, K, (24, 12))
    v, u = np.nonzero(down > 0.05)
    points = unproject(u, v, floor.height_m / down[v, u], K).astype(F)
    return float(np.sum(_verdicts(points, projected, planar=False) == OUTSIDE) / down.size)


def _credible(tracked: Tracked, projected: Projected) -> Tracked:
    """A reflection in the floor lies beneath it, and beams pass through the false place of a thing that moves."""
    (up, height_m), points = projected.floor, tracked.points
    sunk = points @ up + (height_m or np.inf) < -0.05 - 0.03 * points[:, 2]
    kept = ~sunk & (_verdicts(points, projected, planar=True) != SEEN_THROUGH)
    return Tracked(points[kept], tracked.sigma[kept])


def _verdicts(points: np.ndarray, projected: Projected, planar: bool) -> np.ndarray:
    verdicts, spans = np.full(len(points), OUTSIDE, np.uint8), np.zeros((len(points), 2), F)
    for placed in projected.present:
        if placed.survey and (planar or not placed.sweep.planar):
            pose = invert(placed.world_from_level) @ projected.world_from_camera
            verdicts = np.minimum(verdicts, verdicts_of(placed.survey.beams, transformed(pose, points), spans))
    return verdicts
