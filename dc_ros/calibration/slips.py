"""Whether a calibration has slipped, judging by the latest views.

Every few seconds the rotation and the time offset are fitted to them. The detector changes its mind only
when successive fits agree, and match the images clearly better than what it believed.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from dc_ros.calibration.estimator import TURNS_AND_TIME, Effort, Estimate, glance, likeness_of, refine
from dc_ros.calibration.finding import NOTHING, Finding, State
from dc_ros.calibration.footage import Footage, Path, Scan, Trail, View
from dc_ros.calibration.mountings import other_mountings
from dc_ros.calibration.placement import ROTATION, TIME, Placement
from dc_ros.calibration.sweeps import scan_of
from dc_ros.geometry.rigid import invert, rigid, rotation_vector
from dc_ros.scene.scene import Placed

VIEWS = 14
PIXELS, RETURNS, EFFORT = 125_000, 12_000, Effort(14, 1000, 6)
CALM_S, ALERT_S = 1.4, 0.55  # between looks
FIT_S, SEARCH_S = 8.0, 300.0  # between full fits while a glance shows nothing; between searches of other mountings

VAGUE = np.radians(1.2)  # a fit with this standard deviation is ignored. Those of so few returns overstate its error
LEAST_TURN, PLAIN_TURN, LARGE_TURN = np.radians([0.5, 1, 5])
LEAST_S, LARGE_S = 0.02, 0.25
APART_S = 4.0  # between fits that share no views
BETTER, MUCH_BETTER = 1.04, 1.1  # ratios of likeness


class Sight(NamedTuple):
    """A frame as it was served: its image is turned and retimed by `applied`."""

    time_s: float
    rgb: np.ndarray
    K: np.ndarray
    camera_from_lidar: np.ndarray
    placed: Placed
    applied: Finding


class SlipDetector:
    def __init__(self) -> None:
        self.finding, self.range_m = NOTHING, 0.0
        self._views, self._scans, self._applied = deque[View](maxlen=VIEWS), deque[Scan](maxlen=VIEWS), NOTHING
        self._suspicions: list[tuple[float, Placement]] = []  # successive fits that agree, with their times
        self._due_s, self._failures = -np.inf, 0
        self._untried: list[np.ndarray] = []
        self._fitted_s = self._searched_s = -np.inf
        self._hint: Placement | None = None  # where the next fit starts, if not at what is believed

    def take(self, sight: Sight, trail: Trail, may_look: bool = True) -> None:
        if self._views and not (
            _same_correction(sight.applied, self._applied) and sight.time_s > self._views[-1].time_s
        ):
            self._views.clear()
            self._scans.clear()
            self._suspicions, self._due_s, self._fitted_s = [], -np.inf, -np.inf
        self._applied = sight.applied
        self._views.append(View.of(sight.time_s, sight.rgb, sight.K, PIXELS))
        self._scans.append(scan_of(sight.placed.sweep, RETURNS))
        self.range_m = self._scans[-1].range_m
        if may_look and len(self._views) >= 0.7 * VIEWS and sight.time_s > self._due_s and (path := trail.path()):
            calm = self._look(sight, path)
            self._due_s = sight.time_s + (CALM_S if calm else ALERT_S)

    def _look(self, sight: Sight, path: Path) -> bool:
        """Whether there is nothing to follow up at once."""
        footage, applied = Footage(list(self._views), list(self._scans), path), sight.applied
        believed = Placement(
            invert(applied.turn) @ self.finding.turn @ sight.camera_from_lidar,
            self.finding.time_offset_s - applied.time_offset_s,
        )
        settled = self.finding.state is not State.UNVERIFIED and not (self._suspicions or self._failures)
        if settled and sight.time_s - self._fitted_s < FIT_S and glance(footage, believed).turned < 0.8 * PLAIN_TURN:
            return True
        self._fitted_s = sight.time_s
        start, self._hint = self._hint or believed, None
        found = refine(footage, start, TURNS_AND_TIME, EFFORT)
        if found is None or found.sigma[ROTATION].max() > VAGUE:
            return self._failed(footage, believed, sight)

        suspected = self._departure(found, believed, footage)
        if suspected is None:
            self._suspicions, self._failures, self._untried = [], 0, []
            if self.finding.state is State.UNVERIFIED and _angle(found.placement, believed) < LEAST_TURN:
                self.finding = Finding(State.RIGHT)
            return True
        if self._suspicions and not _agree(suspected, self._suspicions[-1][1], found):
            self._failed(footage, believed, sight)
        self._suspicions.append((sight.time_s, suspected))
        self._hint = suspected if _angle(suspected, believed) > LARGE_TURN else self._hint
        plain = _angle(suspected, believed) > PLAIN_TURN or abs(suspected.change_from(believed)[TIME]) > LEAST_S
        if len(self._suspicions) < 2 or not (plain or sight.time_s - self._suspicions[0][0] > APART_S):
            return not plain
        changes = [each.change_from(suspected) for _, each in self._suspicions]
        suspected = suspected.moved(np.average(changes, axis=0, weights=(1, 2) if len(changes) == 2 else None))
        margin = 0.99 if self.finding.state is State.SLIPPED and not plain else BETTER
        matters = (
            _angle(suspected, believed) > LEAST_TURN / 4 or abs(suspected.change_from(believed)[TIME]) > LEAST_S / 2
        )
        if matters and likeness_of(footage, suspected, EFFORT) > margin * likeness_of(footage, believed, EFFORT):
            self._conclude(suspected, sight)
        self._suspicions, self._hint, self._failures = [], None, 0
        return True

    def _departure(self, found: Estimate, believed: Placement, footage: Footage) -> Placement | None:
        """What is believed, with the fit's rotation and time offset where those surely differ. None if neither does."""
        corrected = self.finding.state is State.SLIPPED  # then every fit counts, to keep the correction close
        turned = corrected or (
            _angle(found.placement, believed) > LEAST_TURN and _deviations(found.placement, believed, found) > 2.5
        )
        # On a straight road the time offset wanders, as it hardly matters there. So it must improve the match itself.
        offset_s, on_time = (
            found.placement.time_offset_s,
            found.placement._replace(time_offset_s=believed.time_offset_s),
        )
        retimed = abs(offset_s - believed.time_offset_s) > max(LEAST_S, 2 * found.sigma[TIME])
        retimed = retimed and found.likeness > MUCH_BETTER * likeness_of(footage, on_time, EFFORT)
        if not (turned or retimed):
            return None
        return Placement(
            (found.placement if turned else believed).camera_from_lidar, offset_s if retimed else believed.time_offset_s
        )

    def _conclude(self, placement: Placement, sight: Sight) -> None:
        turn = sight.applied.turn @ placement.camera_from_lidar @ invert(sight.camera_from_lidar)
        angle, offset_s = np.linalg.norm(rotation_vector(turn)), sight.applied.time_offset_s + placement.time_offset_s
        turned, retimed = angle > 0.7 * LEAST_TURN, abs(offset_s) > 0.7 * LEAST_S
        if angle > LARGE_TURN or abs(offset_s) > LARGE_S:
            self.finding = Finding(State.FAR_OFF, turn, offset_s)
        elif turned or retimed:  # an image can only be turned about the camera's centre
            self.finding = Finding(State.SLIPPED, rigid(turn[:3, :3] if turned else np.eye(3)), offset_s * retimed)
        else:
            self.finding = Finding(State.RIGHT)
        self._failures, self._untried = 0, []

    def _failed(self, footage: Footage, believed: Placement, sight: Sight) -> bool:
        """After several failures in a row, a few of the usual mistakes are tried at each look."""
        self._suspicions, self._failures = [], self._failures + 1
        if self._failures >= 4 and abs(sight.time_s - self._searched_s) > SEARCH_S:
            self._searched_s, self._untried = sight.time_s, other_mountings(sight.camera_from_lidar)
        poses = [sight.camera_from_lidar] * (self.finding.state is State.FAR_OFF) + self._untried[:3]
        del self._untried[:3]
        if poses:
            score, best = max((glance(footage, Placement(pose)).score, i) for i, pose in enumerate(poses))
            if score > max(1.3 * glance(footage, believed).score, 0.3):
                self._hint = Placement(poses[best])
        return self._failures > 2 and not (self._untried or self._hint)


def _same_correction(first: Finding, second: Finding) -> bool:
    return np.array_equal(first.turn, second.turn) and first.time_offset_s == second.time_offset_s


def _angle(first: Placement, second: Placement) -> float:
    return float(np.linalg.norm(first.change_from(second)[ROTATION]))


def _deviations(first: Placement, second: Placement, found: Estimate) -> float:
    """The rotation between them, in the fit's standard deviations."""
    turn = first.change_from(second)[ROTATION]
    return float(np.sqrt(turn @ np.linalg.solve(found.covariance[ROTATION, ROTATION], turn)))


def _agree(first: Placement, second: Placement, found: Estimate) -> bool:
    return _deviations(first, second, found) < 1.5 and abs(first.time_offset_s - second.time_offset_s) < LEAST_S
