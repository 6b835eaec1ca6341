"""What makes a surface and what removes one, against scenes whose truth is known. Rule 1 is in test_free_space.py."""

from dataclasses import dataclass

import numpy as np
import pytest
from halls import hall
from scipy.spatial import cKDTree
from support import Recorded, serve
from test_marks import RED, block, drive, yard

from dc_ros import DepthStream
from dc_ros.geometry.rigid import apply, from_euler, invert
from dc_ros.msgs import messages
from dc_ros.msgs.records import Record
from dc_ros.navigation.grid import Grid
from dc_ros.navigation.scan import Scan
from dc_ros.sim import patterns
from dc_ros.sim.drive import PERIOD_NS, START_NS
from dc_ros.sim.route import Route
from dc_ros.sim.scene import BOX, CYLINDER
from dc_ros.stream.eyesight import Eyesight
from dc_ros.world.atlas import Atlas
from dc_ros.world.poses import Tracking

QUICK = {"model": "tiny", "threads": 1, "camera.watcher": "none"}
OCCUPIED, FREE, UNKNOWN = 100, 0, -1
# The robot stops with these 0.6 m ahead, and under its lowest ring.
LOW_BOX, CRATE = ((3, 3.3), (-0.25, 0.25), (0, 0.3)), ((3, 3.3), (-0.25, 0.25), (0, 0.5))
UP_TO_IT = Route(speed=(2, 2, 0), at_s=(0, 1, 1.4))


def distance(points, box):
    """A box is a range of each of x, y and z, or of x and y alone."""
    low, high = np.transpose(box)
    points = points[:, : len(box)]
    return np.linalg.norm(points - np.clip(points, low, high), axis=1)


@dataclass
class Frame:
    """Points are in the world."""

    world_from_camera: np.ndarray
    returns: np.ndarray
    marks: np.ndarray
    scan: Scan
    grid: Grid
    depth: np.ndarray  # NaN where it is not trusted
    truth: np.ndarray
    memory: Tracking

    def on(self, box, within_m=0.1):
        return self.marks[distance(self.marks, box) <= within_m]

    def lane(self, until_x=10, half_width=0.4):
        return self.on(((-10, until_x), (-half_width, half_width)), 0)

    @property
    def ahead_m(self):
        return self.scan.ranges[round(-self.scan.first_rad / self.scan.step_rad)]

    @property
    def clear_ahead_m(self):
        return np.nan_to_num(self.scan.clear[round(-self.scan.first_rad / self.scan.step_rad)])

    def cells(self, value):
        """The middles of the grid's cells that have it."""
        rows, columns = np.nonzero(self.grid.cells == value)
        return apply(self.grid.frame_from_grid, np.c_[columns + 0.5, rows + 0.5, 0 * rows] * self.grid.cell_m)

    def count(self, value, box, within_m=0.0):
        return int((distance(self.cells(value), box[:2]) <= within_m).sum())


def watch(simulated, sweeps, images=None, parameters=None, edit=None, odom_from_world=None):
    """Streams the sweeps of those numbers, with 1 cm of noise, and gives a frame for each of `images` or for the last.

    `edit(number, points)` alters a sweep in place.
    """
    mount, rng, frames = simulated.base_from_lidar, np.random.default_rng(0), []
    stream = DepthStream(simulated.K, invert(simulated.base_from_camera) @ mount, QUICK | (parameters or {}), mount)
    # Keyframes are read at once, so that the result repeats.
    stream._engine.pipeline.eyesight = Eyesight((parameters or {}).get("encoder", "auto"), live=False)
    for number in sweeps:
        stamp_ns, seconds = START_NS + number * PERIOD_NS, 1 + number / 10
        rows, base, pose = simulated.sweep(stamp_ns), simulated.world_from_base(stamp_ns), simulated.odom_from_base
        points, pose = np.c_[rows["x"], rows["y"], rows["z"]], pose(stamp_ns) @ mount
        pose = pose if odom_from_world is None else odom_from_world @ pose
        if edit:
            edit(number, points)
        points *= 1 + rng.normal(0, 0.01, (len(points), 1)) / np.linalg.norm(points, axis=1, keepdims=True)
        stream.add_sweep(points, seconds, rows["time"], pose)
        if number in (images or sweeps[-1:]):
            (rgb, truth), camera = simulated.render(stamp_ns), base @ simulated.base_from_camera
            depth, _, trusted = stream.complete(rgb, seconds, pose)
            returns = apply(base @ mount, points[np.isfinite(points[:, 0])])
            views = apply(camera, stream.marks()[:, :3]), stream.scan(), stream.grid()
            frames.append(Frame(camera, returns, *views, np.where(trusted, depth, np.nan), truth, stream.memory))
    return frames


def last(simulated, sweeps, **options):
    return watch(simulated, sweeps, **options)[-1]


def person(scene, x, y, velocity, **when):
    scene.at(x, y).moving(velocity, **when).add(CYLINDER, (0, 0, 0.85), (0.45, 0.45, 1.7), RED)
    return scene


def vanishing(scene, box, at_s):
    """It sinks through the floor between two sweeps."""
    scene.at(0, 0).moving((0, 0, -1000), at_s, at_s + 0.1).add(BOX, np.mean(box, axis=1), np.ptp(box, axis=1), RED)
    return scene


def holds_the_low_box(frame):
    unseen = not (distance(frame.returns, LOW_BOX) < 0.05).any()
    marked = len(frame.on(LOW_BOX)) >= 8 and frame.count(OCCUPIED, LOW_BOX, 0.05) >= 8
    return unseen and marked and abs(frame.ahead_m - 0.6) < 0.1 and frame.clear_ahead_m < 0.6


# Only evidence removes a surface.


@pytest.mark.parametrize(
    "sweeps",
    [[*range(16), *range(16, 300, 15)], [*range(16), *range(95, 98)], [*range(16), *range(300, 303)]],
    ids=["half a minute of waiting", "eight seconds without sweeps", "half a minute without sweeps or poses"],
)
def test_a_box_under_the_lowest_ring_outlasts(sweeps):
    """No image comes before the last, so it does not depend on anyone's looking either."""
    assert holds_the_low_box(last(drive(block(yard(), *LOW_BOX), route=UP_TO_IT), sweeps))


def test_a_crate_stays_in_the_depth_while_the_robot_waits_before_it():
    simulated = drive(block(yard(), *CRATE), lidar=(0.8, 0), camera=(0.4, 0), route=UP_TO_IT)
    sweeps = [*range(16), *range(16, 80, 8)]
    frame = last(simulated, sweeps, images=sweeps[::2] + sweeps[-1:])
    error = (frame.depth - frame.truth)[np.abs(frame.truth - 0.6) < 0.01]
    assert np.mean(np.abs(error) < 0.1) > 0.5 and np.mean(error > 0.5) < 0.01


def test_a_held_box_outlasts_a_change_of_the_leading_lidar():
    scene, mount = block(yard(), *LOW_BOX), from_euler((-0.2, 0, 0.7), yaw=2)
    first = drive(scene, frames=28, route=UP_TO_IT, size=(120, 68), focal=75)
    second = drive(scene, frames=28, route=UP_TO_IT, base_from_lidar=mount)
    records = [Record("/tf_static", 0, messages.transforms(0, [("base_link", "second", mount)]))]
    for record in first.records(first.topics):
        if record.topic != "/points":
            records.append(record)
        elif not 16 <= (record.time_ns - START_NS) // PERIOD_NS < 23:
            records.append(record._replace(topic="/a/points"))
    for _, time_ns, cloud in list(second.records(["/points"]))[14:]:  # it never sees the box
        cloud.header = messages.header(time_ns, "second")
        records.append(Record("/b/points", time_ns, cloud))
    results = serve(Recorded(records), lidars="a b", model="tiny")[15:]
    leads = [result.job.sweep.frame for result in results]
    assert leads[0] == leads[-1] == "lidar" and "second" in leads
    for scan in (result.surroundings.scan for result in results):
        assert scan.ranges[round(-scan.first_rad / scan.step_rad)] == pytest.approx(0.6, abs=0.1)


def test_a_box_stays_in_the_grid_while_something_hides_it():
    box, scene = ((4, 4.3), (-0.25, 0.25), (0, 0.5)), yard()
    scene.at(2, -2).moving((0, 4, 0), 0.3, 0.8).add(BOX, (0, 0, 0.8), (0.4, 1.2, 1.6), RED)
    frame = last(drive(block(scene, *box)), [*range(10), *range(10, 80, 7)])
    assert not (distance(frame.returns, box) < 0.05).any() and frame.count(OCCUPIED, box, 0.05) >= 8


@pytest.mark.parametrize(
    "box", [((3, 3.3), (-0.25, 0.25), (0, 1.2)), ((3, 3.3), (-0.25, 0.25), (0, 0.35))], ids=["tall", "low"]
)
def test_what_is_taken_away_leaves_every_output_within_half_a_second(box):
    before, after = watch(drive(vanishing(yard(), box, 0.7)), range(13), images=(7, 12))
    assert before.ahead_m == pytest.approx(3, abs=0.1) and before.count(OCCUPIED, box, 0.05) >= 8
    assert not len(after.lane()) and not after.count(OCCUPIED, box, 0.2) and after.clear_ahead_m > 6
    assert not (after.depth < 0.8 * after.truth)[np.abs(before.truth - 3) < 0.01].any()


def test_what_is_taken_away_goes_in_five_seconds_even_if_no_beam_comes_back_from_behind_it():
    def nothing_ahead(number, points):
        points[(np.abs(points[:, 1]) < 0.4 * points[:, 0]) & (number > 4)] = np.nan

    box, sweeps = ((3, 3.3), (-0.25, 0.25), (0, 1.7)), [*range(5), *range(5, 56, 5)]
    soon, after = watch(drive(vanishing(yard(), box, 0.4)), sweeps, (15, 55), {"encoder": "none"}, nothing_ahead)
    assert soon.ahead_m == pytest.approx(3, abs=0.1)  # it may only have been lost in the sun
    assert not len(after.on(box)) and np.isnan(after.ahead_m) and not after.count(FREE, box)


def test_what_is_taken_away_goes_although_nothing_else_has_ever_returned_from_that_way():
    def only_the_box(_, points):
        points[(np.abs(points[:, 1]) < 0.4 * points[:, 0]) & (np.abs(points[:, 0] - 3) > 0.02)] = np.nan

    box = ((3, 3.3), (-0.25, 0.25), (0, 1.7))
    assert not len(last(drive(vanishing(yard(), box, 0.4)), [*range(5), *range(5, 56, 5)], edit=only_the_box).on(box))


def test_a_small_thing_that_was_hit_five_times_stays_marked_between_the_rings():
    knob, route = ((2.5, 2.52), (-0.01, 0.01), (0.19, 0.22)), Route(speed=(0, 0, 1.5), at_s=(0, 0.4, 1))
    frames = watch(drive(block(yard(), *knob), route=route), range(19), (4, 10, 14, 18))
    assert all(frame.count(OCCUPIED, knob, 0.1) for frame in frames)


def test_the_memory_publishes_no_less_than_one_sweep_of_a_dome():
    simulated = drive(block(hall(), (4, 4.5), (0.8, 1.4), (0, 1.2)), 0.6, pattern=patterns.dome())
    one, many = (last(simulated, range(12), parameters={"memory.seconds": seconds}) for seconds in (0, 2))
    assert 0 < (np.abs(one.depth / one.truth - 1) < 0.05).sum() <= (np.abs(many.depth / many.truth - 1) < 0.05).sum()


# A lone hit is provisional, and what appears where the way was free is moving.


@pytest.mark.parametrize("speed", [0, 1.5])
def test_dust_leaves_nothing_after_half_a_second_and_a_box_stays(speed):
    def dust(number, points):
        rng = np.random.default_rng(number)
        ahead = np.flatnonzero((points[:, 0] > 5) & (np.abs(points[:, 1]) < 0.5 * points[:, 0]))
        specks = rng.choice(ahead, 20 * (number < 6), replace=False)
        points[specks] *= rng.uniform(1.5, 3.5, (len(specks), 1)) / points[specks, :1]

    box, air = ((5, 5.4), (-0.3, 0.3), (0, 0.5)), ((-5, 4.7), (-3, 3))
    frames = watch(drive(block(yard(), *box), speed), range(11), (5, 10), edit=dust)
    assert len(frames[0].on(air, 0)) and all(len(frame.on(box)) > 10 for frame in frames)
    assert not len(frames[1].on(air, 0)) and not frames[1].count(OCCUPIED, air)


@pytest.mark.parametrize(("hits", "held"), [(1, False), (4, True)])
def test_a_lone_hit_is_held_only_if_it_is_seen_again(hits, held):
    """Afterwards no beam comes back from that way, so none can see through it."""

    def blinded(number, points):
        points[(np.abs(points[:, 1]) < 0.2 * points[:, 0]) & (not 5 - hits < number <= 5)] = np.nan

    knob = (2.5, 2.52), (-0.01, 0.01), (0.19, 0.22)
    first, later = watch(drive(block(yard(), *knob)), range(11), (5, 10), edit=blinded)
    assert (distance(first.returns, knob) < 0.05).sum() == 1 and len(first.on(knob))
    assert bool(len(later.on(knob))) == bool(later.count(OCCUPIED, knob, 0.1)) == held


def test_someone_who_walks_up_to_a_moving_robot_is_marked_and_leaves_no_trail_in_their_own_shadow():
    numbers = range(12, 22, 3)
    frames = watch(drive(person(yard(), 5, 0.7, (-1.4, 0, 0)), 1.0), range(22), numbers)
    for number, frame in zip(numbers, frames, strict=True):
        x = 5 - 0.14 * number
        assert frame.count(OCCUPIED, ((x, x), (0.7, 0.7)), 0.4) > 5
        assert not frame.count(OCCUPIED, ((x + 0.5, 4.1), (-3, 3)))  # beyond, they were not yet known to move


def test_something_that_rolls_through_the_rings_and_on_under_them_is_not_held():
    scene = yard()
    scene.at(5, 0).moving((-2, 0, 0)).add(BOX, (0, 0, 0.225), (0.3, 0.5, 0.45), RED)
    seen, gone = watch(drive(scene, lidar=(0.8, 0)), range(27), (12, 26))
    assert seen.ahead_m == pytest.approx(2.5, abs=0.15)
    assert not len(gone.lane()) and not gone.count(OCCUPIED, ((0, 10), (-1, 1)))


def test_someone_who_is_still_crossing_when_the_map_ends_is_not_in_it():
    scene, post = person(yard(), 3, -3, (0, 1.5, 0)), ((5, 5.3), (1.5, 1.8), (0, 1.7))
    simulated, atlas = drive(block(scene, *post), size=(320, 180), focal=250), Atlas()
    level = from_euler(simulated.base_from_camera[:3, 3])
    for number in range(21):
        rgb, depth = simulated.render(START_NS + number * PERIOD_NS)
        depth[~np.isfinite(depth)] = np.nan
        sigma, pose = np.full_like(depth, 0.02), invert(level) @ simulated.base_from_camera
        atlas.add("", number / 10, depth, 0 * depth, sigma, rgb, simulated.K, level, pose)
    points = atlas.cloud()[0]
    assert (distance(points, post) < 0.05).sum() > 100 and distance(points, ((2.5, 3.5), (-3, 3), (0.1, 2))).all()


# Odometry stands unless still structure contradicts it.


def test_a_trolley_that_rolls_away_does_not_move_a_held_box():
    scene = block(hall(furnished=False), *LOW_BOX)
    scene.at(6, 0).moving((0.3, 0, 0), starts_s=1.6).add(BOX, (0, 0, 0.85), (1, 1, 1.7), RED)
    frame = last(drive(scene, route=UP_TO_IT), range(36))
    assert holds_the_low_box(frame) and frame.memory is Tracking.TF


@pytest.mark.parametrize(("speed", "starts_s"), [(-0.6, -9), (1.4, -9), (0.3, 1.6), (1, 1.6)])
@pytest.mark.parametrize("count", [2, 4])
def test_people_who_walk_together_down_a_corridor_do_not_move_a_held_box(speed, starts_s, count):
    scene = block(hall(furnished=False), *LOW_BOX)
    for x, y in ((5.5, -1.2), (7, 1.2), (-1, 1.2), (-2.5, -1.2))[:count]:
        scene.at(x, y).moving((speed, 0, 0), starts_s).add(BOX, (0, 0, 0.85), (0.4, 0.7, 1.7), RED)
    frame = last(drive(scene, route=UP_TO_IT), range(30))
    assert frame.memory is Tracking.TF and holds_the_low_box(frame)


def test_someone_who_is_known_to_move_is_not_registered_against():
    """So when a second person sets off at the same pace, there are not two things against the odometry."""
    scene = hall(furnished=False)
    for x, y, starts_s in ((6, -1.2, 0.3), (4, 1.2, 1.3)):
        scene.at(x, y).moving((-1, 0, 0), starts_s).add(BOX, (0, 0, 0.85), (0.4, 0.7, 1.7), RED)
    frames = watch(drive(scene), range(24), range(11, 24, 3))
    assert [frame.memory for frame in frames] == [Tracking.TF] * 5


def test_a_crowd_that_grows_does_not_outvote_the_odometry():
    """Only four things are discounted as unknown, so the first three must be left out as known to move."""
    scene = hall(furnished=False)
    for x, y, starts_s in ((5, -1.2, 0.3), (7, 1.2, 0.3), (-2, 1.2, 0.3), (4, 1.2, 1.3), (-2, -1.2, 1.3), (7, 0, 1.3)):
        scene.at(x, y).moving((-1, 0, 0), starts_s).add(BOX, (0, 0, 0.85), (0.4, 0.7, 1.7), RED)
    frames = watch(drive(scene), range(24), range(11, 24, 3))
    assert [frame.memory for frame in frames] == [Tracking.TF] * 5


def test_wheels_that_spin_do_not_carry_the_robot_past_a_held_box():
    spinning = Route(speed=(2, 2, 0, 0, 1), at_s=(0, 1, 1.4, 1.6, 1.7))
    frame = last(drive(block(hall(), *LOW_BOX), route=UP_TO_IT, odometry=spinning), range(28))
    assert frame.memory is Tracking.CONTRADICTED and frame.ahead_m == pytest.approx(0.6, abs=0.1)


# The camera adds to the marks.


def test_completed_depth_marks_a_far_crate_between_the_rings():
    crate = (7, 7.5), (-0.6, 0.6), (0, 1.5)  # the rings are 0.24 m apart there
    frame = last(drive(block(yard(), *crate)), range(2))
    marks = frame.lane(half_width=1)
    between = marks[cKDTree(frame.returns).query(marks)[0] > 0.07]
    assert len(between) > 20 and distance(marks, crate).max() < 0.2
