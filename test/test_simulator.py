"""Drives with turns, stops, movers and any scan pattern, against figures worked out by hand."""

import numpy as np
import pytest

from dc_ros.geometry.rigid import apply, rotation_vector
from dc_ros.sim import patterns
from dc_ros.sim.drive import PERIOD_NS, START_NS, SimulatedDrive
from dc_ros.sim.route import Route
from dc_ros.sim.scene import BOX, Material, Scene

SMALL = {"size": (160, 90), "focal": 100}


def yard(velocity=(0, 0, 0), **span):
    """A wall at 20 m, and a board 2 m wide at 10 m."""
    scene = Scene()
    scene.add(BOX, (20.5, 0, 0), (1, 200, 200), Material())
    scene.at(10.05, 0).moving(velocity, **span).add(BOX, (0, 0, 1.5), (0.1, 2, 3), Material())
    return scene


def xyz(rows):
    return np.stack([rows[name] for name in "xyz"], axis=1)


def test_a_route_brakes_stands_and_turns_on_the_spot():
    route = Route(speed=(4, 0, 0, 0), turn=(0, 0, 0, 1), at_s=(0, 2, 3, 4))
    assert route.pose(1)[0, 3] == pytest.approx(3, abs=1e-3)
    assert route.pose(2.9)[:3, 3] == pytest.approx((4, 0, 0), abs=1e-3)
    assert rotation_vector(route.pose(5)) == pytest.approx((0, 0, 1.5), abs=1e-3)


def test_odometry_drifts_while_the_sensors_follow_the_truth():
    route = Route(2)
    drive = SimulatedDrive(route=route, odometry=route.drifting(scale=1.1), scene=yard(), **SMALL)
    later = START_NS + 10**9
    assert (drive.world_from_base(later)[0, 3], drive.odom_from_base(later)[0, 3]) == pytest.approx((2, 2.2))
    assert drive.render(later)[1][36, 80] == pytest.approx(8, abs=1e-3)


def test_a_mover_is_seen_where_it_is_and_marked_until_it_stops():
    drive = SimulatedDrive(speed=0, scene=yard((0, 3, 0), stops_s=1), **SMALL)
    for seconds, first_column, moves in ((0.5, 55, True), (2, 40, False)):
        stamp = START_NS + int(seconds * 1e9)
        board = drive.render(stamp)[1] < 15
        assert np.flatnonzero(board[36]).tolist() == list(range(first_column, first_column + 20))
        assert np.array_equal(drive.moving(stamp), board & moves)


@pytest.mark.parametrize("pattern", [None, patterns.rosette(), patterns.dome()], ids=["rings", "rosette", "dome"])
def test_each_beam_meets_the_scene_at_its_own_time(pattern):
    drive = SimulatedDrive(speed=5, scene=yard((8, 0, 0)), pattern=pattern, **SMALL)
    rows = drive.sweep(START_NS + 3 * PERIOD_NS)
    seconds = 0.3 + rows["time"]
    x = apply(drive.base_from_lidar, xyz(rows))[:, 0] + 5 * seconds
    assert (x < 19).sum() > 20 and rows["time"].min() >= -0.1001 and rows["time"].max() <= 0
    assert x[x < 19] == pytest.approx(10 + 8 * seconds[x < 19], abs=2e-3)
    assert x[x >= 19] == pytest.approx(20, abs=2e-3)


@pytest.mark.parametrize("pattern", [patterns.rosette(), patterns.dome()], ids=["rosette", "dome"])
def test_unrepeating_patterns_fill_their_field(pattern):
    def cells(sweeps):
        aims = np.hstack([pattern(sweep).beams[:2] for sweep in range(sweeps)])
        return np.unique(np.floor(np.degrees(aims) * 2), axis=1).shape[1]

    assert cells(5) > 1.8 * cells(1)


def test_the_camera_has_its_own_rate_and_random_movers_come_into_view():
    drive = SimulatedDrive(frames=5, camera_hz=30, movers=8, **SMALL)
    stamps = [record.time_ns for record in drive.records(["/camera_info"])]
    assert len(stamps) == 15 and np.diff(stamps) == pytest.approx(1e9 / 30)
    assert max(record.time_ns for record in drive.records(["/tf"])) >= stamps[-1]
    assert drive.moving(stamps[7]).any()
