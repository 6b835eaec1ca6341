"""The world: each sweep adds its evidence, and every output is a view of it."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.points import thinned, transformed, within
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, kernel
from dc_ros.limits import MAX_POINTS
from dc_ros.world import terrain
from dc_ros.world.beams import Beams, Spans, beams_of, no_field, widen_field
from dc_ros.world.floor import Floor, Plane, level_frame
from dc_ros.world.gravity import Gravity
from dc_ros.world.ground import BRIDGED, SEEN, Ground, Limits, add_lowest, find_ground, no_lowest
from dc_ros.world.placed import Placed, Survey
from dc_ros.world.poses import Tracking
from dc_ros.world.surfaces import GONE, Elements, Grain, Surfaces
from dc_ros.world.tracker import Tracker

SURVEYED, KEPT = 130_000, 40_000  # of a sweep's returns, at most
GRAIN = Grain(side_m=0.04, finest_within_m=16.0, averaging=False)
HELD_M = F(8)  # obstacles are held within this distance
GROUND_HELD_M, GROUND_WITHIN_M = 5.0, F(5)  # of travel, after which the poses have drifted; and of the robot
WIDEST_VIEW = F(0.5)  # the cosine of the angle from a camera's axis
SOLID = np.array([0.5, -0.03], F)  # the span of the ground: no beam passes beneath it
TWISTED_M = 0.1  # how far the floor may be off in a sweep whose motion TF had wrong, as on the foot of a ramp
LEAST_REFLECTIONS = 10
REACH = np.array([[-1000.0] * 3, [1000.0] * 3])  # of any LiDAR
MOST_ELEMENTS = 400_000
DRIVING_M_S = 0.1
SKEWED_M_S = 1.0  # sweeps that were taken this fast, before the velocity was known, are of no use


class Shape(NamedTuple):
    """What the robot is, and what it can drive over."""

    limits: Limits
    box: np.ndarray | None = None  # [2, 3]: its body's corners, in the frame on the floor
    min_range_m: float = 0.0  # what is nearer to a camera is its body too


class World:
    def __init__(self, memory_s: float) -> None:
        """`memory_s` is for how many seconds of driving all that was measured is kept. With 0, nothing is."""
        self._memory_s, self.tracker, self.surfaces = memory_s, Tracker(memory_s > 0), Surfaces(GRAIN)
        self.started_ns = 0
        self._floors: dict[str, Floor] = defaultdict(Floor)
        self._fields: dict[str, np.ndarray] = defaultdict(no_field)
        self._floor = Plane(np.array([0.0, 0, 1]), None)  # in the lead's frame
        self._gravity = Gravity()
        self._odometer: deque[tuple[float, float, float]] = deque()  # seconds of driving, metres, and the time

    def add(self, placed: Placed, shape: Shape) -> None:
        before = self.tracker.lead
        self.tracker.locate(placed)
        placed.returns = placed.deskewed(MAX_POINTS)
        if placed.fix is None:
            return
        if placed.leads:
            self._advance(before, placed)
        if placed.tracking is Tracking.CONTRADICTED:
            shape = shape._replace(limits=shape.limits._replace(step_m=max(shape.limits.step_m, TWISTED_M)))
        lidar_from_level, floor = self._level(placed, shape)
        pose, time_s = placed.world_from_lidar @ lidar_from_level, self.time_s(placed)
        places = self.surfaces.places_in(pose)
        placed.survey, spans = self._survey(placed, shape, lidar_from_level, floor, places)
        self._remember(placed, placed.survey, spans, pose, places, time_s)

    def time_s(self, placed: Placed) -> float:
        """As an element has it."""
        return float(F((placed.middle_ns - self.started_ns) / 1e9))

    def _advance(self, before: Placed | None, lead: Placed) -> None:
        twist = lead.motion.twist
        skewed = before and before.motion.twist is None and twist is not None and np.linalg.norm(twist) > SKEWED_M_S
        if before is None or lead.started_ns != self.started_ns or skewed or not self._memory_s:
            self.surfaces, self.started_ns, self._odometer = Surfaces(GRAIN), lead.started_ns, deque([(0.0, 0.0, 0.0)])
            return
        (driven_s, travel_m, last_s), time_s = self._odometer[-1], self.time_s(lead)
        step_m = float(np.linalg.norm(lead.world_from_lidar[:3, 3] - before.world_from_lidar[:3, 3]))
        if step_m > DRIVING_M_S * (time_s - last_s) * 0.3 and lead.lidar == before.lidar:
            self._odometer.append((driven_s + min(time_s - last_s, step_m / DRIVING_M_S), travel_m + step_m, time_s))
        else:
            self._odometer[-1] = driven_s, travel_m, time_s
        while self._odometer[0][0] < driven_s - self._memory_s:
            self._odometer.popleft()

    @property
    def recent_m(self) -> float:
        """What the odometer read `memory_s` of driving ago. Waiting makes nothing older."""
        return float(F(self._odometer[0][1]))

    def _level(self, placed: Placed, shape: Shape) -> tuple[np.ndarray, Plane]:
        """lidar_from_level and the floor. It also takes the robot's box out of the sweep."""
        base, cameras, lead_from_lidar = placed.rig
        if shape.box is not None and base:
            placed.returns[within(transformed(invert(base.lidar_from_base), placed.returns), *shape.box)] = np.nan
        if lead_from_lidar is None:
            camera_up = -cameras[0][1, :3] if cameras else None
            floor = self._floor = self._floors[placed.lidar].update(placed.returns, base, camera_up)
        else:
            floor = self._floor.seen_from(invert(lead_from_lidar))
        up = floor.up if base is None else self._gravity.up(placed, floor.up)
        return level_frame(up, *np.eye(3)[:2]), floor

    def _survey(
        self, placed: Placed, shape: Shape, lidar_from_level: np.ndarray, floor: Plane, places: np.ndarray
    ) -> tuple[Survey, Spans]:
        field, near_m = self._fields[placed.lidar], shape.min_range_m
        widen_field(field, thinned(placed.sweep.points, 4000))
        used = within(placed.returns, *REACH)
        for camera in placed.rig.cameras:
            used &= ~within(transformed(camera, placed.returns), *np.array([[-1, -1, 0], [1, 1, 1]]) * near_m)
        indices = thinned(np.flatnonzero(used), SURVEYED)
        points = transformed(invert(lidar_from_level), placed.returns.take(indices, axis=0))
        x, y, z = floor.up @ lidar_from_level[:3, :3]
        plane = None if floor.height_m is None else np.array([-floor.height_m * z, -x / z, -y / z])
        beams, spans = beams_of(points, field, lidar_from_level)
        ground = self._ground(points, beams, spans, places, plane, shape.limits)
        wet, shares = terrain.reflections(points, beams, ground)
        if mended := len(wet) >= LEAST_REFLECTIONS:
            points[wet] *= shares[:, None]
            placed.returns[indices[wet]] *= shares[:, None]
            beams, spans = beams_of(points, field, lidar_from_level)
        self.surfaces.judge(placed.lidar, self.time_s(placed), beams, places)
        if mended or (ground.falls[:, 0] >= 0).any():  # without the earlier ground that this sweep has seen through
            ground = self._ground(points, beams, spans, places, plane, shape.limits)
        brinks, edges = terrain.drops(points, ground, float(ground.level[0, 0]))
        return Survey(lidar_from_level, floor, beams, ground, points, ground.raised(points), brinks, edges), spans

    def _ground(
        self,
        points: np.ndarray,
        beams: Beams,
        spans: Spans,
        places: np.ndarray,
        plane: np.ndarray | None,
        limits: Limits,
    ) -> Ground:
        least = terrain.least_heights(points, spans, beams, 0.0 if plane is None else plane[0], limits.step_m)
        if plane is None:  # no floor has been seen, so nothing is ground
            return Ground.flat(float(points[:, 2].min(initial=0)) - 0.3 - limits.step_m, least)
        lowest = no_lowest()
        add_lowest(lowest, places, self.surfaces.elements.down_up, self.surfaces.is_ground())
        add_lowest(lowest, points, spans.down_up, np.ones(len(points), np.bool_))
        return find_ground(lowest, least, plane, limits)

    def _remember(
        self, placed: Placed, survey: Survey, spans: Spans, pose: np.ndarray, places: np.ndarray, time_s: float
    ) -> None:
        surfaces, travel_m = self.surfaces, self._odometer[-1][1]
        _pave(surfaces.elements.traits, places, survey.ground)

        chosen = thinned(np.arange(len(survey.returns)), KEPT)
        points, spans = survey.returns.take(chosen, axis=0), Spans(*(each.take(chosen, axis=0) for each in spans))
        movers, doubtful = surfaces.novelty(placed.lidar, time_s, survey.beams, pose, points, spans)
        if placed.leads:
            sample = transformed(invert(survey.lidar_from_level), self.tracker.sample)
            self.tracker.register_against(placed, movers.hold(sample))
        still = np.flatnonzero(~movers.hold(points) | (survey.heights[chosen] == 0))
        points, heights, count = points.take(still, axis=0), survey.heights[chosen[still]], len(still)
        twisted = placed.tracking is Tracking.CONTRADICTED  # its far side may only seem to fall away
        new = Elements.at(points if twisted else np.concatenate([points, survey.brinks]))
        down_up, traits = spans.down_up.take(still, axis=0), new.traits
        new.down_up[:count] = np.where(((heights + down_up[:, 1] == 0) & (points[:, 2] < 0))[:, None], SOLID, down_up)
        traits["height"][:count], traits["provisional"][:count] = heights, doubtful[still] & (heights > 0)
        traits["brink"][count:], traits["seen_s"], traits["seen_m"] = True, time_s, travel_m
        views = np.array([camera[2, :3] @ survey.lidar_from_level[:3, :3] for camera in placed.rig.cameras], F)
        since_m, views = (self.recent_m, travel_m - GROUND_HELD_M), views.reshape(-1, 3)
        new = new.only(np.flatnonzero(_worth_keeping(traits, new.places, since_m, views)))
        surfaces.add(new, pose, _worth_keeping(surfaces.elements.traits, places, since_m, views))


def _pave(traits: np.ndarray, places: np.ndarray, ground: Ground) -> None:
    """A brink goes where ground is seen after all, or a way down that its beam passed over."""
    brinks = np.flatnonzero(traits["brink"])
    heights, least, known = ground.heights(places[brinks])
    traits["strikes"][brinks[((known == SEEN) & (heights < least)) | ((known >= BRIDGED) & (heights > 0.02))]] = GONE


@kernel
def _worth_keeping(
    traits: np.ndarray, places: np.ndarray, since_m: tuple[float, float], views: np.ndarray
) -> np.ndarray:
    """The obstacles around the robot, the ground that it is on, and what is recent in the direction of a view.

    `since_m` are the odometer's readings from which anything is recent, and from which the ground is.
    """
    kept = np.zeros(len(traits), np.bool_)
    for i in range(min(len(traits), MOST_ELEMENTS)):  # the oldest are last
        own, x, y, z = traits[i], places[i, 0], places[i, 1], places[i, 2]
        square, viewed = x * x + y * y, not len(views)
        for n in range(len(views)):
            viewed |= views[n, 0] * x + views[n, 1] * y + views[n, 2] * z > WIDEST_VIEW * np.sqrt(square + z * z)
        if own.height > 0 or own.brink:
            near = square < HELD_M**2
        else:
            near = square < GROUND_WITHIN_M**2 and own.seen_m >= min(since_m)
        kept[i] = near or (viewed and own.seen_m >= since_m[0])
    return kept
