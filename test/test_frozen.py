"""A driver that hangs and repeats one message, and a noise-free simulator, which looks much the same."""

import numpy as np
import pytest
from halls import drive, hall, recorded
from support import STAMP, Recorded, frozen, noisy, serve, settings_with

from dc_ros import DepthStream
from dc_ros.cli import main
from dc_ros.geometry.rigid import invert
from dc_ros.msgs.clouds import decode_points
from dc_ros.recordings.replay import Replay
from dc_ros.sim.route import Route
from dc_ros.stream.health import Level

SMALL = {"size": (160, 90), "focal": 110}


@pytest.fixture(scope="module")
def standing():
    return recorded(drive(hall(), 0, 14, **SMALL))


@pytest.fixture(scope="module")
def moving():
    return recorded(drive(hall(), 1, 14, **SMALL))


def served(recording, simulated=False):
    """The seconds of the sweeps that were served, and the report at the end."""
    replay = Replay(recording, settings_with(model="morphological"))
    for each in replay.intake.inputs.values():
        each.simulated = simulated
    seconds = [(result.job.sweep.stamp_ns - STAMP) / 1e9 for result in replay.results()]
    end_s = recording.all[-1].time_ns / 1e9
    return seconds, replay.intake.cameras[""].health.report(end_s, end_s, {})


@pytest.mark.parametrize("robot", ["standing", "moving"])
@pytest.mark.parametrize("simulated", [False, True])
def test_a_frozen_lidar_is_dropped_within_two_sweeps_and_served_again_when_it_thaws(robot, simulated, request):
    recording = frozen(noisy(request.getfixturevalue(robot)), "/points", 0.5, 1.05)
    seconds, report = served(recording, simulated)
    assert seconds == [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 1.1, 1.2, 1.3] and report.values["dropped_frozen"] == "4"
    assert report.level is Level.WARN and "the LiDAR is frozen: /points" in report.problems["points"]


def test_a_standing_robot_needs_no_odometry_to_know(standing):
    assert max(served(frozen(noisy(standing), "/points", 0.6).without("/tf"))[0]) <= 0.7


ROUTES = {
    "stands": Route(0),
    "stops dead": Route([1, 1, 0], 0, [0, 0.5, 0.501]),
    "brakes gently": Route([0.5, 0], 0, [0, 0.7]),
    "turns on the spot": Route(0, [0.5, 0.5, 0], [0, 0.47, 0.5]),
}


@pytest.mark.parametrize("odometry", [True, False])
@pytest.mark.parametrize("route", ROUTES)
def test_a_noise_free_simulator_is_served_throughout(route, odometry):
    seconds, report = served(recorded(drive(hall(), 0, 14, route=ROUTES[route], **SMALL), odometry), simulated=True)
    assert len(seconds) == 14 and int(report.values["points_repeats"]) > 2 and not report.problems


def test_so_is_one_in_a_corridor_that_never_changes(moving):
    corridor = recorded(drive(hall(furnished=False), 1, 14, **SMALL))
    assert len(served(frozen(corridor, "/points", 0.6))[0]) == 14


def test_what_repeats_from_the_start_is_named_unless_the_time_is_simulated(standing):
    seconds, report = served(standing)
    assert len(seconds) == 14 and all(f"/{name} repeats one" in report.problems[name] for name in ("points", "image"))


def test_a_driver_may_double_a_message_now_and_then(moving):
    recording = frozen(frozen(noisy(moving), "/points", 0.3, 0.45), "/image", 0.7, 0.8)
    seconds, report = served(recording)
    assert len(seconds) == 14 and not report.problems


def test_another_lidar_stands_in_for_a_frozen_one(moving):
    live = noisy(moving)
    records = [r._replace(topic="/top/points") for r in frozen(live, "/points", 0.3).records(["/points"])]
    records += [r._replace(topic="/spare/points") for r in live.records(["/points"])]
    last = serve(Recorded(live.without("/points").all + records), model="morphological", lidars=["top", "spare"])[-1]
    assert last.job.sweep.stamp_ns == STAMP + 13 * 10**8 and [s.placed.lidar for s in last.job.sightings] == [
        "spare:lidar"
    ]


@pytest.mark.parametrize("odometry", [True, False])
def test_a_frozen_image_guides_no_depth(moving, odometry):
    recording = moving if odometry else moving.without("/tf")
    stale = frozen(recording, "/image", 0.4)
    other = stale.edited("/image", lambda image: setattr(image, "data", 255 - image.data))
    first, second = (serve(each, model="tiny", memory_seconds=0)[-1].completion.depth for each in (stale, other))
    assert np.array_equal(first, second) == odometry  # with no memory there is no LiDAR odometry to show the motion
    assert "the camera is frozen" in served(stale, simulated=True)[1].problems["image"]


@pytest.mark.parametrize(("topic", "sensor"), [("/points", "LiDAR"), ("/image", "camera")])
def test_run_and_check_name_it(moving, topic, sensor, tmp_path, capsys, caplog):
    bag = frozen(noisy(moving), topic, 0.8).save(tmp_path / "bag")
    assert main(["run", bag, "-o", str(tmp_path / "out"), "--topics", "marks"]) == 0
    assert f"the {sensor} is frozen" in caplog.text
    assert main(["check", bag, "-o", str(tmp_path / "overlay.png")]) == 1
    (problem,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("PROBLEM"))
    assert f"the {sensor} is frozen" in problem and topic in problem


def test_python_is_told(standing):
    rig, clouds = drive(hall(), **SMALL), frozen(noisy(standing), "/points", 0.5).records(["/points"])
    stream = DepthStream(rig.K, invert(rig.base_from_camera) @ rig.base_from_lidar, {"model": "morphological"})
    with pytest.raises(ValueError, match="LiDAR is frozen"):
        for index, record in enumerate(clouds):
            stream.add_sweep(decode_points(record.message), index / 10, odom_from_lidar=np.eye(4))
            stream.complete(np.zeros((90, 160, 3), np.uint8), index / 10)
    assert index == 7 and any("repeats one image" in text for text in stream.warnings)
