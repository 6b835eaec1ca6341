"""Sweeps without times, already deskewed, in other frames, or beside poses that jump."""

import numpy as np
import pytest
from support import STAMP, Recorded, serve, shifted

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_euler, invert
from dc_ros.msgs import messages
from dc_ros.msgs.records import Record
from dc_ros.msgs.sweep import Timing
from dc_ros.recordings.kitti_raw import KittiDrive
from dc_ros.recordings.replay import Replay
from dc_ros.sim import lidar, places
from dc_ros.sim.raycast import World
from dc_ros.stream.settings import Settings

WORLD = World(places.warehouse(np.random.default_rng(4)))
CAMERA, LIDAR = from_euler((0, 0, 0.9)) @ BODY_FROM_OPTICAL, from_euler((0.4, 0, 1.0))
K = np.array([[100.0, 0, 80], [0, 100, 60], [0, 0, 1]])
IMAGE_S = 0.03


def at(seconds):
    return from_euler((1 + 6 * seconds, 0, 0), yaw=0.5 * seconds)


def ns(seconds):
    return STAMP + round(seconds * 1e9)


def scanned(start_deg=180, turn=-1, by_ring=False, sweep_s=0.1):
    """A sweep's points, their times, and their places in the world."""
    column, ring = np.indices((900, 16)).transpose((0, 2, 1) if by_ring else (0, 1, 2)).reshape(2, -1)
    beams = lidar.Beams(np.radians(start_deg + turn * 0.4 * column), np.radians(2.0 * ring - 15), ring)
    poses = np.array([at(t) @ LIDAR for t in np.arange(900) / 900 * sweep_s])[column]
    points = lidar.scan(WORLD, poses, beams)
    points *= 1 + np.random.default_rng(0).normal(0, 0.01, (len(points), 1)) / np.linalg.norm(points, axis=1)[:, None]
    return points, column / 900 * sweep_s, np.einsum("nij,nj->ni", poses[:, :3, :3], points) + poses[:, :3, 3]


def recorded(points, times=None, stamp_s=0.0, frame="lidar", odom="odom", poses=at, kind="<f4"):
    rows = np.zeros(len(points), [(name, kind) for name in ("x", "y", "z", "time")[: 3 + (times is not None)]])
    for name, values in zip(rows.dtype.names, [*points.T, times], strict=False):
        rows[name] = values
    header, mounts = messages.header(ns(IMAGE_S), "optical"), [("base", "optical", CAMERA), ("base", "lidar", LIDAR)]
    parts = [
        ("/tf_static", -1, messages.transforms(STAMP, mounts)),
        ("/camera_info", IMAGE_S, messages.camera_info(header, Calibration.of((160, 120), K))),
        ("/image", IMAGE_S, messages.image(header, np.zeros((120, 160, 3), np.uint8), "rgb8")),
        ("/points", 0.105, messages.cloud(messages.header(ns(stamp_s), frame), rows)),
        *(("/tf", t, messages.transforms(ns(t), [(odom, "base", poses(t))])) for t in np.arange(-0.2, 0.2, 0.02)),
    ]
    return Recorded(Record(topic, ns(t), message) for topic, t, message in parts)


def served(recording, world, **settings):
    """The worst error in metres of the returns within 10 m, and the job."""
    (view,) = serve(recording, "project", sync_tolerance=0.1, **settings)
    truth = apply(invert(at(IMAGE_S) @ CAMERA), world[np.isfinite(world[:, 0])])
    near = (np.abs(truth[:, 0]) < truth[:, 2]) & (truth[:, 2] < 10)
    return np.percentile(np.linalg.norm(view.points - truth, axis=1)[near], 98), view.job


@pytest.mark.parametrize("by_ring", [False, True])
@pytest.mark.parametrize(("start_deg", "turn", "stamp_s"), [(180, -1, 0), (0, -1, 0), (130, 1, 0), (180, -1, 0.1)])
def test_an_untimed_sweep_gets_times_from_azimuth_and_says_so(start_deg, turn, stamp_s, by_ring):
    points, _, world = scanned(start_deg, turn, by_ring)
    error, job = served(recorded(points, stamp_s=stamp_s), world)
    assert error < 0.03 and job.sweep.timing is Timing.AZIMUTH and "assumed" in job.motion_note


def test_a_simulators_sweep_is_taken_in_an_instant():
    points, _, world = scanned(sweep_s=0)
    error, job = served(recorded(points), world)
    assert error < 0.01 and job.sweep.timing is Timing.DESKEWED


def test_a_shuffled_sweep_has_no_times_and_run_says_so():
    points = np.random.default_rng(0).permutation(scanned()[0])
    replay = Replay(recorded(points), Settings())
    assert next(replay.jobs()).sweep.timing is Timing.MISSING and "no point times" in replay.notes()[0]


@pytest.mark.parametrize("part", [slice(None), slice(4000, 10_000)])
def test_a_deskewed_sweep_is_detected_and_a_raw_one_is_not(part):
    points, times, world = (values[part] for values in scanned())
    for cloud, timing in ((points, Timing.MEASURED), (apply(invert(at(0) @ LIDAR), world), Timing.DESKEWED)):
        error, job = served(recorded(cloud, times), world)
        assert error < 0.01 and job.sweep.timing is timing


def test_the_setting_stands_in_where_the_cloud_shows_nothing_and_deskewed_zeros_go():
    world = np.random.default_rng(0).uniform((4, -3, 0), (9, 3, 2), (3000, 3))
    times = np.linspace(0, 0.1, 3200)
    zeros = np.array([(at(t) @ LIDAR)[:3, 3] for t in times[3000:]])
    recording = recorded(apply(invert(at(0) @ LIDAR), np.vstack([world, zeros])), times)
    assert served(recording, world, lidar_deskewed=True)[0] < 0.01
    assert len(serve(recording, "project")[0].points) == 3200


@pytest.mark.parametrize("jump", [from_euler((-2, 0, 0)), from_euler((0.2, 0.2, 0)), from_euler((0, 0, 0), yaw=0.3)])
@pytest.mark.parametrize("when_s", [-0.01, 0.01, 0.045])
def test_a_jump_in_odometry_is_no_velocity(jump, when_s):
    points, times, world = scanned()
    error, _ = served(recorded(points, times, poses=lambda t: jump @ at(t) if t > when_s else at(t)), world)
    assert error < 0.03


@pytest.mark.parametrize("odom", ["odom", "robot/odom", "map", "camera_init"])
def test_odometry_is_found_by_its_usual_names_and_keeps_its_precision_in_utm(odom):
    points, times, world = scanned()
    utm = from_euler((456_789.123, 5_432_109.876, 115), yaw=1)
    assert served(recorded(points, times, odom=odom, poses=lambda t: utm @ at(t)), world)[0] < 0.01
    moved = recorded(apply(utm, world), times, frame=odom, odom=odom, poses=lambda t: utm @ at(t), kind="<f8")
    assert served(moved, world)[0] < 0.001
    with pytest.raises(ValueError, match=r"steps of 0\.50 m"):
        serve(recorded(apply(utm, world), frame=odom, odom=odom, poses=lambda t: utm @ at(t)))


@pytest.mark.parametrize("share", [0.001, 0.3])
def test_missing_returns_of_a_cloud_in_another_frame_are_no_obstacle(share):
    points, times, world = scanned()
    lost = (np.random.default_rng(0).random(len(points)) < share) | np.isnan(points[:, 0])
    points[lost], world[lost] = 0, np.nan
    recording = recorded(apply(LIDAR, points), times, frame="base")
    assert served(recording, world)[0] < 0.01
    assert np.allclose(serve(recording, "project")[0].camera_from_lidar[:3, 3], (0, -0.1, 0.4), atol=1e-5)


@pytest.mark.parametrize("offset_s", [0.004, -0.1, 37.0])
def test_a_known_time_offset_is_undone(street, offset_s):
    early = shifted(street, -offset_s, ["/image", "/camera_info"])
    for ours, true in zip(serve(early, "project", camera_time_offset=offset_s), serve(street, "project"), strict=True):
        assert np.array_equal(ours.sparse, true.sparse) and ours.job.image.stamp_ns == true.job.image.stamp_ns


@pytest.mark.parametrize("tilt", [(0, 0), (0, 0.7), (np.pi / 2, 0), (0, np.pi / 2), (np.pi, 0.3)])
@pytest.mark.parametrize("pitch", [0, 0.7])
def test_a_body_frame_is_told_from_an_optical_one_however_the_lidar_is_tilted(street, tilt, pitch):
    def with_camera(pose):
        edges = [("base_link", "lidar", from_euler((0, 0, 1), *tilt)), ("base_link", "camera", pose)]
        mounted = street.until(0.1).edited("/tf_static", lambda m: vars(m).update(vars(messages.transforms(0, edges))))
        return mounted.edited("/image", lambda image: setattr(image.header, "frame_id", "camera"))

    body = from_euler((0, 0, 1), pitch=pitch)
    assert serve(with_camera(body @ BODY_FROM_OPTICAL), "project")
    with pytest.raises(ValueError, match="does not look optical"):
        serve(with_camera(body), "project")


def test_real_raw_sweeps_are_not_taken_for_deskewed(kitti_drive):
    assert {job.sweep.timing for job in Replay(KittiDrive(kitti_drive), Settings()).jobs()} == {Timing.KITTI}
