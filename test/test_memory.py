"""The memory of sweeps, against the simulator's truth. With -s, they print what they measure."""

import cv2
import numpy as np
import pytest
from halls import PERSON, TILES, drive, hall, recorded
from support import Recorded, serve, settings_with

from dc_ros import DepthStream
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, from_euler, invert
from dc_ros.msgs import messages
from dc_ros.recordings.replay import Replay
from dc_ros.sim import patterns
from dc_ros.sim.drive import START_NS, SimulatedDrive
from dc_ros.sim.route import Route
from dc_ros.sim.scene import BOX, CYLINDER
from dc_ros.world.poses import Tracking


def truth_of(simulated, result):
    return simulated.render(result.job.image.stamp_ns)[1]


def in_front(simulated, result):
    """Pixels published well before anything that is there, or within three pixels of there."""
    nearest = cv2.erode(truth_of(simulated, result), np.ones((7, 7), np.uint8))
    return int((result.depth < 0.93 * nearest - 0.1).sum())


@pytest.mark.parametrize("velocity", [(0, 1.4, 0), (3, 0, 0)], ids=["crossing", "leaving"])
@pytest.mark.parametrize(("speed", "odometry"), [(0, False), (1.5, True)], ids=["standing", "driving"])
def test_someone_who_moves_leaves_no_trail_and_does_not_thin_out(velocity, speed, odometry):
    scene = hall()
    scene.at(4, -0.8).moving(velocity).add(CYLINDER, (0, 0, 0.9), (0.45, 0.45, 1.8), PERSON)
    simulated = drive(scene, speed)
    recording = recorded(simulated, odometry)
    ours, alone = serve(recording)[-1], serve(recording, memory_seconds=0)[-1]
    person, truth = simulated.moving(ours.job.image.stamp_ns), truth_of(simulated, ours)
    shown = [np.mean(np.abs(each.depth - truth)[person] < 0.2) for each in (ours, alone)]
    print(f"pixels in mid-air: {in_front(simulated, ours)}; the person is {shown[0]:.0%} shown, alone {shown[1]:.0%}")
    assert ours.memory in (Tracking.TF, Tracking.LIDAR)
    assert in_front(simulated, ours) <= in_front(simulated, alone) + 5 and shown[0] > shown[1] - 0.05


@pytest.mark.parametrize("furnished", [True, False])
def test_a_standing_rosette_covers_its_floor_in_half_a_second_without_odometry(furnished):
    simulated = drive(hall(furnished), frames=5, pattern=patterns.rosette(10_000, (35, 35), 1))
    recording = recorded(simulated, odometry=False)
    ours, truth = serve(recording)[-1], simulated.render(START_NS)[1]
    v, u = np.indices(truth.shape)
    right, down = (u - simulated.K[0, 2]) / 220, (v - simulated.K[1, 2]) / 220
    # In the LiDAR's field, which is 0.2 m above the camera.
    floor = (np.abs(down * truth.clip(max=99) - 0.8) < 0.01) & (truth < 12)
    floor &= np.hypot(right, 1.25 * down) < np.tan(np.radians(32))
    covered = np.mean(np.abs(ours.depth - truth)[floor] < 0.05 * truth[floor])
    print(f"floor covered: {covered:.1%}, with memory {ours.memory.name}")
    assert covered >= 0.95


def test_a_rosette_that_drives_is_tracked_without_odometry():
    simulated = SimulatedDrive(frames=8, speed=6, turn=0.1, size=(64, 32), focal=40, pattern=patterns.rosette())
    sweeps = [job.sightings[0].placed for job in Replay(recorded(simulated, odometry=False), settings_with()).jobs()]
    assert all(sweep.tracking is Tracking.LIDAR for sweep in sweeps[1:])
    assert all(abs(np.linalg.norm(sweep.motion.twist[:3]) - 6) < 0.3 for sweep in sweeps[3:])  # 3 cm a sweep


def low_rig(scene, speed, frames):
    low = {"base_from_lidar": from_euler((0, 0, 0.8)), "base_from_camera": from_euler((0, 0, 0.45)) @ BODY_FROM_OPTICAL}
    return drive(scene, speed, frames, **low)


@pytest.mark.parametrize("leaves", [False, True])
def test_a_low_box_stays_under_the_lowest_ring_for_as_long_as_the_camera_sees_it(leaves):
    scene = hall()
    scene.at(2.6, 0).moving((0, 30 * leaves, 0), starts_s=1.55).add(BOX, (0.15, 0, 0.25), (0.3, 0.5, 0.5), PERSON)
    simulated = low_rig(scene, 1.1, 19)
    result = serve(recorded(simulated))[-1]
    truth = truth_of(simulated, result)
    if leaves:
        assert in_front(simulated, result) == 0
    else:
        box = (truth < 0.7) & (np.indices(truth.shape)[0] > 0)
        kept, through = np.mean(np.abs(result.depth - truth)[box] < 0.1), np.mean((result.depth > truth + 0.5)[box])
        print(f"of the box at {truth[box].min():.2f} m, {kept:.0%} is published and {through:.1%} seen through")
        assert kept > 0.7 and through < 0.01


@pytest.mark.parametrize("settings", [{"encoder": "none"}, {"robot_box": "0 -0.5 0 1 0.5 0.6"}])
def test_the_floor_is_not_painted_over_the_robots_own_body_even_in_the_floors_colour(settings):
    """The camera would take it for floor, unless it is told of it."""
    scene = hall()
    scene.at(0.5, 0).moving((1.5, 0, 0)).add(BOX, (0, 0, 0.3), (1, 1, 0.6), TILES)
    simulated = drive(scene, 1.5, 14)
    recording = recorded(simulated)
    ours, alone = serve(recording, **settings)[-1], serve(recording, memory_seconds=0)[-1]
    body, truth = simulated.moving(ours.job.image.stamp_ns), truth_of(simulated, ours)
    painted = [int((each.depth > truth + 0.5)[body].sum()) for each in (ours, alone)]
    assert body.mean() > 0.15 and painted[0] <= painted[1] + 0.005 * body.sum()


@pytest.mark.parametrize(
    ("furnished", "speed", "reported", "state"),
    [
        (True, 2, 2, Tracking.TF),
        (True, 2, 2.1, Tracking.TF),
        (True, 2, None, Tracking.LIDAR),
        (True, 0, 1.5, Tracking.CONTRADICTED),
        (True, 0, 8, Tracking.CONTRADICTED),
        (False, 2, 2, Tracking.TF),
        (False, 2, None, Tracking.UNCONSTRAINED),
        (False, 0, None, Tracking.STANDING),
    ],
)
def test_poses_are_checked_and_the_single_sweep_stands_in(furnished, speed, reported, state):
    simulated = drive(hall(furnished), speed, 7, odometry=Route(reported or 0))
    replay = Replay(recorded(simulated, reported is not None, images_from=3), settings_with())
    results = list(replay.results())[-3:]
    assert [result.memory for result in results] == [state] * 3
    if state in (Tracking.TF, Tracking.LIDAR):
        poses = [result.job.sightings[0].placed.world_from_lidar for result in results]
        assert (invert(poses[0]) @ poses[2])[:3, 3] == pytest.approx((0.2 * speed, 0, 0), abs=0.025)
    elif state is not Tracking.STANDING:
        assert any(state.value in note for note in replay.notes())


def test_a_jump_in_the_poses_is_bridged():
    def jump(message):
        message.transforms[0].transform.translation.y += 0.5 * (
            messages.stamp_ns(message.transforms[0]) > START_NS + 5e8
        )

    sweeps = [
        job.sightings[0].placed
        for job in Replay(recorded(drive(hall(), 1)).edited("/tf", jump), settings_with()).jobs()
    ]
    assert Tracking.JUMPED in [each.tracking for each in sweeps] and len({each.started_ns for each in sweeps}) == 1
    step = invert(sweeps[1].world_from_lidar) @ sweeps[11].world_from_lidar
    assert step[:3, 3] == pytest.approx((1, 0, 0), abs=0.02)


def test_each_image_is_served_until_the_lidar_stops():
    simulated = drive(hall(), 2, 9, camera_hz=30, size=(160, 90), focal=110)
    last_ns = START_NS + 3 * 10**8
    recording = Recorded(r for r in recorded(simulated).all if r.topic != "/points" or r.time_ns <= last_ns)
    results = serve(recording, sync_trigger="image")
    stamps, images = (
        [result.job.image.stamp_ns for result in results],
        [r.time_ns for r in recording.records(["/image"])],
    )
    assert stamps == images[: len(stamps)] and last_ns + 1.5e8 < stamps[-1] <= last_ns + 2e8  # it began 0.1 s before
    for result in results:
        error = np.abs(result.depth / truth_of(simulated, result) - 1)[result.depth > 0]
        assert np.mean(error > 0.05) < 0.02


@pytest.mark.parametrize("poses", [True, False])
def test_python_gets_what_the_node_gets(poses):
    """Without the encoder, since a stream uses each keyframe whenever it is ready."""
    simulated = drive(hall(), 2, 6)
    recording = recorded(simulated, poses)
    stream = DepthStream(
        simulated.K, invert(simulated.base_from_camera) @ simulated.base_from_lidar, {"encoder": "none"}
    )
    for topic, time_ns, message in recording.records(["/points", "/image"]):
        seconds = (time_ns - START_NS) / 1e9 + 0.03
        pose = simulated.odom_from_base(time_ns) @ simulated.base_from_lidar if poses else None
        if topic == "/points":
            rows = simulated.sweep(time_ns)
            stream.add_sweep(np.c_[rows["x"], rows["y"], rows["z"], rows["intensity"]], seconds, rows["time"], pose)
        elif seconds > 0.05:
            depth, _, trusted = stream.complete(message.data.reshape(180, 320, 3), seconds, pose)
    expected = serve(recording, sync_trigger="image", encoder="none")[-1]
    assert stream.memory is expected.memory is (Tracking.TF if poses else Tracking.LIDAR)
    assert np.mean(trusted != (expected.depth > 0)) < 0.03 and np.nanmedian(np.abs(depth - expected.depth)) < 0.005
    with pytest.raises(ValueError, match="no recent sweep"):
        stream.complete(message.data.reshape(180, 320, 3) if topic == "/image" else expected.projected.rgb, 2.0)


def test_python_names_bad_input():
    stream, points = DepthStream(np.diag([100, 100, 1]), np.eye(4)), np.ones((9, 3))
    for call, cause in (
        (lambda: DepthStream(np.eye(3), 2 * np.eye(4)), "camera_from_lidar"),
        (lambda: DepthStream(np.eye(3), np.eye(4), {"memory": 1}), "no parameter memory"),
        (lambda: stream.add_sweep(points.T[:, :1], 0), "rows of x, y and z"),
        (lambda: stream.add_sweep(points, 0, np.zeros(3)), "times"),
        (lambda: stream.add_sweep(points, 1.7e18), "seconds"),
        (lambda: stream.add_sweep(points * np.nan, 0), "no returns"),
        (lambda: stream.complete(np.zeros((4, 4, 3)), 0), "uint8"),
    ):
        with pytest.raises(ValueError, match=cause):
            call()
