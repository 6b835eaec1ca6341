"""The leading LiDAR's pose for each sweep: guessed from TF or the last velocity, then held against the sweeps."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import along, twist_between
from dc_ros.geometry.rigid import invert
from dc_ros.world.planes import Surfaces
from dc_ros.world.registration import NEAR, WIDE, Fit, Scan, align, slide
from dc_ros.world.tf_motion import Motion

LEAST_MATCHES = 50
GOOD_AGREEMENT, LEAST_AGREEMENT, NO_AGREEMENT = 0.8, 0.6, 0.3
OWN_ERROR = 0.0016  # of a fit, as a share of the range: TF may be better than that, so it is not corrected by less
LONGEST_GAP_S = 2.0
FASTEST_M_S = 45.0
SEARCH_EVERY = 5  # sweeps, for an unknown velocity, while nothing in view measures it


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
        self._surfaces = Surfaces()
        self._last_scan: Scan | None = None
        self.loosest = np.array([1.0, 0, 0])  # the direction that the last fit measured least

    def locate(self, points: np.ndarray, stamp_ns: int, motion: Motion) -> Fix:
        """`points` are deskewed, as well as the motion is known. Only this is on the frame's path.

        Velocity is by the sweeps' stamps, since their middles shift when their point times are read another way.
        """
        scan, last = Scan.of(points), self.fix
        seconds = (stamp_ns - last.stamp_ns) / 1e9 if last else 0
        if last is None or not 0 < seconds < LONGEST_GAP_S or motion.jumped:
            self.fix = Fix(Tracking.JUMPED if motion.jumped else Tracking.STARTING, stamp_ns, np.eye(4))
            self._surfaces = Surfaces()
        elif (step := self._step_in_tf(motion)) is not None:
            self.fix = self._checked(scan, stamp_ns, last, step, seconds)
        else:
            self.fix = self._tracked(scan, stamp_ns, last, seconds)
        self._motion, self._last_scan = motion, scan
        return self.fix

    def update_map(self, redeskewed: np.ndarray | None = None) -> None:
        """Call this after each `locate`. `redeskewed` are its points again, if their velocity was not known."""
        assert self.fix and self._last_scan
        scan = self._last_scan
        if redeskewed is not None:
            scan, self._surfaces = Scan.of(redeskewed), Surfaces()
        self._surfaces.add(scan.points, self.fix.world_from_lidar, self.fix.stamp_ns / 1e9)

    def _step_in_tf(self, motion: Motion) -> np.ndarray | None:
        last = self._motion
        if last is None or last.odom_from_lidar is None or motion.odom_from_lidar is None or last.odom != motion.odom:
            return None
        return invert(last.odom_from_lidar) @ motion.odom_from_lidar

    def _checked(self, scan: Scan, stamp_ns: int, last: Fix, step: np.ndarray, seconds: float) -> Fix:
        """TF stands, unless several things contradict it: any one of them may be what has moved."""
        guess = last.world_from_lidar @ step
        fit = align(self._surfaces, scan, guess, NEAR, last.world_from_lidar)
        if len(measured := fit.wary().measured()) < 6 or fit.agreement < GOOD_AGREEMENT:  # the wheels may be spinning
            standing = align(self._surfaces, scan, last.world_from_lidar, NEAR)
            if _clearly_better(standing, fit):
                fit, measured = standing, standing.wary().measured()
        self.loosest = fit.axes[0]
        if fit.matches < LEAST_MATCHES:
            return Fix(Tracking.TF, stamp_ns, guess)
        if fit.agreement < NO_AGREEMENT:
            self._surfaces = Surfaces()
            return Fix(Tracking.CONTRADICTED, stamp_ns, np.eye(4))
        pose = fit.pose_in(measured, scan, guess)
        correction_m, error_m = scan.distance_m(guess, pose), OWN_ERROR * np.clip(scan.range_m, 2.5, 25)
        if correction_m < error_m:
            return Fix(Tracking.TF, stamp_ns, guess)
        twist = twist_between(last.world_from_lidar, pose, seconds) if len(measured) == 6 else None
        allowed_m = 0.02 + 5 * error_m + 0.15 * scan.distance_m(np.eye(4), step)
        return Fix(Tracking.TF if correction_m < allowed_m else Tracking.CONTRADICTED, stamp_ns, pose, twist)

    def _tracked(self, scan: Scan, stamp_ns: int, last: Fix, seconds: float) -> Fix:
        twist = last.twist if last.twist is not None or not self._motion else self._motion.twist
        guess = last.world_from_lidar if twist is None else last.world_from_lidar @ along(twist, seconds)
        fit = self._from_rest(scan, last, seconds) if twist is None else self._from_guess(scan, last, guess)
        self.loosest = fit.axes[0]
        # No vehicle changes its velocity by 2 g. A fit that says so has caught on to something else.
        allowed_m = np.inf if twist is None else 0.04 * scan.range_m + 20 * seconds**2
        sudden = scan.distance_m(guess, fit.world_from_lidar) > allowed_m
        if fit.matches < LEAST_MATCHES or fit.agreement < LEAST_AGREEMENT or sudden:
            self._surfaces = Surfaces()
            return Fix(Tracking.LOST, stamp_ns, last.world_from_lidar)
        pose = fit.pose_in(measured := fit.measured(), scan, guess)
        if len(measured) < 6:
            return Fix(Tracking.UNCONSTRAINED, stamp_ns, pose)
        return Fix(Tracking.LIDAR, stamp_ns, pose, twist_between(last.world_from_lidar, pose, seconds))

    def _from_guess(self, scan: Scan, last: Fix, guess: np.ndarray) -> Fit:
        near = align(self._surfaces, scan, guess, NEAR, last.world_from_lidar)
        if len(near.measured()) == 6 and near.agreement > GOOD_AGREEMENT:
            return near
        # From a wrong guess only the floor and the side walls match, which looks like a corridor.
        wide = align(self._surfaces, scan, guess, WIDE)
        return wide if _clearly_better(wide, near) else near

    def _from_rest(self, scan: Scan, last: Fix, seconds: float) -> Fit:
        """The velocity is not known, and may be a motorway's."""
        surfaces, before = self._surfaces, last.world_from_lidar
        if last.tracking is Tracking.UNCONSTRAINED and surfaces.sweeps % SEARCH_EVERY:
            near = align(surfaces, scan, before, NEAR)
            if len(near.measured()) < 6:
                return near
        start = slide(surfaces, scan, align(surfaces, scan, before, WIDE), min(FASTEST_M_S * seconds, scan.range_m))
        return align(surfaces, scan, start, NEAR, before)


def _clearly_better(fit: Fit, other: Fit) -> bool:
    return len(fit.agreeing) > 1.01 * len(other.agreeing) + 5
