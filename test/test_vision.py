"""What the camera adds where no beam reaches, against the simulator's truth."""

import time

import cv2
import numpy as np
import pytest
from halls import drive, recorded, room, rover, scanned
from support import STAMP, Recorded, serve, settings_with

from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_euler
from dc_ros.recordings.replay import Replay
from dc_ros.sim import patterns
from dc_ros.sim.scene import BOX, STRIPES, Material
from dc_ros.stream.pipeline import Pipeline
from dc_ros.vision.keyframe import Keyframe

pytestmark = pytest.mark.usefixtures("encoder")
CARDBOARD, CAMERA = Material((0.45, 0.25, 0.1), contrast=0.1), {"size": (320, 200), "focal": 190}


def robot(scene, rig="dome", roll=0.0, **options):
    """Its camera is 0.4 m up. No beam comes near the floor within 3 m."""
    options |= CAMERA | {"base_from_camera": from_euler((0, 0, 0.4), roll) @ BODY_FROM_OPTICAL}
    if rig == "scan":
        simulated = rover(scene, **options)
        return simulated, scanned(simulated)
    simulated = drive(scene, pattern=patterns.dome(), base_from_lidar=from_euler((0, 0, 0.5)), **options)
    return simulated, recorded(simulated)


def with_carton(x=1.4):
    scene = room()
    scene.add(BOX, (x + 0.15, 0, 0.07), (0.3, 0.4, 0.14), CARDBOARD)
    return scene


def marks_ahead(simulated, result):
    """In the world: those in the robot's way, within 2.5 m."""
    pose = simulated.world_from_base(result.job.image.stamp_ns) @ simulated.base_from_camera
    x, y, z = apply(pose, result.surroundings.marks[:, :3]).T
    return np.c_[x, y, z][(np.abs(y) < 0.6) & (x > 0) & (x < 2.5) & (z < 1)]


def clear_ahead(result):
    scan = result.surroundings.scan
    return scan.clear[round(-scan.first_rad / scan.step_rad)]


def cell_at(result, x, y):
    cells, cell_m, origin = result.surroundings.grid
    return cells[int((y - origin[1, 3]) / cell_m), int((x - origin[0, 3]) / cell_m)]


@pytest.mark.parametrize(("rig", "roll"), [("dome", 0), ("scan", 0), ("scan", np.pi)])
def test_a_carton_that_no_beam_hits_is_marked_at_its_foot_and_the_floor_before_it_is_free(rig, roll):
    simulated, recording = robot(with_carton(), rig, roll, frames=6)
    first, *_, last = serve(recording)
    assert not len(marks_ahead(simulated, first)), "one look makes no mark"
    marks = marks_ahead(simulated, last)
    assert len(marks) > 3 and np.abs(marks - (1.55, 0, 0.07)).max() < 0.35
    assert marks[:, 0].min() == pytest.approx(1.4, abs=0.12) and 1.1 < clear_ahead(last) < 1.4
    truth = simulated.render(last.job.image.stamp_ns)[1]
    near, right = truth < 2, np.abs(last.depth - truth) < np.maximum(0.1, 0.05 * truth)
    assert right[near].mean() > 0.75 and np.mean(last.depth[near] > truth[near] + 0.25) < 0.005
    assert (cell_at(last, 1.05, 0), cell_at(last, 1.5, -0.7), cell_at(last, 1.95, 0)) == (0, 0, -1)


def test_rugs_tape_and_shadows_are_floor():
    scene = room()
    scene.add(BOX, (1.5, 0.2, 0), (0.7, 1, 0.012), Material((0.4, 0.05, 0.05), (0.7, 0.6, 0.4), STRIPES, 0.2), 0.3)
    scene.add(BOX, (2.2, 0, 0), (0.08, 5, 0.002), Material((0.8, 0.7, 0.05)))
    scene.add(BOX, (1.2, -0.4, 3), (0.5, 5, 0.1), CARDBOARD)  # it casts a shadow
    simulated, recording = robot(scene, frames=6)
    result = serve(recording)[-1]
    assert not len(marks_ahead(simulated, result)) and clear_ahead(result) > 3


@pytest.mark.parametrize("rig", ["dome", "scan"])
def test_a_standing_robot_marks_a_new_thing_within_half_a_second_and_drops_it_when_it_has_gone(rig):
    (simulated, empty), (_, blocked) = (robot(scene, rig, frames=28) for scene in (room(), with_carton()))
    during = [STAMP + 0.95e9 < record.time_ns < STAMP + 1.75e9 for record in empty.all]
    results = serve(Recorded(b if there else a for a, b, there in zip(empty.all, blocked.all, during, strict=True)))
    at = {round((each.job.image.stamp_ns - STAMP) / 1e8): each for each in results}
    assert clear_ahead(at[9]) > 3 and not len(marks_ahead(simulated, at[9]))
    assert clear_ahead(at[10]) < 1.5, "the way is not free from the first image on"
    assert len(marks_ahead(simulated, at[14]))
    assert clear_ahead(at[26]) > 3 and not len(marks_ahead(simulated, at[26]))


def test_a_mark_is_held_when_it_has_passed_under_the_cameras_view():
    simulated, recording = robot(with_carton(1.3), speed=0.7, frames=15)
    result = serve(recording)[-1]
    assert simulated.world_from_base(result.job.image.stamp_ns)[0, 3] > 0.9
    assert 1.05 < marks_ahead(simulated, result)[:, 0].min() < 1.35  # without its foot, it is placed only roughly


def test_the_robots_own_body_is_no_mark():
    simulated, recording = robot(with_carton(0.9), frames=6)
    assert len(marks_ahead(simulated, serve(recording)[-1]))
    assert not len(marks_ahead(simulated, serve(recording, robot_box="-0.3 -0.3 0 1.3 0.3 0.2")[-1]))


def test_a_covered_lens_sees_no_floor():
    def cover(image):
        image.data = cv2.randn(np.zeros(len(image.data), np.uint8), 6, 2).ravel()

    result = serve(robot(room(), "scan", frames=4)[1].edited("/image", cover))[-1]
    assert not (result.depth[-40:] > 0).any() and np.isnan(result.surroundings.scan.clear).all()


def test_few_images_are_read_and_none_where_the_beams_cover_the_floor(monkeypatch):
    read, stamps = Keyframe.read, []
    monkeypatch.setattr(Keyframe, "read", lambda reader, shot: stamps.append(shot.stamp_ns) or read(reader, shot))
    serve(recorded(drive(room(), frames=3, pattern=patterns.spinning(np.linspace(-40, 15, 32), 0.8))))
    assert not stamps
    serve(robot(room(), "scan", frames=15)[1])
    assert len(stamps) == 2, "a robot that stands looks twice"


def test_live_no_frame_waits_for_the_encoder():
    simulated, recording = robot(with_carton(), "scan", frames=10)
    replay = Replay(recording, settings_with())
    replay.pipeline = replay.engine.pipeline = Pipeline(replay.settings, live=True)
    executor, results = replay.pipeline.eyesight.executor, []
    executor.submit(time.sleep, 0.5)
    for result in replay.results():
        results.append(result)
        executor.submit(int).result(60)
    assert np.isnan(clear_ahead(results[0])) and len(marks_ahead(simulated, results[-1]))
