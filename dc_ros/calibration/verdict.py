"""Whether a given placement is right, wrong, or beyond what the footage can show."""

from collections.abc import Sequence
from enum import Enum, IntEnum, auto
from typing import NamedTuple

import numpy as np

from dc_ros.calibration.estimator import RIG_AND_LENS, Effort, Estimate, likeness_of, refine, search
from dc_ros.calibration.footage import Footage
from dc_ros.calibration.placement import ROTATION, TIME, TRANSLATION, ZOOM, Placement, quantities

TOLERANCE = quantities(translation=0.1, rotation=np.radians(0.5), zoom=0.02, time=0.02)
SURE = 4  # standard deviations beyond the tolerance, for a rig to be called wrong
BETTER = 1.02  # and so much better must the estimate fit than what was given
EFFORT = Effort(60, 1500, 10)

_TRANSLATION, _TIME = quantities(translation=1) > 0, quantities(time=1) > 0
_EXTRINSICS = quantities(translation=1, rotation=1) > 0


class Verdict(IntEnum):
    """The values are exit statuses."""

    RIGHT = 0
    WRONG = 1
    UNVERIFIED = 3


class Part(Enum):
    INTRINSICS = auto()
    EXTRINSICS = auto()
    CLOCK = auto()
    CLOCK_OR_TRANSLATION = auto()  # along the way travelled, at one speed


class Judgement(NamedTuple):
    verdict: Verdict
    found: Estimate | None = None
    blamed: tuple[Part, ...] = ()


def judge(footage: Footage, given: Placement, others: Sequence[np.ndarray] = (), effort: Effort = EFFORT) -> Judgement:
    """`others` are mountings to try, besides the usual mistakes."""
    found = refine(footage, given, effort=effort)
    if not (found and _is_right(found)) and (start := search(footage, given, others)) is not given:
        found = max(found, refine(footage, start, effort=effort), key=lambda each: each.likeness if each else 0)
    lens = refine(footage, found.placement if found else given, RIG_AND_LENS, effort)
    if lens and _beyond(lens, given, quantities(zoom=1) > 0) and lens.likeness > (found.likeness if found else 0):
        return Judgement(Verdict.WRONG, lens, (Part.INTRINSICS,))
    if found is None:
        return Judgement(Verdict.UNVERIFIED)
    if _beyond(found, given, _EXTRINSICS | _TIME) and found.likeness > BETTER * likeness_of(footage, given, effort):
        return Judgement(Verdict.WRONG, found, _blamed(found, given))
    fair_lens = lens is None or abs(lens.placement.zoom) < TOLERANCE[ZOOM] + 2 * lens.sigma[ZOOM]
    right = found.start is given and _is_right(found) and fair_lens
    return Judgement(Verdict.RIGHT if right else Verdict.UNVERIFIED, found)


def _beyond(found: Estimate, given: Placement, among: np.ndarray) -> bool:
    """Whether no rig within the tolerance of `given` explains those quantities, whatever the others are."""
    change = found.placement.change_from(given)[among]
    allowed = (SURE**2 * found.covariance + np.diag(TOLERANCE**2))[among][:, among]
    return bool(change @ np.linalg.solve(allowed, change) > 1)


def _blamed(found: Estimate, given: Placement) -> tuple[Part, ...]:
    parts = [
        part for part, among in ((Part.EXTRINSICS, _EXTRINSICS), (Part.CLOCK, _TIME)) if _beyond(found, given, among)
    ]
    if parts:
        return tuple(parts)
    by_clock = found._replace(start=given).holding(_TRANSLATION).placement.change_from(given)
    return (Part.CLOCK_OR_TRANSLATION if abs(by_clock[TIME]) > TOLERANCE[TIME] else Part.EXTRINSICS,)


def _is_right(found: Estimate) -> bool:
    """Rotation and clock are judged as if the translation were right, and the reverse: a short drive mixes them up."""

    def within(estimate: Estimate, part: slice, deviations: float, margin: float) -> bool:
        off, tolerance = np.linalg.norm(estimate.placement.change_from(estimate.start)[part]), TOLERANCE[part][0]
        return bool(off + deviations * estimate.sigma[part].max() < margin * tolerance)

    in_place = found.holding(_TRANSLATION)
    return (
        within(in_place, ROTATION, 2, 1.4)
        and within(in_place, slice(TIME, TIME + 1), 2, 1.25)
        and within(found.holding(_TIME), TRANSLATION, 1, 1.7)
        and not _beyond(found, found.start, _EXTRINSICS | _TIME)
    )
