"""The world: each sweep adds its evidence, and every output is a view of it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dc_ros.geometry.points import thinned, transformed, within
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.kernels import F
from dc_ros.limits import MAX_POINTS
from dc_ros.world import sighted, terrain
from dc_ros.world.beams import Spans, beams_of, no_field, scan_beams, widen_field
from dc_ros.world.floor import Floor, Plane, level_frame, stated_floor
from dc_ros.world.gravity import Gravity
from dc_ros.world.ground import BRIDGED, SEEN, Ground, Limits, add_lowest, find_ground, no_lowest
from dc_ros.world.placed import Placed, Shape, Survey
from dc_ros.world.poses import Tracking
from dc_ros.world.retention import Retention
from dc_ros.world.surfaces import GONE, Elements, Grain, Surfaces
from dc_ros.world.tracker import Tracker

SURVEYED, KEPT = 130_000, 30_000  # of a sweep's returns, at most
GRAIN = Grain(side_m=0.04, finest_within_m=16.0, averaging=False)
REACH = np.array([[-1000.0] * 3, [1000.0] * 3])  # of any LiDAR
BEFORE_CAMERA = np.array([[-1.0, -1, 0], [1, 1, 1]])  # a box, in its least ranges
SOLID = np.array([0.5, -0.03], F)  # the span of the ground: no beam passes beneath it
TWISTED_M = 0.1  # how far the floor may be off in a sweep whose motion TF had wrong, as on the foot of a ramp
SKEWED_M_S = 1.0  # sweeps that were taken this fast, before the velocity was known, are of no use
LEAST_REFLECTIONS = 10


class World:
    def __init__(self, memory_s: float) -> None:
        """`memory_s` is for how many seconds of driving all in view is kept. With 0, nothing is."""
        self._memory_s, self.tracker, self._gravity = memory_s, Tracker(memory_s > 0), Gravity()
        self.surfaces, self._retention, self.started_ns = Surfaces(GRAIN), Retention(memory_s), 0
        self._floors: dict[str, Floor] = defaultdict(Floor)
        self._fields: dict[str, np.ndarray] = defaultdict(no_field)
        self._floor = Plane(np.array([0.0, 0, 1]), None)  # in the lead's frame

    def add(self, placed: Placed, shape: Shape) -> None:
        before = self.tracker.lead
        self.tracker.locate(placed)
        placed.returns = returns = placed.deskewed(MAX_POINTS)
        floor = self._find_floor(placed)
        if shape.box is not None and (base := placed.rig.base):
            returns[within(transformed(invert(base.lidar_from_base), returns), *shape.box)] = np.nan
        if placed.fix is None:
            return
        if placed.leads:
            self._advance(before, placed)
        # Without a base frame, odometry may as well have started in a tilted sensor's frame.
        up = floor.up if placed.rig.base is None else self._gravity.up(placed, floor.up)
        lidar_from_level = level_frame(up, *np.eye(3)[:2])
        places = self.surfaces.places_in(placed.world_from_lidar @ lidar_from_level)
        placed.survey, spans = self._survey(placed, shape, lidar_from_level, floor, places)
        if self._memory_s:
            self._remember(placed, placed.survey, spans, places, shape.height_m)

    def add_sighted(self, seen: sighted.Sighted, present: Sequence[Placed], shape: Shape) -> None:
        sighted.judge(self.surfaces, seen)
        new = sighted.news(seen, present, shape)
        new.traits["seen_s"], new.traits["seen_m"] = self.time_s(present[0]), self._retention.odometer_m
        self.surfaces.insert(new, seen.world_from_level)

    def time_s(self, placed: Placed) -> float:
        """As an element has it."""
        return float(F((placed.middle_ns - self.started_ns) / 1e9))

    def _advance(self, before: Placed | None, lead: Placed) -> None:
        twist = lead.motion.twist
        skewed = before and before.motion.twist is None and twist is not None and np.linalg.norm(twist) > SKEWED_M_S
        if before is None or lead.started_ns != self.started_ns or skewed:
            self.surfaces, self._retention = Surfaces(GRAIN), Retention(self._memory_s)
            self.started_ns = lead.started_ns
        elif lead.lidar == before.lidar:
            step_m = float(np.linalg.norm(lead.world_from_lidar[:3, 3] - before.world_from_lidar[:3, 3]))
            self._retention.advance(step_m, (lead.sweep.stamp_ns - before.sweep.stamp_ns) / 1e9)

    def _find_floor(self, placed: Placed) -> Plane:
        """It also lowers the rig's base onto that, since base_link may be anywhere in the body."""
        base, cameras, lead_from_lidar = placed.rig
        if lead_from_lidar is None:
            camera_up = -cameras[0][1, :3] if cameras else None
            if placed.sweep.planar:
                floor = self._floor = stated_floor(base, camera_up)
            else:
                floor = self._floor = self._floors[placed.lidar].update(placed.returns, base, camera_up)
        else:
            floor = self._floor.seen_from(invert(lead_from_lidar))
        if base and (height_m := floor.seen_from(invert(base.lidar_from_base)).height_m):
            lowered = base.lidar_from_base @ rigid(np.eye(3), (0, 0, -height_m))
            placed.rig = placed.rig._replace(base=base._replace(lidar_from_base=lowered))
        return floor

    def _survey(
        self, placed: Placed, shape: Shape, lidar_from_level: np.ndarray, floor: Plane, places: np.ndarray
    ) -> tuple[Survey, Spans]:
        """It also judges the earlier surfaces, at their `places`, and mends the sweep's reflections."""
        field, limits, used = self._fields[placed.lidar], shape.limits, within(placed.returns, *REACH)
        widen_field(field, thinned(placed.sweep.points, KEPT))
        for camera in placed.rig.cameras:
            used &= ~within(transformed(camera, placed.returns), *BEFORE_CAMERA * shape.min_range_m)
        indices = thinned(np.flatnonzero(used), SURVEYED)
        points = transformed(invert(lidar_from_level), placed.returns.take(indices, axis=0))
        x, y, z = floor.up @ lidar_from_level[:3, :3]
        plane = None if floor.height_m is None else np.array([-floor.height_m * z, -x / z, -y / z])
        if placed.tracking is Tracking.CONTRADICTED:
            limits = limits._replace(step_m=max(limits.step_m, TWISTED_M))

        planar = self.tracker.lead is not None and self.tracker.lead.sweep.planar  # and so are all the others
        beams, spans = (scan_beams if planar else beams_of)(points, field, lidar_from_level)
        least = terrain.least_heights(points, spans, beams, 0.0 if plane is None else plane[0], limits.step_m)
        if planar:  # all that it hits is an obstacle, and it shows nothing of the ground
            self.surfaces.judge(placed.lidar, self.time_s(placed), beams, places)
            ground = self._ground(points[:0], Spans(*(part[:0] for part in spans)), places, least, plane, limits)
            heights = np.maximum(ground.heights(points)[0], F(limits.step_m))
            return Survey(lidar_from_level, floor, beams, ground, points, heights, points[:0], points[:0]), spans
        ground = self._ground(points, spans, places, least, plane, limits)
        wet, shares = terrain.reflections(points, beams, ground)
        if mended := len(wet) >= LEAST_REFLECTIONS:
            points[wet] *= shares[:, None]
            placed.returns[indices[wet]] *= shares[:, None]
            beams, spans = beams_of(points, field, lidar_from_level)
        self.surfaces.judge(placed.lidar, self.time_s(placed), beams, places)
        brinks, edges = terrain.drops(points, ground)
        if mended or len(brinks):  # without the earlier ground that this sweep has seen through
            ground = self._ground(points, spans, places, least, plane, limits)
            brinks, edges = terrain.drops(points, ground)
        heights = ground.raised(points)
        if mended:  # they were never hit, but put on the ground
            heights[wet] = 0
        return Survey(lidar_from_level, floor, beams, ground, points, heights, brinks, edges), spans

    def _ground(
        self,
        points: np.ndarray,
        spans: Spans,
        places: np.ndarray,
        least: np.ndarray,
        plane: np.ndarray | None,
        limits: Limits,
    ) -> Ground:
        if plane is None:  # no floor has been seen, so nothing is ground
            return Ground.flat(float(points[:, 2].min(initial=0)) - 0.3 - limits.step_m, least)
        lowest = no_lowest()
        add_lowest(lowest, places, self.surfaces.elements.down_up, self.surfaces.is_ground())
        add_lowest(lowest, points, spans.down_up, np.ones(len(points), np.bool_))
        return find_ground(lowest, least, plane, limits)

    def _remember(self, placed: Placed, survey: Survey, spans: Spans, places: np.ndarray, height_m: float) -> None:
        surfaces, pose, time_s = self.surfaces, placed.world_from_level, self.time_s(placed)
        points, heights, *parts = (thinned(each, KEPT) for each in (survey.returns, survey.heights, *spans))
        spans = Spans(*parts)
        movers, doubtful = surfaces.novelty(placed.lidar, time_s, survey.beams, pose, points, spans)
        if placed.leads:
            sample = transformed(invert(survey.lidar_from_level), self.tracker.sample)
            self.tracker.register_against(placed, movers.hold(sample))

        twisted = placed.tracking is Tracking.CONTRADICTED  # its far side may only seem to fall away
        new, count, raised = Elements.at(points if twisted else np.r_[points, survey.brinks]), len(points), heights > 0
        new.down_up[:count], traits = spans.down_up, new.traits
        new.down_up[np.flatnonzero(~raised & (spans.down_up[:, 1] == 0) & (points[:, 2] < 0))] = SOLID
        traits["height"][:count], traits["provisional"][:count] = heights, doubtful & raised
        traits["strikes"][:count] = GONE * (movers.hold(points) & raised)
        traits["brink"][count:], traits["seen_s"], traits["seen_m"] = True, time_s, self._retention.odometer_m

        _pave(surfaces.elements.traits, places, survey.ground)
        views = (
            np.array([camera[2, :3] for camera in placed.rig.cameras]).reshape(-1, 3) @ survey.lidar_from_level[:3, :3]
        )
        new_detail, old_detail = (
            self._retention.detail(*each, views.astype(F), height_m)
            for each in ((traits, new.places), (surfaces.elements.traits, places))
        )
        surfaces.add(new, pose, (new_detail, old_detail))


def _pave(traits: np.ndarray, places: np.ndarray, ground: Ground) -> None:
    """A brink goes where ground is seen after all, or a way down that its beam passed over."""
    brinks = np.flatnonzero(traits["brink"])
    heights, least, known = ground.heights(places[brinks])
    traits["strikes"][brinks[((known == SEEN) & (heights < least)) | ((known >= BRIDGED) & (heights > 0.02))]] = GONE
