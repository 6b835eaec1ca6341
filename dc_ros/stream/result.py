"""A completed frame, from which every output is made."""

from typing import NamedTuple

import numpy as np

from dc_ros.calibration.finding import Finding, State
from dc_ros.completion.completer import Completion
from dc_ros.geometry.rigid import rotation_vector
from dc_ros.rig.sensors import extrinsics_text
from dc_ros.stream.dense import Picture
from dc_ros.stream.health import Served
from dc_ros.stream.job import Job
from dc_ros.stream.projected import Projected
from dc_ros.stream.settings import Settings
from dc_ros.stream.surroundings import Surroundings
from dc_ros.world.poses import Tracking

NO_FLOOR = (
    "the floor is unknown: a planar LiDAR cannot see it, and TF has no base_footprint or base_link below the LiDAR. "
    "Set robot.frame to a frame that lies on the floor"
)


class Result(NamedTuple):
    projected: Projected
    completion: Completion
    depth: np.ndarray  # as published: NaN where untrusted or out of range
    coverage: float
    memory: Tracking
    settings: Settings
    surroundings: Surroundings
    picture: Picture
    finding: Finding = Finding(State.UNWATCHED)  # of the calibration
    mismatch: str = ""  # how the floors of camera and LiDAR show the extrinsics to be grossly wrong, if they do

    @property
    def job(self) -> Job:
        return self.projected.job

    def dense(self) -> np.ndarray:
        """The dense picture, which is worked out at each call."""
        return self.picture.draw()

    def served(self, now_s: float) -> Served:
        job = self.job
        times = now_s, now_s - job.arrival_s, (job.image.stamp_ns - job.sweep.stamp_ns) / 1e9
        motion = job.motion.state, job.motion_note, job.sweep.timing
        return Served(
            *times,
            self.coverage,
            *motion,
            self.memory,
            "wrong" if self.mismatch else self.finding.state.value,
            self.slip,
            self.floorless,
            self.blindness,
        )

    @property
    def blindness(self) -> str:
        """How to get the encoder, where it is needed and missing. Else empty."""
        return self.picture.glance.problem if self.picture.glance else ""

    @property
    def floorless(self) -> str:
        """How to give the floor, where nothing can find it. Else empty."""
        return NO_FLOOR if self.projected.planar and self.projected.floor.height_m is None else ""

    @property
    def slip(self) -> str:
        """What the watcher has found wrong, what is done about it, and the values to store. Empty if nothing."""
        (state, turn, offset_s), source = self.finding, self.job.camera
        if state not in (State.SLIPPED, State.FAR_OFF):
            return self.mismatch
        done = "The image is corrected" if state is State.SLIPPED else "The image no longer guides the depth"
        mount = self.projected.as_mount(turn @ self.projected.camera_from_lidar)
        return (
            f"the calibration is off by {np.degrees(np.linalg.norm(rotation_vector(turn))):.1f} degrees and "
            f"{1000 * offset_s:.0f} ms. {done if source.settings.watcher == 'correct' else 'Nothing is corrected'}. "
            f'Run dc-ros calibrate, or set {source.name or "lidar"}.extrinsics: "{extrinsics_text(mount)}" and '
            f"{source.name or 'camera'}.time_offset: {source.settings.time_offset + offset_s:.3f}"
        )
