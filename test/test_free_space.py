"""Nothing is called free that no beam has passed through."""

import numpy as np
import pytest
from test_evidence import FREE, OCCUPIED, UNKNOWN, distance, last
from test_marks import RED, TILES, block, drive, yard

from dc_ros.geometry.rigid import apply, from_euler, invert
from dc_ros.sim import lidar, patterns
from dc_ros.sim.raycast import World
from dc_ros.sim.route import Route
from dc_ros.sim.scene import BOX, Scene
from dc_ros.world.beams import SEEN_THROUGH, beams_of, no_field, verdicts_of, widen_field

PERSON = (3, 3.3), (-0.3, 0.3), (0, 1.7)
BEHIND = (3.4, 7), (-0.25, 0.25)


def black(_, points):
    points[(distance(points, PERSON[:2]) < 0.01) & (points[:, 2] > -0.599)] = np.nan


def mud(_, points):
    """Only the two lowest rings get out ahead."""
    points[(np.abs(points[:, 1]) < 0.3 * points[:, 0]) & (points[:, 2] > -0.21 * points[:, 0])] = np.nan


def blinded(_, points):
    points[np.abs(points[:, 1]) < 0.3 * points[:, 0]] = np.nan


@pytest.mark.parametrize("edit", [black, mud, blinded])
def test_the_way_is_unknown_past_the_last_return(edit):
    frame = last(drive(block(yard(), *PERSON)), range(3), edit=edit)
    assert np.isnan(frame.ahead_m) and frame.clear_ahead_m <= 3
    assert not frame.count(FREE, ((3.05, 7), (-0.25, 0.25))) and np.nanmax(frame.scan.clear) > 6


def test_beams_that_pass_over_something_black_do_not_clear_it():
    box = (3, 3.4), (-0.4, 0.4), (0, 0.45)

    def swallowed(_, points):
        points[(distance(points, box[:2]) < 0.01) & (points[:, 2] > -0.599)] = np.nan

    frame = last(drive(block(yard(), *box)), range(3), edit=swallowed)
    assert not frame.ahead_m > 3.1 and frame.clear_ahead_m <= 3 and not frame.count(FREE, ((3.05, 3.4), (-0.3, 0.3)))


def test_the_way_is_free_up_to_an_obstacle_and_unknown_behind_it():
    frame = last(drive(block(yard(), *PERSON)), range(3))
    assert frame.ahead_m == pytest.approx(3, abs=0.05) and 2.7 < frame.clear_ahead_m < 2.95
    assert not (frame.scan.clear >= frame.scan.ranges).any()
    before = (2.3, 2.8), (-0.25, 0.25)
    assert frame.count(FREE, before) >= 90 and not frame.count(UNKNOWN, before)
    assert frame.count(UNKNOWN, BEHIND) and not frame.count(FREE, BEHIND) and not frame.count(OCCUPIED, BEHIND)


BEAMS_ALONE = {"encoder": "none"}


def test_the_floor_under_the_lowest_ring_is_unknown_until_the_robot_has_seen_it_from_afar():
    standing = last(drive(yard()), range(3), parameters=BEAMS_ALONE)
    driven = last(drive(yard(), 2.0), range(16), parameters=BEAMS_ALONE)
    assert not standing.count(FREE, ((-1, 1), (-1, 1)))
    assert driven.count(FREE, ((3.2, 4), (-0.3, 0.3))) > 0.9 * 16 * 12


def test_what_lies_outside_the_lidars_field_is_unknown_without_the_encoder():
    frame = last(drive(yard(), pattern=patterns.rosette(8000, (20, 20))), range(4), parameters=BEAMS_ALONE)
    bearings = np.degrees(frame.scan.first_rad + frame.scan.step_rad * np.arange(len(frame.scan.ranges)))
    outside, (x, y, _) = np.abs(bearings) > 22, frame.cells(FREE).T
    assert outside.sum() > 40 and not np.isposinf(frame.scan.ranges[outside]).any()
    assert not (frame.scan.clear[outside] > 0.2).any()
    assert len(x) > 500 and np.degrees(np.abs(np.arctan2(y, x))).max() < 22


def test_the_way_is_not_free_past_the_edge_of_a_drop_nor_in_its_shadow():
    frame = last(drive(yard(3.0, -0.5)), range(3))
    assert 2 < frame.clear_ahead_m <= 3 and not frame.count(FREE, ((3.05, 5.3), (-1, 1)))


@pytest.mark.parametrize("place", [(0, 0, 0), (-4321.07, 987.63, 12)])
def test_the_grid_lies_on_the_floor_around_the_robot_and_keeps_to_the_axes_of_odometry(place):
    boxes = [((3, 3.4), (1, 1.5), (0, 0.6)), ((-3, -2.6), (-2, -1.5), (0, 0.6))]  # the camera never sees the second
    odom_from_world, simulated = from_euler(place, yaw=2), drive(yard(), route=Route(1.0, 0.5))
    for box in boxes:
        block(simulated.scene, *box)
    frame = last(simulated, range(6), odom_from_world=odom_from_world)
    cells, cell_m, odom_from_grid = frame.grid
    assert cells.dtype == np.int8 and set(np.unique(cells)) == {UNKNOWN, FREE, OCCUPIED}
    assert np.allclose(odom_from_grid[:3, :3], np.eye(3)) and odom_from_grid[2, 3] == pytest.approx(place[2], abs=0.02)
    corner = odom_from_grid[:2, 3] / cell_m
    assert corner == pytest.approx(np.round(corner), abs=1e-3)
    middle = odom_from_grid[:2, 3] + cell_m * np.array(cells.shape[::-1]) / 2
    assert middle == pytest.approx((odom_from_world @ frame.world_from_camera)[:2, 3], abs=0.15)
    apart = np.array([distance(apply(invert(odom_from_world), frame.cells(OCCUPIED)), box[:2]) for box in boxes])
    assert apart.min(axis=0).max() < 0.1 and ((apart < 0.1).sum(axis=1) >= 10).all()


def test_what_the_robot_fits_under_is_not_in_the_grid():
    beam = (4, 4.3), (-2, 2), (1.0, 1.4)
    tall, low = (last(drive(block(yard(), *beam)), range(2), parameters={"scan.max_height": m}) for m in (1.5, 0.8))
    assert tall.count(OCCUPIED, beam, 0.05) > 60 and not low.count(OCCUPIED, beam, 0.2)


def cluttered(rng):
    """A room, and the same with boxes in it."""
    room = block(Scene(), (-20, 20), (-20, 20), (-1, 0), TILES)
    for side in (-9, 8):
        block(block(room, (side, side + 1), (-9, 9), (0, 12)), (-9, 9), (side, side + 1), (0, 12))
    furnished = Scene(rows=[*room.rows])
    for bearing in rng.uniform(0, 2 * np.pi, 12):
        reach, size = rng.uniform(2.5, 6), rng.uniform((0.2, 0.2, 0.3), (1, 1, 2))
        furnished.add(BOX, (reach * np.cos(bearing), reach * np.sin(bearing), size[2] / 2), size, RED, bearing * 7)
    return World(room), World(furnished)


def swept(world, place, pattern, rng):
    """The returns, their beams and their spans."""
    points = lidar.scan(world, from_euler(place), pattern(int(rng.integers(100))).beams)
    points = points[np.isfinite(points[:, 0])]
    points *= 1 + rng.normal(0, 0.01, (len(points), 1)) / np.linalg.norm(points, axis=1, keepdims=True)
    points, field = points.astype(np.float32), no_field()
    widen_field(field, points)
    return points, *beams_of(points, field, np.eye(4))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["rings", "dome"])
def test_a_sweep_sees_through_what_has_gone_and_not_through_what_is_there_or_hidden(kind, seed):
    rng = np.random.default_rng(seed)
    pattern = patterns.dome() if kind == "dome" else patterns.spinning(np.linspace(-15, 15, 16), 0.4)
    (room, furnished), (first, second) = cluttered(rng), rng.uniform((-0.7, -0.7, 0.6), (0.7, 0.7, 0.6), (2, 3))
    points, _, spans = swept(furnished, first, pattern, rng)
    places = (points + first - second).astype(np.float32)
    there, gone = (
        verdicts_of(swept(world, second, pattern, rng)[1], places, spans.down_up) == SEEN_THROUGH
        for world in (furnished, room)
    )
    raised = (points + first)[:, 2] > 0.05
    on_box = raised & (np.abs(points + first)[:, :2].max(axis=1) < 7.5)
    hidden = furnished.cast(second, places).distance < 0.9
    assert there[on_box].mean() < 0.005 and not there[hidden].any()
    assert gone[on_box].mean() > (0.5 if kind == "dome" else 0.9) and gone[raised & ~on_box].mean() < 0.001
