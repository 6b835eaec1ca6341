"""What a camera adds to the world. It is a weaker witness than a beam: it judges only what cameras have made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.points import transformed, within
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, kernel
from dc_ros.world.beams import AGREES, COLUMNS, SEEN_THROUGH, directions, verdicts_of
from dc_ros.world.ground import BRIDGED, polar_cells
from dc_ros.world.placed import Placed, Shape, Survey
from dc_ros.world.surfaces import CERTAIN, FOR_SEEN_THROUGH, GONE, Elements, Surfaces

BODY_MARGIN_M = 0.1
SPAN_M = F(0.03)  # how far a mark stands for its face, down and up
SAME_PLACE_M, JUST_BEHIND_M = F(0.07), F(0.3)


class Sighted(NamedTuple):
    """Points are float32, in a level frame at the camera."""

    world_from_level: np.ndarray
    things: np.ndarray  # that are well placed
    heights: np.ndarray  # of those
    floor: np.ndarray
    pixel_from_level: np.ndarray  # 3x4
    at_least_m: np.ndarray  # an image: the depth to which each pixel's ray surely gets


def sampled(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """At homogeneous pixels; 0 outside the image, and behind the camera."""
    places = np.rint(pixels[:, :2] / np.maximum(pixels[:, 2:], 1e-3)).clip(-1, image.shape[::-1]).astype(int) + 1
    return np.pad(image, 1)[places[:, 1], places[:, 0]] * (pixels[:, 2] > 0)


def off_the_ground(points: np.ndarray, world_from_own: np.ndarray, lead: Placed) -> np.ndarray:
    """Which places on the floor's plane the beams contradict, as the ground lies higher or lower there."""
    assert lead.survey
    points = transformed(invert(lead.world_from_level) @ world_from_own, points)
    heights, least, known = lead.survey.ground.heights(points)
    passed = verdicts_of(lead.survey.beams, points + F([0, 0, -0.03]), np.zeros((len(points), 2), F)) == SEEN_THROUGH
    sectors, _, reaches = polar_cells(points)
    fall_m = lead.survey.ground.falls[sectors, 0]
    return passed | ((fall_m >= 0) & (reaches > fall_m)) | ((known >= BRIDGED) & (np.abs(heights) > least))


def judge(surfaces: Surfaces, sighted: Sighted) -> None:
    """A camera's mark holds once it has been seen twice, and goes once it has been seen through twice."""
    places, _, traits = surfaces.elements
    own = np.flatnonzero(traits["sighted"] & (traits["height"] > 0))
    places = transformed(invert(sighted.world_from_level) @ surfaces.world_from_own, places[own])
    pixels = transformed(sighted.pixel_from_level, places)
    through = sampled(sighted.at_least_m, pixels) > pixels[:, 2] + SAME_PLACE_M
    again = _beside(places, sighted.things) & ~through
    hit, missed = own[again], own[~again]
    traits["strikes"][own[through]] += FOR_SEEN_THROUGH
    traits["strikes"][missed[traits["provisional"][missed]]] = GONE
    traits["strikes"][hit], traits["provisional"][hit], traits["hits"][hit] = 0, False, CERTAIN


def news(sighted: Sighted, present: Sequence[Placed], shape: Shape) -> Elements:
    """The floor; and the things that no beam has found or passed through, but for the robot's own body."""
    chosen, box = np.flatnonzero(sighted.heights >= shape.limits.step_m), shape.box
    for placed in present:
        assert placed.survey
        points = transformed(invert(placed.world_from_level) @ sighted.world_from_level, sighted.things[chosen])
        heights, least, _ = placed.survey.ground.heights(points)
        untold = verdicts_of(placed.survey.beams, points, np.full((len(points), 2), SPAN_M)) > AGREES
        chosen = chosen[untold & (heights >= least) & ~_on_a_face(points, placed.survey, shape.height_m)]
    if box is not None and (base := present[0].rig.base):
        base_from_level = invert(present[0].world_from_lidar @ base.lidar_from_base) @ sighted.world_from_level
        inside = within(
            transformed(base_from_level, sighted.things[chosen]), box[0] - BODY_MARGIN_M, box[1] + BODY_MARGIN_M
        )
        chosen = chosen[~inside]
    new, count = Elements.at(np.r_[sighted.things[chosen], sighted.floor]), len(chosen)
    new.down_up[:count], new.traits["height"][:count] = SPAN_M, sighted.heights[chosen]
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
