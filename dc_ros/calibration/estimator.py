"""From a rough placement, or none, to the one that the footage shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dc_ros.calibration.fit import Fit
from dc_ros.calibration.footage import Footage
from dc_ros.calibration.mountings import other_mountings
from dc_ros.calibration.pairs import Pair, choose_pairs, spread
from dc_ros.calibration.placement import Placement, quantities

TURNS = quantities(rotation=1) > 0
TURNS_AND_TIME = quantities(rotation=1, time=1, stride=1) > 0
RIG = quantities(translation=1, rotation=1, time=1, stride=1) > 0
RIG_AND_LENS = quantities(1, 1, 1, 1, 1) > 0

FEWEST_PAIRS, FEWEST_POINTS, LEAST_LIKENESS = 6, 3000, 0.2
LOOSE = 2.5  # the slack at which the odometry's own errors hardly matter
# No number of frames averages out the errors of the lens's model and of the LiDAR's own calibration.
FLOOR = quantities(0.006, np.radians(0.045), 0.002, 0.001, 0.001)
SHOWN = quantities(0.07, np.radians(0.4), np.inf, 0.02, np.inf)  # with a larger standard deviation, it is left alone
TURNING = np.radians(1)  # between a pair's views, on average
USUAL_ERROR = quantities(0.1, np.radians(3), np.inf, 0.02, np.inf)
OTHER_OFFSETS_S = (-0.3, -0.15, 0.15, 0.3)


class Effort(NamedTuple):
    pairs: int
    points: int  # a pair, at the finest level
    steps: int  # at each of the fine levels


THOROUGH, QUICK = Effort(100, 2000, 12), Effort(24, 700, 6)


class Estimate(NamedTuple):
    placement: Placement
    covariance: np.ndarray  # of a change to it; zero for what was not free
    free: np.ndarray
    start: Placement
    likeness: float
    pairs: int

    @property
    def sigma(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal().clip(0))

    def holding(self, held: np.ndarray) -> "Estimate":
        """What it would be if the quantities marked `held` were known to be as they were at the start."""
        held, change = held & self.free, self.placement.change_from(self.start)
        gain = np.linalg.solve(self.covariance[held][:, held], self.covariance[held]).T
        placement = self.start.moved((change - gain @ change[held]) * ~held)
        covariance = (self.covariance - gain @ self.covariance[held]) * np.outer(~held, ~held)
        return self._replace(placement=placement, covariance=covariance, free=self.free & ~held)


class Glance(NamedTuple):
    score: float  # the likeness, marked down where few returns are in view
    turned: float  # radians from the start


def refine(footage: Footage, start: Placement, free: np.ndarray = RIG, effort: Effort = THOROUGH) -> Estimate | None:
    """The nearest fit, from up to about 15 degrees away. None where the rig hardly moves, or nothing fits."""
    fit = _fitted(footage, start, free, effort)
    return _estimate(fit, free, effort, LOOSE) if fit else None


def likeness_of(footage: Footage, placement: Placement, effort: Effort = THOROUGH) -> float:
    """How well that placement fits as it is."""
    fit = _fitted(footage, placement, quantities(stride=1) > 0, effort)
    return fit.likeness if fit else 0.0


def likeness_on_path(footage: Footage, placement: Placement, effort: Effort) -> float:
    """The same, if the odometry is believed. A pair that may slip from it hides most of a wrong time offset."""
    pairs = choose_pairs(footage, placement.time_offset_s, effort.pairs)
    if len(pairs) < FEWEST_PAIRS:
        return 0.0
    fit = Fit(pairs, footage.path, placement)
    fit.run(-1, effort.points, quantities(stride=1) > 0, 3, slack=0.1)
    return fit.likeness


def glance(footage: Footage, start: Placement) -> Glance:
    """A quick fit of the rotation, good to about half a degree."""
    pairs = choose_pairs(footage, start.time_offset_s, 8)
    return _glance(pairs, footage, start, 2) if len(pairs) >= FEWEST_PAIRS else Glance(0.0, 0.0)


def search(footage: Footage, given: Placement, others: Sequence[np.ndarray] = ()) -> Placement:
    """The placement to refine: the given one, unless one of `others` or a usual mistake for it fits clearly better."""
    pairs = choose_pairs(footage, given.time_offset_s, QUICK.pairs)
    if len(pairs) < FEWEST_PAIRS:
        return given
    starts = [given._replace(camera_from_lidar=pose) for pose in (*others, *other_mountings(given.camera_from_lidar))]
    # Many mountings end at the same fit, some from a quarter turn away. The nearest of those go first.
    starts.sort(key=lambda start: np.dot(_glance(spread(pairs, 12), footage, start, 2), (-1, 0.05)))
    starts[5:] = [given._replace(time_offset_s=given.time_offset_s + offset_s) for offset_s in OTHER_OFFSETS_S]
    scores = [_glance(pairs, footage, start, 3).score for start in starts]
    if max(scores) < 1.15 * max(_glance(pairs, footage, given, 3).score, 0.05):
        return given

    def distance(start: Placement) -> float:
        found = refine(footage, start, effort=QUICK)
        return float(np.linalg.norm(found.placement.change_from(start) / USUAL_ERROR)) if found else np.inf

    # Mountings that differ in translation alone score alike. The likeliest mistake leaves the least to be fitted.
    return min((start for start, score in zip(starts, scores, strict=True) if score > 0.95 * max(scores)), key=distance)


def final(footage: Footage, found: Estimate) -> Estimate | None:
    """Fitted again as closely as may be, and with only what the footage shows."""
    pairs = choose_pairs(footage, found.placement.time_offset_s, THOROUGH.pairs)
    if len(pairs) < FEWEST_PAIRS:
        return None
    fit, levels, slack = Fit(pairs, footage.path, found.start), len(pairs[0].first.levels), LOOSE

    def again(estimate: Estimate, slack: float) -> Estimate | None:
        fit.placement = estimate.placement
        for level in range(max(levels - 3, 0), levels - 1):
            fit.run(level, QUICK.points, estimate.free & (quantities(stride=1) > 0), 3, slack)
        return _estimate(fit, estimate.free, THOROUGH, slack)

    # Exact odometry shows the lever arm in turns better than the scene does. Odometry that is not spoils the match.
    loose = again(found, LOOSE) or found
    turning = np.mean([pair.turn for pair in pairs]) > TURNING
    for tighter in (0.3, 0.1, 0.05) if turning and footage.from_tf else ():
        tight = again(found, tighter)
        if not (tight and tight.likeness > 0.96 * loose.likeness and _agrees(tight, loose)):
            break
        found, slack = tight, tighter
    if slack < LOOSE and abs(found.placement.stride) < 0.008:  # as exact in scale, then
        found = found.holding(quantities(stride=1) > 0)
    last = again(_only_shown(found), slack)
    if last is None:
        return None
    # The odometry's frame may be off, too. So the bounds reach to what the scene alone shows.
    doubt = last.placement.change_from(loose.placement) * last.free * (slack < LOOSE) / 2
    exact = last.start.moved(last.placement.change_from(last.start) * last.free)
    return last._replace(placement=exact, covariance=last.covariance + np.outer(doubt, doubt))


def _only_shown(found: Estimate) -> Estimate:
    """Without the quantities that are vague, and without a translation that the footage does not contradict."""
    translation = quantities(translation=1) > 0
    # Travel at one speed shows only the sum of a translation and a time offset. Clocks are wrong more often.
    for among in (translation, found.free):
        while True:
            unproven = np.abs(found.placement.change_from(found.start)) < 3 * found.sigma
            if (doubt := found.sigma / SHOWN * among * unproven).max() <= 1:
                break
            found = found.holding(doubt == doubt.max())
    moved = translation & found.free
    change, covariance = found.placement.change_from(found.start)[moved], found.covariance[moved][:, moved]
    contradicted = change @ np.linalg.solve(covariance + 0.015**2 * np.eye(len(change)), change) > 3**2
    return found if contradicted else found.holding(translation)


def _glance(pairs: list[Pair], footage: Footage, start: Placement, levels: int) -> Glance:
    fit = Fit(pairs, footage.path, start)
    _descend(fit, range(min(levels, len(pairs[0].first.levels))), TURNS, QUICK)
    turned = float(np.linalg.norm(fit.placement.change_from(start)))
    return Glance(fit.likeness * fit.points / (fit.points + 40 * len(pairs)), turned)


def _agrees(estimate: Estimate, other: Estimate) -> bool:
    change = estimate.placement.change_from(other.placement)[other.free]
    return bool(change @ np.linalg.solve(other.covariance[other.free][:, other.free], change) < 3**2)


def _fitted(footage: Footage, start: Placement, free: np.ndarray, effort: Effort) -> Fit | None:
    pairs = choose_pairs(footage, start.time_offset_s, effort.pairs)
    if len(pairs) < FEWEST_PAIRS:
        return None
    fit = Fit(pairs, footage.path, start)
    _descend(fit, range(len(pairs[0].first.levels)), free, effort)
    return fit


def _descend(fit: Fit, levels: range, free: np.ndarray, effort: Effort) -> None:
    """Coarse levels reach far but show little, so there the odometry is believed and the translation is held."""
    for level in levels:
        points = min(400 << level, effort.points)
        if level == 0:
            fit.run(level, points, free & TURNS, 6, slack=0.2)
        if level < min(2, len(fit.pairs[0].first.levels) - 1):
            fit.run(level, points, free & TURNS_AND_TIME, 6, slack=(0.3, 0.8)[level])
        else:
            fit.run(level, points, free, effort.steps, LOOSE)


def _estimate(fit: Fit, free: np.ndarray, effort: Effort, slack: float) -> Estimate | None:
    """A last run at the finest level. A fit that is still on its way is as unsure as it moves."""
    fit.run(-1, effort.points, free, effort.steps // 2, slack)
    before = fit.placement
    fit.run(-1, effort.points, free, effort.steps // 2 + 2, slack)
    if fit.points < FEWEST_POINTS or not fit.likeness > LEAST_LIKENESS:
        return None
    drift = fit.placement.change_from(before) * free
    covariance = fit.covariance() + np.outer(drift, drift) + np.diag(FLOOR**2 * free)
    return Estimate(fit.placement, covariance, free, fit.start, fit.likeness, len(fit.pairs))
