"""What a camera adds to the world. It is a weaker witness than a beam: it judges only what cameras have made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.points import transformed, within
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, kernel
from dc_ros.world.beams import AGREES, COLUMNS, SEEN_THROUGH, beams_of, directions, no_field, verdicts_of
from dc_ros.world.ground import BRIDGED
from dc_ros.world.placed import Placed, Shape, Survey
from dc_ros.world.surfaces import CERTAIN, FOR_SEEN_THROUGH, GONE, Elements, Surfaces

BODY_MARGIN_M = 0.1
SAME_PLACE_M, JUST_BEHIND_M = F(0.07), F(0.3)


class Sighted(NamedTuple):
    """Points are float32, in a level frame at the camera."""

    world_from_level: np.ndarray
    points: np.ndarray  # how far its rays get, at least
    heights: np.ndarray  # of those that are things and well placed; 0 for the others
    floor: np.ndarray


def off_the_ground(points: np.ndarray, world_from_own: np.ndarray, lead: Placed) -> np.ndarray:
    """Which places on the floor's plane the beams contradict, as the ground lies higher or lower there."""
    assert lead.survey
    points = transformed(invert(lead.world_from_level) @ world_from_own, points)
    heights, least, known = lead.survey.ground.heights(points)
    passed = verdicts_of(lead.survey.beams, points + F([0, 0, -0.03]), np.zeros((len(points), 2), F)) == SEEN_THROUGH
    return passed | ((known >= BRIDGED) & (np.abs(heights) > least))


def judge(surfaces: Surfaces, sighted: Sighted) -> np.ndarray:
    """A camera's mark holds once it has been seen twice. Gives the spans of the sighted points."""
    beams, spans = beams_of(sighted.points, no_field(), np.eye(4))
    places, down_up, traits = surfaces.elements
    own = np.flatnonzero(traits["sighted"] & (traits["height"] > 0))
    level_from_own = invert(sighted.world_from_level) @ surfaces.world_from_own
    places = transformed(level_from_own, places[own])
    again = _beside(places, sighted.points[sighted.heights > 0])
    hit, missed = own[again], own[~again]
    traits["strikes"][own[verdicts_of(beams, places, down_up[own]) == SEEN_THROUGH]] += FOR_SEEN_THROUGH
    traits["strikes"][missed[traits["provisional"][missed]]] = GONE
    traits["strikes"][hit], traits["provisional"][hit], traits["hits"][hit] = 0, False, CERTAIN
    return spans.down_up


def news(sighted: Sighted, down_up: np.ndarray, present: Sequence[Placed], shape: Shape) -> Elements:
    """The floor; and the things that no beam has found or passed through, but for the robot's own body."""
    chosen, box = np.flatnonzero(sighted.heights >= shape.limits.step_m), shape.box
    for placed in present:
        assert placed.survey
        points = transformed(invert(placed.world_from_level) @ sighted.world_from_level, sighted.points[chosen])
        heights, least, _ = placed.survey.ground.heights(points)
        untold = verdicts_of(placed.survey.beams, points, down_up[chosen]) > AGREES
        chosen = chosen[untold & (heights >= least) & ~_on_a_face(points, placed.survey, shape.height_m)]
    if box is not None and (base := present[0].rig.base):
        base_from_level = invert(present[0].world_from_lidar @ base.lidar_from_base) @ sighted.world_from_level
        inside = within(
            transformed(base_from_level, sighted.points[chosen]), box[0] - BODY_MARGIN_M, box[1] + BODY_MARGIN_M
        )
        chosen = chosen[~inside]
    new, count = Elements.at(np.r_[sighted.points[chosen], sighted.floor]), len(chosen)
    new.down_up[:count], new.traits["height"][:count] = down_up[chosen], sighted.heights[chosen]
    new.traits["provisional"][:count], new.traits["sighted"] = True, True
    return new


def _on_a_face(points: np.ndarray, survey: Survey, height_m: float) -> np.ndarray:
    """Which lie, seen from above, at or just behind an obstacle that the sweep has hit. The beam's place stands."""
    _, columns, reaches = directions(survey.returns[(survey.heights > 0) & (survey.heights <= height_m)])
    nearest = np.full(COLUMNS, np.inf, F)
    np.minimum.at(nearest, columns, reaches)
    _, columns, reaches = directions(points)
    behind = reaches - nearest[(columns + np.arange(-1, 2)[:, None]) % COLUMNS]
    return ((behind > -SAME_PLACE_M) & (behind < JUST_BEHIND_M)).any(axis=0)


@kernel
def _beside(places: np.ndarray, points: np.ndarray) -> np.ndarray:
    found = np.zeros(len(places), np.bool_)
    for i in range(len(places)):
        x, y, z = places[i, 0], places[i, 1], places[i, 2]
        for j in range(len(points)):
            if (points[j, 0] - x) ** 2 + (points[j, 1] - y) ** 2 + (points[j, 2] - z) ** 2 < SAME_PLACE_M**2:
                found[i] = True
                break
    return found
