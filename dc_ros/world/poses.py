"""The leading LiDAR's pose for each sweep: guessed from TF or the last velocity, then held against the sweeps."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import along, twist_between
from dc_ros.geometry.rigid import rigid
from dc_ros.world.planes import PlaneIndex, cell_means
from dc_ros.world.registration import LEAST_WITNESSES, NEAR, WIDE, Fit, Scan, align, slide

LEAST_MATCHES = 50
TO_CHECK, TO_TRACK = 1500, 3500  # of a sweep's cells: against TF's step, and without one
GOOD_AGREEMENT, LEAST_AGREEMENT, NO_AGREEMENT = 0.8, 0.6, 0.3
OWN_ERROR = 0.0016  # of a fit, as a share of the range: TF may be better than that, so it is not corrected by less
IN_PLACE_M, STRAY_SHARE = 0.05, 0.015
FASTEST_M_S, HARDEST_M_S2 = 45.0, np.array([-8.0, 8.0])
SEARCH_EVERY = 5  # sweeps, for an unknown velocity, while nothing in view measures it


class Tracking(Enum):
    """Where a sweep's pose comes from, or why it has none. The values are what users are told."""

    TF = "on, with poses from TF that agree with the sweeps"
    LIDAR = "on, with poses from LiDAR odometry"
    STANDING = "on, as the image shows that the robot stands"
    OFF = "off"
    STARTING = "single sweep: there is no earlier one yet"
    JUMPED = "on, across a jump in the poses in TF"
    CONTRADICTED = "on, but the sweeps contradict the odometry in TF, as when wheels slip"
    UNCONSTRAINED = (
        "single sweep: there is no odometry, and too little in view to track the motion by, as in a corridor"
    )
    LOST = "single sweep: LiDAR odometry cannot match successive sweeps"

    @property
    def tracked(self) -> bool:
        """Whether the step from the last sweep is known."""
        return self in (Tracking.TF, Tracking.LIDAR, Tracking.JUMPED, Tracking.CONTRADICTED)


class Fix(NamedTuple):
    tracking: Tracking
    stamp_ns: int
    world_from_lidar: np.ndarray  # the world is the LiDAR's first frame
    twist: np.ndarray | None = None  # where the sweeps measured it
    loosest: np.ndarray = np.zeros(3)  # the direction that they measured least


class Odometry:
    def __init__(self) -> None:
        self._index = PlaneIndex()

    def locate(
        self,
        points: np.ndarray,
        planar: bool,
        stamp_ns: int,
        last: Fix,
        step: np.ndarray | None,
        twist: np.ndarray | None,
    ) -> Fix:
        """`points` are deskewed, as well as the motion is known. `step` is TF's, and `twist` the best guess.

        Velocity is by the sweeps' stamps, since their middles shift when their point times are read another way.
        """
        seconds = (stamp_ns - last.stamp_ns) / 1e9
        if step is not None:
            return self._checked(Scan.of(points, TO_CHECK, planar), stamp_ns, last, step, seconds)
        return self._tracked(Scan.of(points, TO_TRACK, planar), stamp_ns, last, twist, seconds)

    def add(self, still: np.ndarray, moving: np.ndarray, fix: Fix) -> None:
        """The returns of a located sweep. The next is registered against those that are still."""
        self._index.add(cell_means(still), fix.world_from_lidar, fix.stamp_ns / 1e9, cell_means(moving))

    def _checked(self, scan: Scan, stamp_ns: int, last: Fix, step: np.ndarray, seconds: float) -> Fix:
        """TF stands, unless several things contradict it: any one of them may be what has moved."""
        guess = last.world_from_lidar @ step
        fit = align(self._index, scan, guess, NEAR, last.world_from_lidar)
        if len(measured := fit.certain()) < 6 or fit.agreement < GOOD_AGREEMENT:  # the wheels may be spinning
            standing = align(self._index, scan, last.world_from_lidar, NEAR)
            if _clearly_better(standing, fit):
                fit, measured = standing, standing.certain()
        if fit.matches < LEAST_MATCHES:
            return Fix(Tracking.TF, stamp_ns, guess)
        if fit.agreement < NO_AGREEMENT:
            self._index = PlaneIndex()
            return Fix(Tracking.CONTRADICTED, stamp_ns, guess)
        pose = fit.pose_in(measured, scan, guess)
        correction_m, error_m = scan.distance_m(guess, pose), OWN_ERROR * np.clip(scan.range_m, 2.5, 25)
        if correction_m < error_m:
            return Fix(Tracking.TF, stamp_ns, guess)
        twist = twist_between(last.world_from_lidar, pose, seconds) if len(measured) == 6 else None
        allowed_m = 0.02 + 5 * error_m + 0.15 * scan.distance_m(np.eye(4), step)
        return Fix(Tracking.TF if correction_m < allowed_m else Tracking.CONTRADICTED, stamp_ns, pose, twist)

    def _tracked(self, scan: Scan, stamp_ns: int, last: Fix, twist: np.ndarray | None, seconds: float) -> Fix:
        guess = last.world_from_lidar @ (np.eye(4) if twist is None else along(twist * (1 - scan.held), seconds))
        fit = self._from_rest(scan, last, seconds) if twist is None else self._from_guess(scan, last, guess)
        # No vehicle changes its velocity by 2 g. A fit that says so has caught on to something else.
        allowed_m = np.inf if twist is None else 0.04 * scan.range_m + 20 * seconds**2
        sudden = scan.distance_m(guess, fit.world_from_lidar) > allowed_m
        if fit.matches < LEAST_MATCHES or fit.agreement < LEAST_AGREEMENT or sudden:
            self._index = PlaneIndex()
            return Fix(Tracking.LOST, stamp_ns, guess, loosest=fit.axes[0])
        # In place, the beams' own pattern matches itself, and a few of those matches face any way.
        in_place = scan.distance_m(last.world_from_lidar, fit.world_from_lidar) < IN_PLACE_M
        measured = fit.measured(max(LEAST_WITNESSES, in_place * STRAY_SHARE * len(fit.agreeing)))
        pose = fit.pose_in(measured, scan, guess)
        if twist is not None:  # few matches tell the travel along a road, and the vehicle's inertia tells it too
            way = guess[:3, :3] @ fit.axes[0]
            ahead_m = way @ (pose[:3, 3] - guess[:3, 3])
            pose = rigid(np.eye(3), way * (np.clip(ahead_m, *HARDEST_M_S2 * seconds**2) - ahead_m)) @ pose
        if len(measured) < 6:
            return Fix(Tracking.UNCONSTRAINED, stamp_ns, pose, loosest=fit.axes[0])
        return Fix(Tracking.LIDAR, stamp_ns, pose, twist_between(last.world_from_lidar, pose, seconds))

    def _from_guess(self, scan: Scan, last: Fix, guess: np.ndarray) -> Fit:
        near = align(self._index, scan, guess, NEAR, last.world_from_lidar)
        if len(near.measured()) == 6 and near.agreement > GOOD_AGREEMENT:
            return near
        # From a wrong guess only the floor and the side walls match, which looks like a corridor.
        wide = align(self._index, scan, guess, WIDE)
        return wide if _clearly_better(wide, near) else near

    def _from_rest(self, scan: Scan, last: Fix, seconds: float) -> Fit:
        """The velocity is not known, and may be a motorway's."""
        index, before = self._index, last.world_from_lidar
        if last.tracking is Tracking.UNCONSTRAINED and index.sweeps % SEARCH_EVERY:
            near = align(index, scan, before, NEAR)
            if len(near.measured()) < 6:
                return near
        wide = align(index, scan, before, WIDE)
        start = slide(index, scan, wide, min(FASTEST_M_S * seconds, scan.range_m))
        return wide._replace(matches=0) if start is None else align(index, scan, start, NEAR, before)


def _clearly_better(fit: Fit, other: Fit) -> bool:
    return len(fit.agreeing) > 1.01 * len(other.agreeing) + 5
