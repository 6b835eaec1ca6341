"""What is ground, what stands on it, and what is the robot itself."""

import numpy as np
import pytest
from halls import hall
from support import Recorded, serve
from test_evidence import FREE, OCCUPIED, distance, last, watch
from test_marks import RED, TILES, block, drive, ramp, yard

from dc_ros.cli import main
from dc_ros.geometry.rigid import apply, from_euler
from dc_ros.msgs import messages
from dc_ros.sim import patterns
from dc_ros.sim.drive import START_NS
from dc_ros.sim.route import Route
from dc_ros.sim.scene import BOX, Material, Scene

OPEN_FLOOR = (-8, 10), (-8, 8)
LOW_THINGS = {
    "pallet": ((3.4, 4.6), (-0.4, 0.4), (0, 0.144)),
    "fork": ((3.4, 3.52), (-0.55, 0.55), (0, 0.06)),
    "foot": ((3.4, 3.5), (-0.14, 0.14), (0, 0.08)),
}


@pytest.mark.parametrize("name", LOW_THINGS)
def test_a_low_thing_on_a_smooth_floor_is_marked_and_the_floor_behind_it_is_no_drop(name):
    thing = LOW_THINGS[name]
    frame = last(drive(block(yard(), *thing), 1.0, lidar=(0.45, 0), camera=(0.35, 0)), range(25))
    assert np.ptp(frame.on(thing)[:, 1]) > 0.75 * np.ptp(thing[1]) and frame.ahead_m == pytest.approx(1, abs=0.1)
    assert distance(frame.on(OPEN_FLOOR), thing).max() < 0.2


def test_a_mat_is_ground():
    frame = last(drive(block(yard(), (2.5, 3.5), (-0.5, 0.5), (0, 0.02)), 1.0), range(12))
    assert not len(frame.on(OPEN_FLOOR)) and frame.clear_ahead_m > 6


def test_grass_is_ground_and_a_box_in_it_is_not():
    box, scene = ((4, 4.4), (1, 1.6), (0, 0.45)), yard()
    scene.add(BOX, (1, 0, 0.05), (24, 24, 0.1), Material((0.1, 0.3, 0.05)), leaf_m=0.015, density=0.03)
    frames = watch(drive(block(scene, *box), 1.0), range(12), (3, 7, 11))
    assert np.mean(frames[-1].returns[distance(frames[-1].returns, ((2, 5), (-1, 0.5))) == 0, 2] > 0.05) > 0.3
    for frame in frames:
        assert len(frame.on(box)) > 10 and not len(frame.lane(7))


@pytest.mark.parametrize(("degrees", "max_slope", "free"), [(10, 6, False), (22, 15, False), (22, 30, True)])
def test_a_slope_is_ground_up_to_max_slope(degrees, max_slope, free):
    frame = last(drive(ramp(2.5, 6, np.radians(degrees))), range(3), parameters={"marks.max_slope": max_slope})
    if free:
        assert not len(frame.lane(4.5)) and frame.clear_ahead_m > 4
    else:
        assert 2.5 < frame.ahead_m < 3.5 and frame.clear_ahead_m < 3.5


@pytest.mark.parametrize(("name", "setting"), [("base_footprint", "auto"), ("soles", "soles")])
def test_the_robots_frame_gives_the_floor_that_no_beam_reaches(name, setting):
    """base_link is 0.55 m up, in a room so small that a dome sees only its walls."""
    box, room = ((3, 3.4), (-0.3, 0.3), (0, 0.6)), block(yard(wall_x=4.5), (-3, -2.5), (-9, 9), (0, 9))
    for y in (-3, 2.5):
        block(room, (-9, 9), (y, y + 0.5), (0, 9), TILES)
    simulated = drive(block(room, *box), frames=4, lidar=(0.8, 0), pattern=patterns.dome())
    down = from_euler((0, 0, -0.55))
    mounts = {"lidar": simulated.base_from_lidar, "camera_optical": simulated.base_from_camera, name: np.eye(4)}

    def raise_base_link(message):
        edges = [("base_link", child, down @ pose) for child, pose in mounts.items()]
        message.transforms = messages.transforms(START_NS, edges).transforms

    recording = Recorded.of(simulated).edited("/tf_static", raise_base_link)
    marks = serve(recording, model="tiny", robot_frame=setting)[-1].surroundings.marks
    points = apply(simulated.base_from_camera, marks[:, :3])
    assert (distance(points, box) < 0.1).sum() > 20 and points[:, 0].min() > 2.8
    assert np.median(marks[:, 3]) == pytest.approx(np.median(points[:, 2]), abs=0.03)


@pytest.mark.parametrize(
    "parameters", [{"robot.box": "-0.4 -0.4 0 0.6 0.4 0.8"}, {"depth.min_range": 0.8}], ids=["box", "min_range"]
)
def test_the_robots_own_mast_is_in_no_output(parameters):
    box, scene = ((4, 4.4), (-0.3, 0.3), (0, 0.5)), yard()
    scene.at(0, 0).moving((1, 0, 0)).add(BOX, (0.475, -0.2, 0.35), (0.05, 0.05, 0.7), RED)
    simulated, around = drive(block(scene, *box), 1.0), ((-1, 2), (-1, 1))
    plain, frame = last(simulated, range(2)), last(simulated, range(8), parameters=parameters)
    assert len(plain.on(around)) and np.nanmin(plain.scan.ranges) < 0.6 and np.nanmin(plain.depth) < 0.6
    assert not len(frame.on(around)) and not frame.count(OCCUPIED, around)
    assert np.nanmin(frame.scan.ranges) > 3 and np.nanmin(frame.depth) > 0.6 and len(frame.on(box)) > 10


def test_the_robots_box_stands_on_the_floor_that_is_found_under_a_high_base_link():
    """A fork reaches out below base_link, and a shelf hangs just above the box."""
    fork, shelf = ((1.2, 1.5), (-0.3, 0.3), (0, 0.38)), ((1.2, 1.5), (-0.3, 0.3), (0.6, 0.8))
    simulated, down = drive(block(block(yard(), *fork), *shelf), frames=3), from_euler((0, 0, -0.4))

    def raise_base_link(message):
        mounts = {"lidar": simulated.base_from_lidar, "camera_optical": simulated.base_from_camera}
        edges = [("base_link", child, down @ pose) for child, pose in mounts.items()]
        message.transforms = messages.transforms(START_NS, edges).transforms

    recording = Recorded.of(simulated).edited("/tf_static", raise_base_link)
    marks = serve(recording, model="tiny", robot_box="-0.4 -0.4 0 1.6 0.4 0.45")[-1].surroundings.marks
    points = apply(simulated.base_from_camera, marks[:, :3])
    assert (distance(points, shelf) < 0.05).sum() > 20 and distance(points, fork).min() > 0.05


@pytest.mark.parametrize(("wall_x", "options"), [(2.0, {}), (3.0, {"pattern": patterns.dome()})], ids=["rings", "dome"])
def test_the_dense_picture_has_the_floor_that_no_beam_reaches(wall_x, options):
    simulated = drive(yard(wall_x=wall_x), frames=3, **options)
    dense, truth = serve(Recorded.of(simulated), model="tiny")[-1].dense(), simulated.render(START_NS)[1]
    floor = truth < wall_x - 0.05
    assert floor.mean() > 0.25 and np.mean(np.abs(dense / truth - 1)[floor] < 0.1) > 0.9


@pytest.mark.parametrize("odometry", [True, False])
def test_the_map_of_a_tilted_lidar_is_level_and_in_odom_even_if_the_first_sweep_has_no_pose(tmp_path, odometry):
    from test_mapping import read_ply  # here, as it skips its importer where there is no rosbags

    def far_along(message):
        message.transforms[0].transform.translation.x += 20

    simulated = drive(hall(), 1.0, frames=6, lidar=(0.6, 25), pattern=patterns.dome())
    records = Recorded.of(simulated).edited("/tf", far_along).all
    bag = Recorded(r for r in records if r.topic != "/tf" or (odometry and r.time_ns > START_NS)).save(tmp_path / "bag")
    assert main(["run", bag, "--model", "tiny", "--format", "map", "-o", str(tmp_path / "map.ply")]) == 0
    x, y, z = read_ply(tmp_path / "map.ply")["xyz"].T
    floor = (np.abs(y) < 2) & (x < x.min() + 6)
    assert floor.sum() > 1000 and np.ptp(np.percentile(z[floor], (2, 98))) < 0.1
    if odometry:
        assert np.median(z[floor]) == pytest.approx(0, abs=0.03) and 20 < x.min() < 22


@pytest.mark.parametrize("edge_y", [0.4, 0.7])
def test_the_floor_beyond_a_pit_is_free_where_beams_graze_its_side(edge_y):
    pit, scene = ((3, 4), (-edge_y, 3), (-0.5, 0)), yard(3, -0.5)
    block(block(scene, (4, 40), (-40, 40), (-9, 0), TILES), (3, 4), (-40, -edge_y), (-9, 0), TILES)
    for frame in watch(drive(scene, 0.5, lidar=(0.45, 0)), range(24), range(3, 24, 4)):
        assert len(frame.on(pit[:2])) and not len(frame.on(((4.4, 8), (-3, 3)), 0))


def test_a_wet_floor_that_mirrors_a_wall_is_no_drop():
    simulated = drive(yard(wall_x=6.0), 1.0)

    def mirror(number, points):
        """The beams that land on the patch go on to the wall's image."""
        x = number / 10 + simulated.times_s
        wet = (points[:, 2] < -0.599) & (np.abs(x + points[:, 0] - 3.5) < 1) & (np.abs(points[:, 1]) < 1)
        points[wet] *= ((6 - x[wet]) / points[wet, 0])[:, None]

    for frame in watch(simulated, range(16), (5, 10, 15), edit=mirror):
        assert frame.returns[:, 2].min() < -0.15 and not len(frame.lane(5.7))
        assert frame.ahead_m == pytest.approx(6 - frame.world_from_camera[0, 3], abs=0.1)
        assert np.mean(frame.depth > 1.1 * frame.truth) < 0.01


def test_a_raised_walkway_is_the_ground_and_the_yard_below_it_is_not():
    post, scene = ((7, 7.4), (-0.3, 0.3), (0, 1.5)), block(Scene(), (-90, 90), (-90, 90), (-2, -1), TILES)
    block(block(block(scene, (-50, 50), (-1.5, 1.5), (-1, 0), TILES), (-40, 40), (12, 13), (-1, 4)), *post)
    route = Route(speed=(1, 1, 0, 0), turn=(0, 0, np.pi / 2, np.pi / 2), at_s=(0, 0.9, 1.1, 2))
    along, across = watch(drive(scene, route=route), range(21), (9, 20))
    assert not len(along.lane(6.7)) and len(along.on(post)) > 10 and along.clear_ahead_m > 5
    assert across.ahead_m < 2.5 and across.clear_ahead_m < 1.5
    assert not across.count(FREE, ((-9, 9), (1.6, 3.5)))  # the edge hides the yard there


def test_a_floor_below_the_robots_frame_is_a_drop_although_it_is_the_only_one_in_view():
    """The robot is on a platform that lies wholly under its lowest ring."""
    scene = block(yard(-11.0, -0.3), (-1, 1), (-1, 1), (-0.3, 0), TILES)
    frame = last(drive(scene), range(3))
    assert frame.ahead_m < 2.5 and frame.clear_ahead_m < 1


def test_a_body_that_pitches_and_rolls_marks_a_box_and_not_the_floor():
    box = (4, 4.3), (-0.25, 0.25), (0, 0.3)
    frames = watch(drive(block(yard(), *box), route=Route(1.0, sway_rad=np.radians(4))), range(20), range(3, 20, 2))
    for frame in frames:
        assert len(frame.on(box)) and distance(frame.on(((-4, 7), (-5, 5))), box).max() < 0.3


def test_up_is_gravitys_so_a_robot_on_a_slope_does_not_take_a_steeper_one_for_gentle():
    """It stands on 12 degrees, and 24 degrees begin 4.5 m ahead: only 12 more, to its body."""

    class Leaning(Route):
        def pose(self, seconds):
            return from_euler((0, 0, 0), pitch=-np.radians(12))

    scene = Scene()
    for x, degrees in ((0, 12), (4.5, 24)):
        slope = np.radians(degrees)
        centre = x + np.sin(slope) / 2, 0, x * np.tan(np.radians(12)) - np.cos(slope) / 2
        scene.add(BOX, centre, (40, 80, 1), TILES, pitch=-slope)
    frame = last(drive(scene, route=Leaning()), range(3))
    assert not len(frame.lane(4.4)) and len(frame.lane(5.5)) and frame.clear_ahead_m < 5.7
