"""Holding the floor that the camera sees against the LiDAR's. That shows a gross error of the extrinsics at rest.

The camera is asked without any cue, so its opinion does not depend on the mounting. Only what it is sure of counts,
and only a contradiction that no ramp and no parallax would explain.
"""

import math
from concurrent.futures import Executor, Future
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.calibration.verdict import Verdict
from dc_ros.geometry.points import transformed
from dc_ros.geometry.projection import project, unproject
from dc_ros.geometry.rigid import invert, rotation_vector
from dc_ros.kernels import F
from dc_ros.vision.cues import CUES, sinking
from dc_ros.vision.head import FLOOR, GROUND, SKY, THING
from dc_ros.vision.keyframe import SURE
from dc_ros.vision.reader import Reader
from dc_ros.vision.view import View
from dc_ros.world.beams import beams_of, no_field
from dc_ros.world.placed import Survey

UPRIGHT = np.array([0.0, -1, 0])
LEAST_PIXELS = 80  # of an image's shorter side
LEAST_SURE, CLEARER = 0.55, 0.05  # shares of the image
HIGHEST_VIEW = math.tan(math.radians(7))  # of the image's lower edge, above the horizon
LEAST_NODES, LEAST_GROUND = 60, 300  # fewer returns weigh less. A little ground may be seen through a glass door
RAISED_M, STEEPEST_RAMP = 0.15, math.radians(12)
BESIDE = 0.25  # of the camera's height: a LiDAR this near it sees the same ground
STRAIGHT = 0.05  # of the range: how far from a line a scan of the ground lies
# Each contradiction, and the share at which it alone makes a rig wrong.
CONTRADICTIONS = {
    "of what the LiDAR finds upright lands on what the camera sees as floor": 0.25,
    "of the LiDAR's ground lands on what the camera sees as things or sky": 0.4,
    "of the floor that the camera sees lies well above the horizon": 0.15,
}
SLIGHT = 0.25  # of those shares: below it, the two sensors agree

IN_A_ROW, SOON_S, WHILE_WRONG_S, MOST_IN_DOUBT = 3, 0.25, 1.0, 6
OTHER_TURN, OTHER_M = math.radians(5), 0.1  # a mounting that differs by this is looked at anew


class Opinion(NamedTuple):
    """What the camera is sure of, by node."""

    view: View
    floor: np.ndarray
    ground: np.ndarray  # with the floor
    other: np.ndarray  # things and sky

    @staticmethod
    def of(reader: Reader, rgb: np.ndarray, K: np.ndarray, up: np.ndarray) -> "Opinion | None":
        """None unless the image plainly shows a floor, with something above it. `up` is the stated one."""
        view = View.of(rgb, K, up)
        if min(rgb.shape[:2]) < LEAST_PIXELS or view.is_blank:
            return None
        lowest = sinking(view.view_from_camera[:3, :3] @ up, view.K, view.shape).max()
        if lowest < -HIGHEST_VIEW:  # where a wall meets the ceiling, the head may take it for a floor
            return None
        opinion = Opinion._read(reader, view)
        # It may be only TF that has the camera on its side.
        if lowest > 0 and not np.array_equal(view.view_from_camera, np.eye(4)):
            upright = Opinion._read(reader, View.of(rgb, K, UPRIGHT))
            if upright.shows_floor and upright._outranks(opinion):
                return upright
        return opinion if opinion.shows_floor else None

    @staticmethod
    def _read(reader: Reader, view: View) -> "Opinion":
        kinds = reader.head(reader.features(view), view.rgb, np.zeros((CUES, *view.shape), F)).kinds
        return Opinion(view, kinds[FLOOR] > SURE, kinds[FLOOR] + kinds[GROUND] > SURE, kinds[THING] + kinds[SKY] > SURE)

    def _outranks(self, other: "Opinion") -> bool:
        """Of an image that is not the right way up, the head is less sure, or it finds no floor there at all."""
        only_floor = other.ground.mean() < 0.02 and self.ground.mean() > 0.3 and self.sure > 0.8
        return bool(only_floor or self.sure > other.sure + CLEARER)

    @property
    def sure(self) -> float:
        return float(np.mean(self.ground | self.other))

    @property
    def shows_floor(self) -> bool:
        """The head finds patches of floor in a wall, a ceiling or an image on its side, but seldom so orderly a one."""
        rows = len(self.ground) // 5
        return self.sure > LEAST_SURE and self.ground[-rows:].mean() > 0.6 and self.other[:rows].mean() > 0.4


class Comparison(NamedTuple):
    shares: tuple[float, ...] = (0, 0, 0)  # of each of CONTRADICTIONS
    borne_out: float = 0.0  # of the returns in the image, the share that land on their own kind

    @property
    def verdict(self) -> Verdict:
        """Right only says that there is no gross error to be seen."""
        weight = sum(share / limit for share, limit in zip(self.shares, CONTRADICTIONS.values(), strict=True))
        if weight >= 1:
            return Verdict.WRONG
        return Verdict.RIGHT if weight < SLIGHT and self.borne_out > 0.3 else Verdict.UNVERIFIED

    @property
    def evidence(self) -> str:
        found = zip(self.shares, CONTRADICTIONS.items(), strict=True)
        return ", and ".join(f"{100 * share:.0f} % {text}" for share, (text, limit) in found if share > SLIGHT * limit)


class Look(NamedTuple):
    """An image, and the sweep that goes with it."""

    stamp_ns: int
    rgb: np.ndarray
    K: np.ndarray
    camera_from_lidar: np.ndarray
    survey: Survey
    planar: bool

    def opinion(self, reader: Reader) -> Opinion | None:
        if self.survey.floor.height_m is None and not self.planar:  # the LiDAR has no opinion
            return None
        return Opinion.of(reader, self.rgb, self.K, self.survey.floor.seen_from(self.camera_from_lidar).up)

    def compare(self, opinion: Opinion | None) -> Comparison:
        if opinion is None:
            return Comparison()
        view, survey = opinion.view, self.survey
        view_from_lidar = view.view_from_camera @ self.camera_from_lidar
        (up, height_m), points = survey.floor.seen_from(view_from_lidar), survey.returns
        points = transformed(view_from_lidar @ survey.lidar_from_level, points)
        # An outline may be a little off, and so may a mounting that is only in need of calibration.
        floor, ground, other = _inside(opinion.floor, 2), _inside(opinion.ground, 2), _inside(opinion.other, 5)

        if self.planar:
            upright, flat = np.ones(len(points), np.bool_), np.zeros(len(points), np.bool_)
        else:  # by their shape too, since the floor's stated height may be what is wrong
            on_faces = beams_of(survey.returns, no_field(), survey.lidar_from_level)[1].down_up.any(axis=1)
            upright = on_faces & (survey.heights > RAISED_M)
            flat = ~on_faces & (survey.heights == 0) & (np.abs(points @ up + height_m) < RAISED_M)
        raised, level = (project(points[chosen], view.K, view.shape) for chosen in (upright, flat))

        sunk = _share(raised > 0, ground)
        if self.planar and sunk and _straight(raised * ground, view.K):  # a scan does hit a ramp
            sunk = 0.0
        beside = np.linalg.norm(self.camera_from_lidar[:3, 3]) < BESIDE * (height_m or 0)
        lifted = _share(level > 0, other, LEAST_GROUND) if beside else 0.0
        v, u = np.nonzero(floor)
        rays = unproject(u, v, np.ones(len(u)), view.K)
        steep = np.sum(rays @ up > math.sin(STEEPEST_RAMP) * np.linalg.norm(rays, axis=1))
        agreeing = ((raised > 0) & opinion.other) | ((level > 0) & opinion.ground)
        return Comparison(
            (sunk, lifted, float(steep / max(len(u), 0.1 * floor.size))), _share(raised + level > 0, agreeing)
        )


def _inside(nodes: np.ndarray, margin: int) -> np.ndarray:
    return cv2.erode(nodes.view(np.uint8), np.ones((2 * margin + 1,) * 2, np.uint8)) > 0


def _share(nodes: np.ndarray, chosen: np.ndarray, least: int = LEAST_NODES) -> float:
    return float(np.sum(nodes & chosen) / max(np.sum(nodes), least))


def _straight(depth: np.ndarray, K: np.ndarray) -> bool:
    """Whether half of those returns lie along one line."""
    v, u = np.nonzero(depth)
    points = unproject(u, v, depth[v, u], K)
    first, second = points[np.random.default_rng(0).integers(len(points), size=(2, 30))]
    along = (second - first) / (np.linalg.norm(second - first, axis=1, keepdims=True) + 1e-9)
    off = np.linalg.norm(np.cross(points - first[:, None], along[:, None]), axis=2) / np.linalg.norm(points, axis=1)
    return bool(np.median(off, axis=1)[along.any(axis=1)].min(initial=np.inf) < STRAIGHT)


def complaint(evidence: str) -> str:
    return f"the extrinsics are wrong, as camera and LiDAR disagree on where the floor is: {evidence}"


class FloorWatch:
    """One camera's. It looks until the sensors agree or it has given up, and again when the mounting changes."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._last_mount = np.zeros((4, 4))
        self._looked_ns = 0
        self._begin(np.eye(4))

    def _begin(self, mount: np.ndarray) -> None:
        self._mount = mount
        self._work: Future[Comparison] | None = None
        self._wait_s, self._against, self._in_doubt, self._accused = SOON_S, 0, 0, False
        self.evidence = ""  # while the mounting is held to be wrong

    def is_due(self, look: Look) -> bool:
        """To be asked at each frame."""
        mount = look.camera_from_lidar
        change = mount @ invert(self._mount)
        if np.linalg.norm(rotation_vector(change)) > OTHER_TURN or np.linalg.norm(change[:3, 3]) > OTHER_M:
            self._begin(mount)
        # A camera on a joint that moves would keep the encoder busy.
        steady, self._last_mount = np.abs(mount - self._last_mount).max() < 1e-3, mount
        self._collect()
        return bool(steady and not self._work and abs(look.stamp_ns - self._looked_ns) / 1e9 >= self._wait_s)

    def take(self, reader: Reader, look: Look) -> None:
        self._looked_ns = look.stamp_ns
        self._work = self._executor.submit(lambda: look.compare(look.opinion(reader)))
        self._collect()  # offline, the answer is there at once

    def _collect(self) -> None:
        if not (self._work and self._work.done()):
            return
        work, self._work = self._work, None
        found = work.result()
        if found.verdict is Verdict.RIGHT:
            self._wait_s, self.evidence = math.inf, ""
        elif found.verdict is Verdict.WRONG:
            self._against += 1
            if self.evidence or self._against >= IN_A_ROW:
                self._in_doubt, self._accused, self.evidence = 0, True, found.evidence
            self._wait_s = WHILE_WRONG_S if self.evidence else SOON_S
        else:
            self._against, self._in_doubt = 0, self._in_doubt + 1
            if self._in_doubt >= IN_A_ROW:
                self.evidence = ""
            if self._accused:  # a floor that is hidden for a while clears no rig for good
                self._wait_s = WHILE_WRONG_S
            else:
                self._wait_s = SOON_S * 3 ** (self._in_doubt - 1) if self._in_doubt < MOST_IN_DOUBT else math.inf
