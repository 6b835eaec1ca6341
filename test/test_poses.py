"""The surfaces that sweeps are registered against, and what may and may not move a pose."""

from dataclasses import replace

import numpy as np
import pytest
from halls import PERSON, drive, hall, recorded
from support import noisy, settings_with

from dc_ros.geometry.rigid import apply, from_rotation_vector, invert
from dc_ros.msgs.sweep import Sweep, Timing
from dc_ros.recordings.replay import Replay
from dc_ros.sim import patterns
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.sim.route import Route
from dc_ros.sim.scene import BOX, CYLINDER, Material, Scene
from dc_ros.world import planes
from dc_ros.world.placed import Placed
from dc_ros.world.planes import PlaneIndex, cell_means
from dc_ros.world.point_times import PointTimes
from dc_ros.world.poses import Tracking
from dc_ros.world.tf_motion import Compensation, Motion
from dc_ros.world.tracker import Tracker


@pytest.mark.parametrize("seed", range(8))
def test_a_plane_is_found_whatever_its_range_and_wherever_the_world_began(seed):
    rng = np.random.default_rng(seed)
    range_m, turn = 1.5 * 1.6**seed, from_rotation_vector(rng.normal(size=3))
    world_from_lidar = from_rotation_vector(rng.normal(size=3), rng.normal(size=3) * 10.0 ** (seed % 5))
    wall = apply(turn, np.c_[rng.uniform(-0.5, 0.5, (5000, 2)), np.ones(5000)] * range_m)
    world = PlaneIndex()
    world.add(cell_means(wall), world_from_lidar, 0.0)
    planes = world.planes(np.vstack([wall[:50] + 0.03 * turn[:3, 2], -wall[:1]]), world_from_lidar)
    assert np.allclose(np.abs(planes.normals[:50] @ turn[:3, 2]), 1) and not planes.normals[50].any()
    assert np.allclose(planes.anchors[:50] @ turn[:3, 2], range_m) and planes.roughness.max() < 1e-9


def test_one_line_of_returns_is_no_plane():
    world, line = PlaneIndex(), np.c_[np.full(200, 3.0), np.linspace(-2, 2, 200), np.zeros(200)]
    world.add(cell_means(line), np.eye(4), 0.0)
    assert not world.planes(line, np.eye(4)).normals.any()


def test_a_long_drive_pushes_out_only_the_oldest_surfaces():
    world, rng = PlaneIndex(), np.random.default_rng(0)
    points = cell_means(rng.uniform(-2, 2, (8000, 3)))
    poses = [from_rotation_vector((0, 0, 0), (10 * index, 0, 0)) for index in range(40)]
    for index, pose in enumerate(poses):
        world.add(points, pose, index / 100)
    found = [world.planes(points, pose).normals.any(axis=1).mean() for pose in poses]
    assert 40 * len(points) > 2 * planes.SLOTS and found[0] == 0 and min(found[-2:]) > 0.99


def located(simulated, odometry=True):
    recording = noisy(recorded(replace(simulated, size=(32, 16), focal=20), odometry))
    return [job.sightings[0].placed for job in Replay(recording, settings_with()).jobs()]


def travel(sweeps):
    return (invert(sweeps[0].world_from_lidar) @ sweeps[-1].world_from_lidar)[:3, 3]


@pytest.mark.parametrize(
    ("speed", "others", "size"), [(1, 1, (0.4, 0.6, 1.8)), (0, 0.2, (1, 1, 1.7)), (0.5, -0.3, (0.8, 1.2, 1.2))]
)
def test_one_thing_that_moves_in_a_corridor_does_not_drag_the_odometry(speed, others, size):
    scene = hall(furnished=False)
    scene.at(3.5, 0).moving((others, 0, 0)).add(BOX, (0, 0, size[2] / 2), size, PERSON)
    sweeps = located(drive(scene, speed, 21))[1:]
    assert all(each.tracking is Tracking.TF for each in sweeps[1:])
    assert travel(sweeps) == pytest.approx((1.9 * speed, 0, 0), abs=0.02)


def test_several_things_that_stand_do_correct_it():
    sweeps = located(drive(hall(), 1, 21, odometry=Route(1.1)))[1:]
    assert travel(sweeps) == pytest.approx((1.9, 0, 0), abs=0.03)


def test_a_sparse_lidar_is_not_said_to_slip():
    sweeps = located(drive(hall(), 0.5, 20, pattern=patterns.dome(1500)))
    assert all(each.tracking is Tracking.TF for each in sweeps[2:])


@pytest.mark.parametrize("speed", [0, 14, 33])
def test_a_motorway_is_tracked_from_its_second_sweep_among_traffic_that_keeps_pace(speed):
    scene, rng, grey = Scene(), np.random.default_rng(0), Material((0.4, 0.4, 0.4))
    scene.add(BOX, (0, 0, -0.5), (900, 900, 1), grey)
    for side in (-1, 1):
        scene.add(BOX, (0, side * 7, 0.4), (900, 0.2, 0.8), grey)
        for x in rng.uniform(-60, 120, 25):
            scene.add(CYLINDER, (x, side * rng.uniform(10, 25), 3), (*[rng.uniform(1, 3)] * 2, 6), grey)
    for x, y in ((12, 0), (-3, 3.5), (-14, 0), (20, -3.5)):
        scene.at(x, y).moving((speed, 0, 0)).add(BOX, (0, 0, 1.5), (8, 2.4, 3), PERSON)
    sweeps = located(SimulatedDrive(frames=12, speed=speed, scene=scene), odometry=False)
    assert all(each.tracking is Tracking.LIDAR for each in sweeps[1:])
    assert [each.motion.twist[0] for each in sweeps[3:]] == pytest.approx([speed] * 9, abs=0.05 * speed + 0.2)


@pytest.mark.parametrize(("share", "order"), [(0.25, 1), (1, -1)], ids=["a quarter of its returns", "backwards"])
def test_a_real_motorway_keeps_the_speed_that_the_cars_radar_measured(data, share, order):
    tracker, rng, speeds = Tracker(), np.random.default_rng(0), []
    for number, file in enumerate(sorted((data / "drives" / "motorway" / "sweeps").glob("*.npz"))[::order]):
        points = np.cumsum(np.load(file)["steps"].T, axis=0, dtype=np.int16) * np.float32(0.005)
        sweep = Sweep(
            10**9 + number * 10**8, "lidar", points[rng.random(len(points)) < share], None, Timing.MISSING, None
        )
        tracker.locate(placed := Placed(sweep, Motion(Compensation.NO_ODOMETRY)))
        tracker.register_against(placed, np.zeros(len(tracker.sample), np.bool_))
        speeds.append(placed.motion.twist is not None and np.linalg.norm(placed.motion.twist[:3]))
    assert speeds[3:] == pytest.approx([29.85] * 23, rel=0.15) and np.mean(speeds[-5:]) > 27


@pytest.mark.parametrize(
    ("speed", "doors", "state"), [(0, 3, "STANDING"), (0.1, 3, None), (0.6, 3, None), (0.6, 0, None)]
)
def test_a_robot_stands_only_where_the_image_would_show_its_travel(speed, doors, state):
    """A painted corridor, whose long edges never move in the image. Its doors are flush."""
    scene, paint = Scene(), Material((0.7, 0.7, 0.65))
    scene.add(BOX, (0, 0, -0.5), (900, 900, 1), Material((0.2, 0.2, 0.2)))
    for side in (-1, 1):
        scene.add(BOX, (0, side * 1.6, 1.5), (900, 0.2, 3), paint)
    for door in range(doors):
        scene.add(BOX, (4 + 2 * door, (-1) ** door * 1.5, 1), (0.9, 0.002, 2), PERSON)
    results = list(
        Replay(noisy(recorded(drive(scene, speed, 7), odometry=False)), settings_with(model="tiny")).results()
    )
    assert [result.memory.name for result in results[3:]] == [state or "UNCONSTRAINED"] * 4


@pytest.mark.parametrize(("drift_deg", "timing"), [(3, Timing.AZIMUTH), (120, Timing.MISSING)])
def test_point_times_are_not_assumed_for_clouds_that_do_not_come_once_a_turn(drift_deg, timing):
    times, found = PointTimes(deskewed=False), []
    for index in range(8):
        azimuth = np.radians(drift_deg * index - np.arange(0, 359.9, 0.2))
        points = np.c_[9 * np.cos(azimuth), 9 * np.sin(azimuth), 0 * azimuth - 1].astype(np.float32)
        found.append(times.filled_in(Sweep(index * 10**8, "lidar", points), kitti=False).timing)
    assert found[1:] == [timing] * 7
