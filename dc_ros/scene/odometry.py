"""The leading LiDAR's pose for each sweep: guessed from TF or the last velocity, then held against the sweeps."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import along, twist_between
from dc_ros.geometry.rigid import invert
from dc_ros.scene.motion import Motion
from dc_ros.scene.registration import KEYFRAMES, Fit, LocalMap, Scan

NEAR, WIDE = (0.8,), (8, 2, 0.8)  # reaches of a search from a good guess, and from a poor one
LEAST_POINTS, LEAST_INLIERS = 50, 0.45
FIRST_INLIERS = 0.25  # against a map of one sweep: a rosette's next petals fall mostly between those
OWN_ERROR = 0.04  # of a fit, in voxels: TF may be better than that, so it is not corrected by less
LONGEST_GAP_S = 2.0
KEYFRAME_S = (0.15, 1.0)  # the soonest while moving, and the latest


class Tracking(Enum):
    """Where a sweep's pose comes from, or why it has none. The values are what users are told."""

    TF = "on, with poses from TF that agree with the sweeps"
    LIDAR = "on, with poses from LiDAR odometry"
    STANDING = "on, as the image shows that the robot stands"
    OFF = "off"
    STARTING = "single sweep: there is no earlier one yet"
    JUMPED = "single sweep: the poses in TF jumped"
    CONTRADICTED = "single sweep: the sweeps contradict the odometry in TF, as when wheels slip"
    UNCONSTRAINED = (
        "single sweep: there is no odometry, and too little in view to track the motion by, as in a corridor"
    )
    LOST = "single sweep: LiDAR odometry cannot match successive sweeps"

    @property
    def continues(self) -> bool:
        """Whether earlier sweeps may still be placed from this one, if only because the robot stands."""
        return self.tracked or self in (Tracking.UNCONSTRAINED, Tracking.LOST)

    @property
    def tracked(self) -> bool:
        return self in (Tracking.TF, Tracking.LIDAR)


class Fix(NamedTuple):
    tracking: Tracking
    stamp_ns: int
    world_from_lidar: np.ndarray  # the world is where tracking last started
    twist: np.ndarray | None = None  # where the sweeps measured it


class Odometry:
    def __init__(self) -> None:
        self.fix: Fix | None = None
        self._motion: Motion | None = None
        self._map, self._keyframe_ns, self._inliers = LocalMap(), 0, 0.0
        self._last_scan: Scan | None = None

    def locate(self, points: np.ndarray, stamp_ns: int, motion: Motion) -> Fix:
        """`points` are deskewed, as well as the motion is known. Only this is on the frame's path."""
        scan, last = Scan.of(points), self.fix
        seconds = (stamp_ns - last.stamp_ns) / 1e9 if last else 0
        if last is None or not 0 < seconds < LONGEST_GAP_S or motion.jumped:
            self.fix = Fix(Tracking.JUMPED if motion.jumped else Tracking.STARTING, stamp_ns, np.eye(4))
            self._map, self._inliers = LocalMap(), 0.0
        elif (step := self._step_in_tf(motion)) is not None:
            self.fix = self._checked(scan, stamp_ns, last, step, seconds)
        else:
            self.fix = self._tracked(scan, stamp_ns, last, seconds)
        self._motion, self._last_scan = motion, scan
        return self.fix

    def update_map(self, redeskewed: np.ndarray | None = None) -> None:
        """Call this after each `locate`. `redeskewed` are its points again, if their velocity was not known."""
        assert self.fix and self._last_scan
        scan, pose = self._last_scan, self.fix.world_from_lidar
        if redeskewed is not None:
            scan, self._map = Scan.of(redeskewed), LocalMap()
        age_s = (self.fix.stamp_ns - self._keyframe_ns) / 1e9
        if len(self._map) == KEYFRAMES:
            moved = _size(self._map.newest_pose, pose, scan) > scan.voxel_m
            if age_s < KEYFRAME_S[0 if moved else 1]:
                return
        if len(scan.points) >= LEAST_POINTS:
            self._map.add(scan, pose)
            self._keyframe_ns = self.fix.stamp_ns

    def _step_in_tf(self, motion: Motion) -> np.ndarray | None:
        last = self._motion
        if last is None or last.odom_from_lidar is None or motion.odom_from_lidar is None or last.odom != motion.odom:
            return None
        return invert(last.odom_from_lidar) @ motion.odom_from_lidar

    def _checked(self, scan: Scan, stamp_ns: int, last: Fix, step: np.ndarray, seconds: float) -> Fix:
        guess = last.world_from_lidar @ step
        fit = self._fit(scan, guess, good_guess=True)
        # A rosette's first sweeps hardly overlap, so only a fall in the matches speaks against TF.
        fell, self._inliers = fit.inliers < min(LEAST_INLIERS, 0.7 * self._inliers), fit.inliers
        if fell:
            self._map = LocalMap()
            return Fix(Tracking.CONTRADICTED, stamp_ns, np.eye(4))
        correction_m = _size(guess, fit.world_from_lidar, scan)
        if fit.inliers < LEAST_INLIERS or correction_m < OWN_ERROR * scan.voxel_m:
            return Fix(Tracking.TF, stamp_ns, guess)
        twist = twist_between(last.world_from_lidar, fit.world_from_lidar, seconds) if fit.constrained else None
        allowed_m = 0.02 + 0.2 * scan.voxel_m + 0.15 * _size(np.eye(4), step, scan)
        return Fix(
            Tracking.TF if correction_m < allowed_m else Tracking.CONTRADICTED, stamp_ns, fit.world_from_lidar, twist
        )

    def _tracked(self, scan: Scan, stamp_ns: int, last: Fix, seconds: float) -> Fix:
        twist = last.twist if last.twist is not None or not self._motion else self._motion.twist
        guess = last.world_from_lidar if twist is None else last.world_from_lidar @ along(twist, seconds)
        fit = self._fit(scan, guess, good_guess=twist is not None)
        # No vehicle changes its velocity by 2 g. A fit that says so has caught on to something else.
        sudden = twist is not None and _size(guess, fit.world_from_lidar, scan) > scan.voxel_m + 20 * seconds**2
        if fit.inliers < (FIRST_INLIERS if len(self._map) == 1 else LEAST_INLIERS) or sudden:
            self._map = LocalMap()
            return Fix(Tracking.LOST, stamp_ns, last.world_from_lidar)
        if not fit.constrained:
            return Fix(Tracking.UNCONSTRAINED, stamp_ns, fit.world_from_lidar)
        twist = twist_between(last.world_from_lidar, fit.world_from_lidar, seconds)
        return Fix(Tracking.LIDAR, stamp_ns, fit.world_from_lidar, twist)

    def _fit(self, scan: Scan, guess: np.ndarray, good_guess: bool) -> Fit:
        if len(scan.points) < LEAST_POINTS or not len(self._map):
            return Fit(guess, 0.0, 0.0)
        if not good_guess:
            return self._map.align(scan, guess, WIDE)
        near = self._map.align(scan, guess, NEAR)
        if near.constrained and near.inliers > 0.6:
            return near
        # From a wrong guess only the floor and the side walls match, which looks like a corridor.
        wide = self._map.align(scan, guess, WIDE)
        return wide if wide.constrained and wide.inliers > near.inliers + 0.01 else near


def _size(first: np.ndarray, second: np.ndarray, scan: Scan) -> float:
    """About how far a change of pose moves the scan's points."""
    twist = twist_between(first, second, 1)
    return float(np.hypot(np.linalg.norm(twist[:3]), scan.range_m * np.linalg.norm(twist[3:])))
