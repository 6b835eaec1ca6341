"""Gathering one camera's footage from a replay's jobs."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np

from dc_ros.calibration.estimator import FEWEST_PAIRS
from dc_ros.calibration.footage import Footage, Path, Scan, Trail, View
from dc_ros.calibration.pairs import choose_pairs, look_alike, progress
from dc_ros.calibration.placement import Placement
from dc_ros.calibration.sweeps import scan_of
from dc_ros.fault import FaultError
from dc_ros.geometry.rigid import invert, rigid, rotation_vector
from dc_ros.geometry.tree import NotConnectedError, NotCoveredError
from dc_ros.recordings.replay import Replay
from dc_ros.stream.intake import Intake
from dc_ros.stream.job import Job
from dc_ros.stream.projected import Projected
from dc_ros.world.placed import Placed, step_between, step_by_tf
from dc_ros.world.poses import Tracking
from dc_ros.world.tf_motion import Compensation, Motion
from dc_ros.world.tracker import Tracker

MOST_VIEWS = 160
SPACING = 0.12  # of the distance between a pair's views: nearer views add little
UNCHANGING = "the images hardly change while the rig moves: the camera is frozen or covered, or sees nothing near"


class Filming:
    """Keeps views while the rig moves, and follows the LiDAR both by TF and by its sweeps alone.

    TF reaches the LiDAR through its mounting, which may be the very thing that is wrong.
    """

    def __init__(self, replay: Replay) -> None:
        self._replay, self._tracker = replay, Tracker()
        self._trails, self._kept_at = (Trail(), Trail()), [np.eye(4), np.eye(4)]  # by TF, and by sweeps
        self._last: tuple[Placed, Placed] | None = None
        self._views: list[View] = []
        self._scans: list[Scan] = []
        self._stamps_s: list[float] = []
        self._kept_job: Job | None = None
        self.first: Projected | None = None
        self.middle: Job | None = None  # one from the thick of the drive
        self.fixed = True  # the camera has not moved in the cloud's frame

    @property
    def full(self) -> bool:
        return len(self._views) >= MOST_VIEWS

    @property
    def moved(self) -> bool:
        footage = self.footage()
        return footage is not None and len(choose_pairs(footage, 0, FEWEST_PAIRS)) == FEWEST_PAIRS

    @property
    def stuck(self) -> str:
        """Why the views cannot follow the rig's motion, if they cannot. A fit would explain that by an absurd rig."""
        footage = self.footage()
        pairs = choose_pairs(footage, 0, 2 * FEWEST_PAIRS) if footage else []
        if len(pairs) >= FEWEST_PAIRS:
            return UNCHANGING if look_alike(pairs) else ""
        inputs = self._replay.intake.inputs.values()
        return "; ".join(each.repeat_text(frozen=True) for each in inputs if each.was_frozen)

    @property
    def given(self) -> Placement:
        assert self.first
        return Placement(self.first.camera_from_lidar)

    def add(self, job: Job) -> None:
        placed, first = job.sightings[0].placed, self.first and self.first.job
        if self.full or not len(job.sweep.points) or (self._last and placed.middle_ns <= self._last[0].middle_ns):
            return
        if first and (job.camera != first.camera or job.sweep.frame != first.sweep.frame):
            return
        if first and not np.allclose(
            job.sightings[0].camera_from_lidar, first.sightings[0].camera_from_lidar, atol=2e-3
        ):
            self.fixed = False
            return
        self._follow(placed)
        range_m = self._scans[-1].range_m if self._scans else 0
        moved = (progress(kept, trail.pose, range_m) for kept, trail in zip(self._kept_at, self._trails, strict=True))
        if first is None or (max(moved) > SPACING and not self._repeats_last_view(job)):
            with suppress(FaultError):
                self._keep(self._replay.pipeline.project(job.mounted(job.mount.camera_from_lidar)))

    def footage(self, deskewed: bool = False) -> Footage | None:
        """With `deskewed`, the clouds are taken to be corrected for motion already."""
        by_tf, by_sweeps = (trail.path() for trail in self._trails)
        if by_tf is None or by_sweeps is None or not self.fixed:
            return None
        as_they_are = zip(self._scans, self._stamps_s, strict=True)
        scans = (
            [scan._replace(time_s=time_s, times_s=None) for scan, time_s in as_they_are] if deskewed else self._scans
        )
        believed = by_tf.known.sum() >= by_sweeps.known.sum() / 2 and not _contradicts(by_sweeps, by_tf)
        return Footage(self._views, scans, by_tf if believed else by_sweeps, bool(believed))

    def inversions(self) -> Iterator[tuple[str, np.ndarray]]:
        assert self.first
        return inversions(self._replay.intake, self.first, self._last[0].middle_ns if self._last else 0)

    def _repeats_last_view(self, job: Job) -> bool:
        last = self._kept_job
        return last is not None and (
            np.array_equal(job.image.data, last.image.data) or np.array_equal(job.sweep.points, last.sweep.points)
        )

    def _follow(self, placed: Placed) -> None:
        alone = Placed(placed.sweep, Motion(Compensation.NO_ODOMETRY))
        self._tracker.locate(alone)
        self._tracker.register_against(alone, np.zeros(len(self._tracker.sample), np.bool_))
        steps = (step_by_tf(self._last[0], placed), step_between(self._last[1], alone)) if self._last else (None, None)
        if placed.tracking is Tracking.CONTRADICTED:
            steps = None, steps[1]
        for trail, step in zip(self._trails, steps, strict=True):
            trail.add(placed.middle_ns / 1e9, step)
        self._last = placed, alone

    def _keep(self, projected: Projected) -> None:
        if self.first and projected.rgb.shape != self.first.rgb.shape:
            return
        self.first, job = self.first or projected, projected.job
        if not self._views or job.image.stamp_ns / 1e9 > self._views[-1].time_s:
            self._views.append(View.of(job.image.stamp_ns / 1e9, projected.rgb, projected.K))
            self._scans.append(scan_of(job.sweep))
            self._stamps_s.append(job.sweep.stamp_ns / 1e9)
            self.middle = job if len(self._views) <= 20 else self.middle
            self._kept_job, self._kept_at = job, [trail.pose for trail in self._trails]


def inversions(intake: Intake, projected: Projected, stamp_ns: int) -> Iterator[tuple[str, np.ndarray]]:
    """What the extrinsics would be if one transform had been given the wrong way round, and that transform."""
    job = projected.job

    def from_mount(mount: np.ndarray) -> np.ndarray:
        return rigid(np.eye(3), projected.camera.shift) @ mount @ rigid(np.eye(3), job.sweep.origin)

    yield "the transform between LiDAR and camera", from_mount(invert(job.mount.camera_from_lidar))
    if intake.cameras[job.camera.name].extrinsics:
        return
    frames = job.mount.frame, job.sweep.frame
    with suppress(NotConnectedError, NotCoveredError):
        for child, parent in (link for line in intake.tree.chain(*frames) for link in pairwise(line)):
            turned = copy.deepcopy(intake.tree)
            turned.add(parent, child, intake.tree.lookup(child, parent, stamp_ns))
            yield f"the transform from '{parent}' to '{child}'", from_mount(turned.lookup(*frames, stamp_ns))


def _contradicts(by_sweeps: Path, by_tf: Path) -> bool:
    """Whether the sweeps show the LiDAR to move another way than TF says, or much faster or slower."""
    both = by_sweeps.known & by_tf.known
    if both.sum() < max(5, by_tf.known.sum() / 3):
        return False
    middles_s = (by_tf.times_s[1:] + by_tf.times_s[:-1])[both] / 2
    # A turn counts as the speed that it gives to things 5 m away.
    seen, told = ((path.twists(middles_s) * np.repeat([1, 5], 3)).reshape(-1, 3) for path in (by_sweeps, by_tf))
    products = seen.T @ told
    left, _, right = np.linalg.svd(products + 0.05 * np.linalg.norm(products) * np.eye(3))
    turn = rigid(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right)
    speeds = np.linalg.norm(seen), np.linalg.norm(told)
    return bool(np.linalg.norm(rotation_vector(turn)) > np.radians(2) or min(speeds) < 0.8 * max(speeds))
