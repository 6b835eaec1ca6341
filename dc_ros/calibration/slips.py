"""Whether a calibration has slipped, judging by the latest views.

Every few seconds the rotation and the time offset are fitted to them. One fit is noisy, so successive fits must agree,
and their mean is believed once it matches the images clearly better than what was.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from dc_ros.calibration.estimator import TURNS_AND_TIME, Effort, Estimate, glance, likeness_of, likeness_on_path, refine
from dc_ros.calibration.finding import NOTHING, Finding, State
from dc_ros.calibration.footage import Footage, Path, Scan, Trail, View
from dc_ros.calibration.mountings import other_mountings
from dc_ros.calibration.placement import ROTATION, Placement
from dc_ros.calibration.sweeps import scan_of
from dc_ros.geometry.rigid import invert, rigid, rotation_vector
from dc_ros.world.placed import Placed

VIEWS, POOLED = 14, 8  # so many views are kept, and so many fits in a run
PIXELS, RETURNS, EFFORT = 125_000, 12_000, Effort(14, 1500, 6)
CALM_S, ALERT_S = 1.4, 0.55  # between looks
FIT_S, SEARCH_S = 8.0, 300.0  # between full fits while a glance shows nothing; between searches of other mountings

VAGUE = np.radians(1.2)  # a fit with this standard deviation is ignored. Those of so few returns overstate its error
LEAST_TURN, NOTICED_TURN, PLAIN_TURN, LARGE_TURN = np.radians([0.5, 0.8, 1, 5])
LEAST_S, LARGE_S = 0.02, 0.25
APART_S = 4.0  # between fits that share no views
BETTER, MUCH_BETTER = 1.04, 1.1  # ratios of likeness
SURE = 2.5  # standard deviations by which two rotations differ


class Sight(NamedTuple):
    """A frame as it was served: its image is turned and retimed by `applied`."""

    time_s: float
    rgb: np.ndarray
    K: np.ndarray
    camera_from_lidar: np.ndarray
    placed: Placed
    applied: Finding


class _Turns:
    """A run of fits whose rotations agree."""

    def __init__(self) -> None:
        self.fits = deque[tuple[float, Estimate]](maxlen=POOLED)  # with their times
        self.believed = False

    @property
    def open(self) -> bool:
        """Whether another fit could still decide it, or make it more exact."""
        return bool(self.fits) and not (self.believed and len(self.fits) == POOLED)

    @property
    def mean(self) -> Placement:
        """Later fits count more, since the first may have views from before a knock."""
        last = self.fits[-1][1].placement
        weights = np.array([rank / fit.sigma[ROTATION] ** 2 for rank, (_, fit) in enumerate(self.fits, 1)])
        turns = np.array([fit.placement.change_from(last)[ROTATION] for _, fit in self.fits])
        change = last.change_from(last)
        change[ROTATION] = np.average(turns, axis=0, weights=weights)
        return last.moved(change)


class SlipDetector:
    """Views are kept as the camera gave them, so that they outlast a change of the correction."""

    def __init__(self) -> None:
        self.finding, self.range_m = NOTHING, 0.0
        self._views, self._scans = deque[View](maxlen=VIEWS), deque[Scan](maxlen=VIEWS)
        self._turns = _Turns()
        self._doubted_s: float | None = None  # the last fit's time offset, if it is not the one that is believed
        self._due_s, self._failures = -np.inf, 0
        self._untried: list[np.ndarray] = []
        self._fitted_s = self._searched_s = -np.inf
        self._hint: Placement | None = None  # where the next fit starts, if not at what is believed

    def take(self, sight: Sight, trail: Trail, may_look: bool = True) -> None:
        time_s = sight.time_s - sight.applied.time_offset_s
        if self._views and time_s <= self._views[-1].time_s:
            self._views.clear()
            self._scans.clear()
            self._turns, self._due_s, self._fitted_s = _Turns(), -np.inf, -np.inf
        turn = None if sight.applied is NOTHING else sight.applied.turn[:3, :3]
        self._views.append(View.of(time_s, sight.rgb, sight.K, PIXELS, turn))
        self._scans.append(scan_of(sight.placed.sweep, RETURNS))
        self.range_m = self._scans[-1].range_m
        if may_look and len(self._views) >= 0.7 * VIEWS and time_s > self._due_s and (path := trail.path()):
            calm = self._look(time_s, sight.camera_from_lidar, path)
            self._due_s = time_s + (CALM_S if calm else ALERT_S)

    def _look(self, time_s: float, stated: np.ndarray, path: Path) -> bool:
        """Whether there is nothing to follow up at once."""
        footage = Footage(list(self._views), list(self._scans), path)
        believed = Placement(self.finding.turn @ stated, self.finding.time_offset_s)
        unverified = self.finding.state is State.UNVERIFIED and self._doubted_s is None
        urgent = self._turns.open or self._clock_would_show(footage)
        settled = not (unverified or urgent or self._failures) and time_s - self._fitted_s < FIT_S
        if settled and glance(footage, believed).turned < NOTICED_TURN:
            return True
        self._fitted_s = time_s
        start, self._hint = self._hint or believed, None
        found = refine(footage, start, TURNS_AND_TIME, EFFORT)
        if found is None or found.sigma[ROTATION].max() > VAGUE:
            return self._failed(footage, believed, stated, time_s)
        if self._turns.fits and _deviations(found, self._turns.mean) > SURE:
            self._failed(footage, believed, stated, time_s)

        retimed = believed._replace(time_offset_s=self._offset_s(found, believed, footage))
        best = self._turned(found, retimed, footage, time_s)
        if not self._turns.fits or self._turns.believed:
            self._failures, self._untried = 0, []
        right = self._doubted_s is None and _angle(found.placement, believed) < LEAST_TURN
        if _angle(best, believed) > LEAST_TURN / 10 or retimed.time_offset_s != believed.time_offset_s:
            self.finding = _finding(best, stated)
        elif right and self.finding.state is State.UNVERIFIED:
            self.finding = Finding(State.RIGHT)
        slight = not self._turns.believed and _angle(found.placement, believed) < PLAIN_TURN
        return (slight or not self._turns.open) and not self._clock_would_show(footage)

    def _clock_would_show(self, footage: Footage) -> bool:
        """Whether the doubted time offset would turn some of the views against others."""
        if self._doubted_s is None:
            return False
        rates = footage.path.twists(np.array([view.time_s for view in footage.views]) + self._doubted_s)[:, 3:]
        return bool(np.ptp(rates, axis=0).max() * abs(self._doubted_s - self.finding.time_offset_s) > NOTICED_TURN)

    def _offset_s(self, found: Estimate, believed: Placement, footage: Footage) -> float:
        """The one to believe. On a straight road the fits wander, so it stays in doubt until the robot turns."""
        before_s, offset_s = self._doubted_s, found.placement.time_offset_s
        self._doubted_s = offset_s if abs(offset_s - believed.time_offset_s) > LEAST_S else None
        if before_s is None or abs(offset_s - before_s) > LEAST_S or not self._clock_would_show(footage):
            return believed.time_offset_s
        mean_s = (offset_s + before_s) / 2
        retimed, as_believed = (
            likeness_on_path(footage, found.placement._replace(time_offset_s=each_s), EFFORT)
            for each_s in (mean_s, believed.time_offset_s)
        )
        if not retimed > MUCH_BETTER * as_believed > 0:
            return believed.time_offset_s
        self._doubted_s = None
        return mean_s

    def _turned(self, found: Estimate, believed: Placement, footage: Footage, time_s: float) -> Placement:
        """What is believed, with the run's rotation once that is sure."""
        corrected = rotation_vector(self.finding.turn).any()  # then every fit counts, to keep the correction close
        departs = _angle(found.placement, believed) > LEAST_TURN and _deviations(found, believed) > SURE
        if not (corrected or departs):
            self._turns = _Turns()
            return believed
        run = self._turns
        run.fits.append((time_s, found))
        mean = run.mean._replace(time_offset_s=believed.time_offset_s)
        plain = _angle(mean, believed) > PLAIN_TURN
        self._hint = mean if _angle(mean, believed) > LARGE_TURN else self._hint
        if not run.believed and len(run.fits) > 1 and (plain or time_s - run.fits[0][0] > APART_S):
            margin = 0.99 if corrected and not plain else BETTER
            new, old = likeness_of(footage, mean, EFFORT), likeness_of(footage, believed, EFFORT)
            run.believed = new > margin * old
            hopeful = new > old and len(run.fits) < POOLED // 2  # a near miss is tried again on the next views
            self._turns, self._hint = run if run.believed or hopeful else _Turns(), None
        return mean if run.believed else believed

    def _failed(self, footage: Footage, believed: Placement, stated: np.ndarray, time_s: float) -> bool:
        """After several failures in a row, a few of the usual mistakes are tried at each look."""
        self._turns, self._failures = _Turns(), self._failures + 1
        if self._failures >= 4 and abs(time_s - self._searched_s) > SEARCH_S:
            self._searched_s, self._untried = time_s, other_mountings(stated)
        poses = [stated] * (self.finding.state is State.FAR_OFF) + self._untried[:3]
        del self._untried[:3]
        if poses:
            score, best = max((glance(footage, Placement(pose)).score, i) for i, pose in enumerate(poses))
            if score > max(1.3 * glance(footage, believed).score, 0.3):
                self._hint = Placement(poses[best])
        return self._failures > 2 and not (self._untried or self._hint)


def _finding(placement: Placement, stated: np.ndarray) -> Finding:
    turn, offset_s = placement.camera_from_lidar @ invert(stated), placement.time_offset_s
    angle = np.linalg.norm(rotation_vector(turn))
    turned, retimed = angle > 0.7 * LEAST_TURN, abs(offset_s) > 0.7 * LEAST_S
    if angle > LARGE_TURN or abs(offset_s) > LARGE_S:
        return Finding(State.FAR_OFF, turn, offset_s)
    if turned or retimed:  # an image can only be turned about the camera's centre
        return Finding(State.SLIPPED, rigid(turn[:3, :3] if turned else np.eye(3)), offset_s * retimed)
    return Finding(State.RIGHT)


def _angle(first: Placement, second: Placement) -> float:
    return float(np.linalg.norm(first.change_from(second)[ROTATION]))


def _deviations(found: Estimate, other: Placement) -> float:
    """The rotation between them, in the fit's standard deviations."""
    turn = found.placement.change_from(other)[ROTATION]
    return float(np.sqrt(turn @ np.linalg.solve(found.covariance[ROTATION, ROTATION], turn)))
