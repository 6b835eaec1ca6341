"""That the closed loop judges by the truth, and is fair. How well dc_ros does in it is not held to a figure here."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from test_bench import rows_of

from dc_ros.bench import contestants, costmap, courses, loop
from dc_ros.bench.blind import FLAT, HIGH, LOW, PUT_AT_M, BlindCourse
from dc_ros.bench.costmap import Layer, Observation, Source, cells_of, centres_of
from dc_ros.bench.courses import BUILDERS, RADIUS_M, WHEELS_M, Course
from dc_ros.bench.planner import plan
from dc_ros.bench.rigs import BASE_FROM_CAMERA, RIGS, SIZE, K
from dc_ros.bench.robot import Robot
from dc_ros.cli import bench, main
from dc_ros.geometry.rigid import apply, from_euler
from dc_ros.msgs.clouds import decode_points
from dc_ros.sim import shading
from dc_ros.sim.scene import CENTRE, HALF
from dc_ros.stream.settings import Settings
from dc_ros.vision.encoder import default_folder, is_ready

SETTINGS = Settings(threads=1, model="morphological", encoder="none")


def drive(course, name, rig="rings"):
    return loop.drive(course, rig, name, SETTINGS)


def lethal_at(grid, place):
    column, row = cells_of(np.array(place))
    return bool(grid[row, column])


@pytest.fixture
def blind(monkeypatch):
    """The raw LiDAR marks nothing, so its robot drives straight ahead."""
    monkeypatch.setattr(contestants, "raw_layers", lambda: [Layer(Source("points", 9, 9))])


def test_the_truth_arrives_past_every_kind_of_thing():
    chosen = [Course(seed) for seed in range(8)]
    assert {kind for course in chosen for kind in course.places} == {*BUILDERS, "near box"}
    assert [drive(course, "truth").outcome for course in chosen] == ["arrived"] * len(chosen)


def test_a_course_with_no_way_through_is_refused(monkeypatch):
    monkeypatch.setattr(courses, "PASSAGE_M", 1.3)  # wider than any doorway
    with pytest.raises(AssertionError, match="no way through"):
        Course(0, ["doorway"])


@pytest.mark.parametrize("kind", ["doorway", "chair", "table", "pallet", "low box", "person"])
def test_gaps_agree_with_rays_cast_at_every_height_of_the_robot(kind):
    course, place = Course(3, [kind]), np.array([2.2, -0.7])
    angle, z = (each.ravel() for each in np.meshgrid(np.radians(np.arange(0, 360, 0.25)), np.arange(0.01, 0.8, 0.02)))
    origins = np.column_stack([np.tile(place, (len(z), 1)), z])
    hits = course.world.at(1.5).cast(origins, np.column_stack([np.cos(angle), np.sin(angle), 0 * z]))
    gap = course.gaps(place[None], 1.5)[0, course.kinds == kind].min()
    assert gap == pytest.approx(hits.distance[course.kinds[hits.solid] == kind].min(), abs=0.005)


def test_a_blind_robot_hits_a_table_top_between_its_legs(blind):
    course = Course(1, ["table"])
    run = drive(course, "raw LiDAR")
    solid = course.touched(run.track[-1], 0)
    assert run.collision.kind == "table" and course.world.solids[solid, CENTRE + 2] > 0.5
    assert 0 < run.collision.part_returns < run.collision.returns


def test_the_raw_lidar_falls_over_a_drop_that_its_beams_went_into():
    course = Course(0, ["drop"])
    (pit,) = course.world.solids[course.kinds == "drop"]
    run = drive(course, "raw LiDAR")
    assert run.collision.kind == "drop" and run.collision.returns > 0
    assert run.track[-2, 0] <= pit[CENTRE] - pit[HALF] - WHEELS_M < run.track[-1, 0]


@pytest.mark.parametrize("rig", RIGS)
def test_no_beam_hits_the_near_box(rig):
    assert drive(Course(0, [], near_box=True), "raw LiDAR", rig).collision == ("near box", 0, 0)


def test_the_raw_lidar_crosses_a_wet_patch_and_finds_a_doorway():
    assert drive(Course(2, ["wet patch", "doorway"]), "raw LiDAR").outcome == "arrived"


def test_a_wet_patch_mirrors_and_loses_beams_and_a_dry_floor_does_not():
    dry, wet = (
        apply(RIGS["rings"].base_from_lidar, decode_points(Robot(Course(0, [kind]), "rings").cloud()).reshape(-1, 3))[
            :, 2
        ]
        for kind in ("chair", "wet patch")
    )
    assert np.isfinite(dry).all() and dry.min() > -0.02
    assert np.isnan(wet).sum() == pytest.approx((wet < -0.02).sum(), rel=0.3) and np.isnan(wet).sum() > 100


def test_a_person_stops_short_of_a_standing_robot_but_can_be_run_into():
    course = Course(0, ["person"])
    robot = Robot(course, "rings")
    robot.world_from_base[0, 3] = course.places["person"]
    for _ in range(100):
        robot.drive((0, 0))
        assert course.touched(robot.place, robot.walked_s) is None
    assert course.gaps(robot.place[None], robot.walked_s).min() < RADIUS_M + 0.5
    feet = course.world.at(robot.walked_s).solids[course.kinds == "person"][-1, CENTRE : CENTRE + 2]
    assert course.kinds[course.touched(feet, robot.walked_s)] == "person"


def test_a_robot_whose_costmap_blocks_the_way_stalls(monkeypatch):
    across = np.column_stack([np.full(200, 2.0), np.linspace(-4, 4, 200)])
    monkeypatch.setattr(contestants.Truth, "lethal", lambda self, robot: costmap.marked(across))
    run = drive(Course(0, ["chair"]), "truth")
    assert run.outcome == "stalled" and not run.track.any()


@pytest.mark.parametrize(("width_m", "passes"), [(0.5, False), (1.0, True)])
def test_the_planner_takes_only_a_gap_that_the_robot_fits(width_m, passes):
    y = np.linspace(-4, 4, 400)
    wall = np.column_stack([np.full(400, 2.0), y])[np.abs(y - 1) > width_m / 2]
    assert (plan(costmap.marked(wall), np.zeros(2), np.array([4.0, 0])) is not None) == passes


def test_a_mark_on_the_goal_does_not_keep_the_robot_from_setting_off():
    goal = np.array([4.0, 0])
    assert 0.25 < np.linalg.norm(plan(costmap.marked(goal[None]), np.zeros(2), goal)[-1] - goal) < 0.5


def test_a_layer_marks_within_its_limits_and_a_ray_clears_what_it_passes_over():
    layer, origin = Layer(Source("points", 0.05, 1, marks_to_m=3, clears_to_m=4)), np.array([0, 0, 0.5])
    points = np.array([(2, 0, 0.2), (0, 2, 0.2), (1, 1, 0.01), (1, -1, 1.5), (3.5, 1, 0.5)])
    layer.update({"points": Observation(origin, points)}, origin[:2])
    assert [lethal_at(layer.lethal, point) for point in points] == [True, True, False, False, False]
    layer.update({"points": Observation(origin, np.array([(50, 0, 0.5)]))}, origin[:2])
    assert [lethal_at(layer.lethal, point) for point in points[:2]] == [False, True]


def test_our_layers_are_those_of_the_shipped_file():
    text = (Path(__file__).parents[1] / "config/nav2_costmap.yaml").read_text()
    shipped = yaml.safe_load(text)["local_costmap"]["local_costmap"]["ros__parameters"]
    layers = [shipped[name] for name in shipped["plugins"] if "observation_sources" in shipped[name]]
    expected = [
        [
            Source(
                source["topic"].rpartition("/")[2],
                source["min_obstacle_height"],
                source["max_obstacle_height"],
                source["obstacle_max_range"] if source.get("marking", True) else 0,
                source["raytrace_max_range"] if source.get("clearing") else 0,
            )
            for source in map(layer.get, layer["observation_sources"].split())
        ]
        for layer in layers
    ]
    assert sorted(list(layer.sources) for layer in contestants.shipped_layers()) == sorted(expected)
    assert shipped["resolution"] == costmap.RESOLUTION_M


@pytest.mark.parametrize("rig", ["rings", "dome"])
def test_the_nodes_outputs_put_a_box_where_it_is_and_do_so_alike_twice(rig, monkeypatch):
    monkeypatch.setattr(loop, "LONGEST_S", 1.2)
    course = Course(4, ["low box"])
    first, second = (drive(course, "dc_ros", rig) for _ in range(2))
    assert np.array_equal(first.track, second.track) and np.array_equal(first.lethal, second.lethal)
    cells = centres_of(np.argwhere(first.lethal)[:, ::-1])
    gaps = course.gaps(cells, 0)
    # The box is under the heights of the raw layer, so these cells are from the marks.
    assert (gaps[:, course.kinds == "low box"] < 0.1).any() and first.silent_steps == 0
    assert np.mean(gaps.min(axis=1) < 0.2) > 0.5


@pytest.mark.parametrize("rig", RIGS)
def test_a_blind_courses_thing_is_in_plain_view_and_in_the_way_and_no_beam_hits_it(rig):
    chosen = [BlindCourse(seed, RIGS[rig]) for seed in range(7 if rig == "scan" else 5)]
    assert {kind for course in chosen for kind in course.places} == {*LOW, *FLAT, *(HIGH if rig == "scan" else ())}
    for course in chosen:
        assert drive(course, "truth", rig).outcome == "arrived"
        raw = drive(course, "raw LiDAR", rig)
        assert (raw.outcome, raw.collision) == (
            ("collided", (course.thing, 0, 0)) if course.thing else ("arrived", None)
        )
        if course.thing:
            pose = from_euler((PUT_AT_M + 0.1 if course.thing == "parcel" else 0, 0, 0)) @ BASE_FROM_CAMERA
            shown = course.kinds[shading.look(course.world.at(0.1), pose, K, SIZE[::-1]).solid] == course.thing
            assert shown.sum() > 200 and not shown[-1].any()


def test_the_parcel_is_not_there_until_the_robot_is_under_way():
    course = BlindCourse(3, RIGS["dome"])
    place = course.world.solids[0, CENTRE : CENTRE + 2]
    assert course.touched(place, 0) is None and course.kinds[course.touched(place, 0.1)] == "parcel"
    assert 0 not in shading.look(course.world, BASE_FROM_CAMERA, K, SIZE[::-1]).solid
    assert not course.may_walk(np.zeros(2), 0, 0.1)


def test_a_shadow_lies_across_the_way_and_what_casts_it_is_in_no_costmap(monkeypatch):
    monkeypatch.setattr(loop, "LONGEST_S", 0.8)
    course = BlindCourse(8, RIGS["dome"])
    floor = np.array([(course.places["shadow"] + x, 0.0, 0.01) for x in (-0.7, 0, 0.7)])
    to_lamp = course.light(np.random.default_rng(0)).position - floor
    assert (course.world.cast(floor, to_lamp).distance < 1).tolist() == [False, True, False]
    assert drive(course, "dc_ros", "dome").track[-1, 0] > 0


@pytest.mark.skipif(not is_ready(default_folder()), reason="needs the image encoder: run dc-ros prepare")
@pytest.mark.parametrize(("encoder", "marks"), [("auto", True), ("none", False)])
def test_it_is_the_encoder_that_puts_a_carton_in_the_costmap(encoder, marks, monkeypatch):
    monkeypatch.setattr(loop, "LONGEST_S", 0.8)
    course = BlindCourse(0, RIGS["rings"])
    run = loop.drive(course, "rings", "dc_ros", SETTINGS.updated({"encoder": encoder}))
    gaps = course.gaps(centres_of(np.argwhere(run.lethal)[:, ::-1]), 0)
    assert (gaps[:, course.kinds == "carton"] < 0.1).any() == marks


def test_the_command_refuses_blind_courses_if_the_encoder_is_missing(tmp_path, caplog):
    (tmp_path / "p.yaml").write_text(f"/**:\n  ros__parameters:\n    encoder: {tmp_path}\n")
    assert main(["bench", "--only", "loop", "--blind", "--courses", "1", "--params-file", str(tmp_path / "p.yaml")])
    assert "dc-ros prepare" in caplog.text


def test_the_command_counts_each_contestants_drives(monkeypatch, capsys):
    monkeypatch.setattr(bench, "Course", lambda seed: Course(seed, ["doorway"], near_box=True))
    monkeypatch.setattr(contestants, "CONTESTANTS", ("raw LiDAR", "truth"))
    assert main(["bench", "--only", "loop", "--courses", "2"]) == 0
    raw, truth = rows_of(capsys.readouterr().out.partition("2 courses")[2])
    assert (raw["arrived"], raw["collided"], raw["with what none had"]) == ("0", "2", "2 (near box: 2)")
    assert (truth["arrived"], truth["stalled"], truth["collided"]) == ("2", "0", "0")
