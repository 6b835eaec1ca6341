"""A planar LiDAR alone."""

import numpy as np
import pytest
from halls import PERSON, hall, room, rover, scanned
from support import STAMP, Recorded, renamed, serve, settings_with, xyz_cloud

from dc_ros import DepthStream
from dc_ros.calibration.finding import State
from dc_ros.cli import main
from dc_ros.geometry.rigid import apply, from_euler, invert, rotation_vector
from dc_ros.msgs import messages
from dc_ros.recordings.replay import Replay
from dc_ros.sim.route import Route
from dc_ros.sim.scene import BOX, Motion
from dc_ros.stream.outputs import OUTPUTS
from dc_ros.world.poses import Tracking

WINDING = Route((0, 0.5, 0.5, 0.2, 0.5), (0, 0, 1.0, -1.5, 0), (0, 0.8, 1.6, 2.6, 3.6), sway_rad=0.003)
LIDAR_M = 0.19


@pytest.fixture(scope="module")
def simulated():
    return rover(room(), speed=0.5)


@pytest.fixture(scope="module")
def recording(simulated):
    return scanned(simulated)


def marks_in_world(simulated, result):
    pose = simulated.world_from_base(result.job.image.stamp_ns) @ simulated.base_from_camera
    return apply(pose, result.surroundings.marks[:, :3])


def tracked(simulated, odometry):
    """Each sweep's tracking, and the worst error of the poses over a second, in metres and degrees."""
    results = serve(scanned(simulated, odometry))
    sweeps = [result.job.sightings[0].placed for result in results]
    found = [each.world_from_lidar for each in sweeps]
    true = [simulated.world_from_base(each.middle_ns) @ simulated.base_from_lidar for each in sweeps]
    errors = [invert(invert(true[i - 10]) @ true[i]) @ invert(found[i - 10]) @ found[i] for i in range(10, len(true))]
    worst_deg = np.degrees(max(abs(rotation_vector(each)[2]) for each in errors))
    return [each.tracking for each in sweeps], max(np.linalg.norm(each[:2, 3]) for each in errors), worst_deg


@pytest.mark.parametrize(("roll", "pitch"), [(0, 0), (np.pi, 0), (0, 0.3)], ids=["level", "upside down", "pitched"])
def test_without_the_encoder_only_a_band_along_the_scan_is_published_and_nothing_is_free(roll, pitch):
    simulated = rover(room(), roll, pitch, speed=0.5, frames=6)
    result = serve(scanned(simulated), encoder="none")[-1]
    truth, published = simulated.render(result.job.image.stamp_ns)[1], result.depth > 0
    assert published.any(axis=0).mean() > 0.8 and published.mean() < 0.03
    assert np.mean(np.abs(result.depth - truth)[published] < 0.08) > 0.95
    assert np.isfinite(result.dense()).all() and np.mean(np.abs(result.dense() / truth - 1) < 0.05) > 0.9
    assert result.projected.floor.height_m == pytest.approx(0.3) and result.finding.state is State.UNWATCHED

    marks, surroundings = marks_in_world(simulated, result), result.surroundings
    assert np.abs(marks[:, 2] - LIDAR_M).max() < 0.04 and np.abs(surroundings.marks[:, 3] - LIDAR_M).max() < 0.04
    assert (np.hypot(marks[:, 0] - 3, marks[:, 1] - 1.2) < 0.55).sum() >= 10
    assert np.isnan(surroundings.scan.clear).all() and not np.isinf(surroundings.scan.ranges).any()
    assert np.isfinite(surroundings.scan.ranges).any() and np.unique(surroundings.grid.cells).tolist() == [-1, 100]


@pytest.mark.parametrize(("reach_m", "pitch"), [(1.0, 0), (12.0, 0.7)], ids=["no returns", "none in view"])
def test_a_frame_without_returns_is_served(reach_m, pitch):
    results = serve(scanned(rover(hall(), pitch=pitch, speed=0.5, frames=8), reach_m=reach_m), encoder="none")
    assert len(results) >= 7 and not (results[-1].depth > 0).any() and np.isfinite(results[-1].dense()).all()
    assert all(output.make(results[-1]) for output in OUTPUTS.values())


@pytest.mark.parametrize("odometry", [True, False])
def test_poses_hold_to_a_centimetre_over_a_second(odometry):
    scene = room()
    for x in (1.9, 2.15):
        scene.add(BOX, (x, -1.5, 0.5), (0.13, 0.13, 1), PERSON, motion=Motion((0, 0.8, 0)))
    simulated = rover(scene, route=WINDING, odometry=WINDING.drifting(1.05, 0.02), frames=36, size=(32, 20), focal=20)
    states, worst_m, worst_deg = tracked(simulated, odometry)
    assert set(states[2:]) == {Tracking.TF if odometry else Tracking.LIDAR} and worst_m < 0.01 and worst_deg < 0.4


def test_a_corridor_is_left_to_the_odometry():
    simulated = rover(hall(furnished=False), speed=0.5, size=(32, 20), focal=20)
    states, worst_m, _ = tracked(simulated, odometry=True)
    assert set(states[2:]) == {Tracking.TF} and worst_m < 0.01
    assert set(tracked(simulated, odometry=False)[0][1:]) == {Tracking.UNCONSTRAINED}


def test_spinning_wheels_are_contradicted():
    states, worst_m, _ = tracked(rover(room(), odometry=Route(0.8), size=(32, 20), focal=20), odometry=True)
    assert states[-1] is Tracking.CONTRADICTED and worst_m < 0.05


def test_what_is_hidden_is_held_and_what_has_left_is_not():
    scene = room()
    scene.add(BOX, (3, -0.5, 0.2), (0.2, 0.2, 0.4), PERSON)
    scene.add(BOX, (1.5, 0.6, 0.5), (0.1, 0.5, 1), PERSON, motion=Motion((0, -1.7, 0), 0.5, 1.0))
    simulated = rover(scene, route=Route(0.05, sway_rad=0.003), frames=18)
    result = serve(scanned(simulated, images_from=17))[-1]
    x, y, _ = marks_in_world(simulated, result).T
    assert (np.hypot(x - 3, y + 0.5) < 0.2).any() and (np.hypot(x - 1.5, y + 0.25) < 0.2).any()
    assert not (np.hypot(x - 1.5, y - 0.5) < 0.35).any()


def without_base_link(recording):
    def rename(message):
        for edge in message.transforms:
            edge.header.frame_id = "chassis"

    return recording.without("/tf").edited("/tf_static", rename)


@pytest.mark.parametrize("roll", [0, np.pi])
def test_without_a_base_frame_the_floor_is_unknown_until_it_is_given(roll):
    recording = without_base_link(scanned(rover(room(), roll, frames=3)))
    replay = Replay(recording, settings_with())
    result, health = list(replay.results())[-1], replay.intake.cameras[""].health
    assert result.projected.floor.height_m is None and np.allclose(result.projected.floor.up, (0, -1, 0), atol=1e-6)
    health.served(result.served(now_s := result.job.arrival_s))
    assert "robot.frame" in health.report(now_s, now_s, {}).problems["floor"] and len(result.surroundings.marks) > 50
    given = serve(recording, robot_frame="chassis")[-1]
    assert given.projected.floor.height_m == pytest.approx(0.3) and not given.served(0).floorless


def test_our_own_outputs_in_a_recording_are_no_inputs(recording):
    own = [*renamed(recording, scan="/depth_completion/scan"), *renamed(recording, scan="/depth_completion/clear")]
    own += renamed(recording, image="/depth_completion/overlay")
    own.append(own[0]._replace(topic="/depth_completion/marks", message=xyz_cloud(np.ones((30, 3)))))
    topics = Replay(Recorded(recording.all + own), settings_with()).topics
    assert topics == {"image": "/image", "camera_info": "/camera_info", "points": "/scan"}


def test_a_scanner_stands_in_for_a_3d_lidar_that_stops(street):
    ring = np.full(360, 3, np.float32)
    scans = [
        r._replace(topic="/low/scan", message=messages.laser_scan(r.message.header, -np.pi, np.pi / 180, ring, 12))
        for r in street.records(["/points"])
    ]
    both = Recorded(street.without("/points").all + renamed(street, points="/top/points")[:4] + scans)
    planar = [result.projected.planar for result in serve(both, lidars="low top")]
    assert planar[:4] == [False] * 4 and planar[-3:] == [True] * 3


def mounted(recording, frame, pose):
    def move(message):
        edges = [edge for edge in message.transforms if edge.child_frame_id != frame]
        message.transforms = edges + messages.transforms(1, [("base_link", frame, pose)]).transforms

    return recording.edited("/tf_static", move)


def test_check_gives_a_verdict_and_a_launch_line(recording, simulated, tmp_path, capsys):
    def check(name, recording):
        status = main(["check", recording.save(tmp_path / name), "-o", str(tmp_path / "overlay.png")])
        return status, capsys.readouterr().out

    status, text = check("right", recording)
    assert status == 3 and "PROBLEM" not in text and "points:=/scan" in text and "0.19 m below the LiDAR" in text
    for words, wrong in {
        "robot.frame": without_base_link(recording),
        "no returns": recording.edited("/scan", lambda scan: scan.ranges.fill(np.inf)),
        "yaw wrong": mounted(recording, "lidar", simulated.base_from_lidar @ from_euler((0, 0, 0), yaw=np.pi)),
        "by 20 degrees": mounted(recording, "lidar", from_euler((0, 0, 0.19), pitch=np.radians(20))),
        "under the floor": mounted(recording, "camera_optical", from_euler((0, 0, -0.6)) @ simulated.base_from_camera),
    }.items():
        status, text = check(words, wrong)
        assert status == 1 and words in text.partition("PROBLEM")[2]


def test_calibrate_says_why_it_cannot(recording, tmp_path, caplog):
    assert main(["calibrate", recording.save(tmp_path / "bag"), "-o", str(tmp_path / "rig.yaml")]) == 1
    assert "the LiDAR is planar" in caplog.text


@pytest.mark.parametrize("axes", ["xy", "xyz"])
def test_depth_stream_takes_a_scans_points(axes):
    still, stamp_ns = rover(room()), STAMP
    rows, (rgb, truth) = still.sweep(stamp_ns), still.render(stamp_ns)
    camera_from_lidar = invert(still.base_from_camera) @ still.base_from_lidar
    stream = DepthStream(still.K, camera_from_lidar, {"encoder": "none"}, robot_from_lidar=still.base_from_lidar)
    stream.add_sweep(np.column_stack([rows[axis] for axis in axes]), 1.0)
    depth, _, trusted = stream.complete(rgb, 1.0)
    assert 100 < trusted.sum() < 0.03 * trusted.size and np.mean(np.abs(depth - truth)[trusted] < 0.08) > 0.95
    assert np.allclose(stream.marks()[:, 3], LIDAR_M, atol=0.03) and len(stream.marks()) > 50
