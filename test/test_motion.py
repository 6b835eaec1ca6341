"""A sweep at 10 m/s and 1 rad/s, in each driver's layout and time convention."""

import numpy as np
import pytest
from support import Recorded, serve

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import apply, invert
from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_points
from dc_ros.msgs.records import Record
from dc_ros.recordings.kitti_raw import KittiDrive
from dc_ros.sim.drive import START_NS, SimulatedDrive

END, START = START_NS + 10**8, START_NS
# Time field, its type and offset, point step, header stamp, its value from seconds before END, and no return.
DRIVERS = {
    "velodyne": ("time", "<f4", 18, 22, END, lambda t: t, np.nan),
    "ouster": ("t", "<u4", 20, 48, START, lambda t: (t + 0.1) * 1e9, 0),
    "livox": ("timestamp", "<f8", 18, 26, START, lambda t: END + t * 1e9, 0),
    "hesai": ("timestamp", "<f8", 18, 26, START, lambda t: END / 1e9 + t, np.nan),
    "autoware": ("time_stamp", "<u4", 28, 32, START, lambda t: (t + 0.1) * 1e9, np.nan),
    "kitti2bag": ("i", "<f4", 12, 16, START + 5 * 10**7, lambda t: 0, np.nan),
}
KITTI_K = np.array([[721.5, 0, 609.6], [0, 721.5, 172.9], [0, 0, 1]])
KITTI = Calibration.of((1242, 375), KITTI_K, D=(-0.369, 0.197, 0, 0, -0.068))._replace(
    K=(959.8, 0, 696, 0, 956.9, 224.2, 0, 0, 1)
)


@pytest.fixture(scope="module")
def sweep():
    """Its points, where each truly is for the camera, and all else that was recorded."""
    drive = SimulatedDrive(frames=2, speed=10, turn=1, size=(1242, 375))
    recorded, instant = Recorded.of(drive), START + 4 * 10**7
    points = decode_points(list(recorded.records(["/points"]))[1].message)
    camera_from_odom, truth = invert(drive.odom_from_base(instant) @ drive.base_from_camera), np.empty_like(points)
    for t in np.unique(drive.times_s):
        pose = camera_from_odom @ drive.odom_from_base(END + int(t * 1e9)) @ drive.base_from_lidar
        truth[drive.times_s == t] = apply(pose, points[drive.times_s == t])
    header = messages.header(instant, "camera_optical")
    rest = [
        *recorded.records(["/tf", "/tf_static"]),
        Record("/image_raw", instant, messages.image(header, drive.render(instant)[0], "rgb8")),
        Record("/camera_info", instant, messages.camera_info(header, KITTI)),
    ]
    for earlier in instant - 10**8 * np.arange(1, 5):  # they give the camera's period
        rest.append(
            Record(
                "/image_raw", earlier, messages.image(messages.header(earlier, ""), np.zeros((1, 1), np.uint8), "mono8")
            )
        )
    return points, drive.times_s, truth, rest


def recorded_by(driver, sweep):
    points, times, _, rest = sweep
    name, kind, offset, step, stamp, value, missing = DRIVERS[driver]
    layout = {"names": [*"xyz", name], "formats": ["<f4"] * 3 + [kind], "offsets": [0, 4, 8, offset], "itemsize": step}
    cloud = np.zeros(len(points), np.dtype(layout))
    cloud["x"], cloud["y"], cloud["z"] = np.where(np.isnan(points), missing, points).T
    cloud[name] = np.maximum(value(times), 0) if kind == "<u4" else value(times)
    return Recorded([*rest, Record("/points", END, messages.cloud(messages.header(stamp, "lidar"), cloud))])


def worst_error(view, truth):
    truth = truth[np.isfinite(truth[:, 0])]
    in_view = (np.abs(truth[:, 0]) < 0.85 * truth[:, 2]) & (truth[:, 2] < 60)
    return np.linalg.norm(view.points - truth, axis=1)[in_view].max()


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_return_lands_within_5_cm(driver, sweep):
    (view,) = serve(recorded_by(driver, sweep), "project")
    print(f"{driver}: worst return {1000 * worst_error(view, sweep[2]):.1f} mm off")
    assert worst_error(view, sweep[2]) < 0.05 and view.job.motion.note == "compensated in 'odom'"


def test_a_late_pose_or_none_is_served_uncompensated_and_says_so(sweep):
    whole = recorded_by("ouster", sweep)
    late = Recorded(r._replace(time_ns=r.time_ns + 3 * 10**8) if r.topic == "/tf" else r for r in whole.all)
    for recording in (late, whole.without("/tf")):
        (view,) = serve(recording, "project")
        assert view.job.motion.note.startswith("uncompensated") and worst_error(view, sweep[2]) > 0.5


def test_a_pose_that_is_a_little_late_is_awaited(sweep):
    whole = recorded_by("ouster", sweep)
    slow = Recorded(r._replace(time_ns=r.time_ns + 8 * 10**7) if r.topic == "/tf" else r for r in whole.all)
    assert worst_error(serve(slow, "project")[0], sweep[2]) < 0.05


def test_on_the_real_drive_returns_move_as_the_speedometer_says(kitti_drive):
    with_motion, without = (serve(KittiDrive(kitti_drive), "project", motion_frame=f)[5] for f in ("auto", "none"))
    speed = np.loadtxt(kitti_drive / "oxts" / "data" / "0000000005.txt")[8]
    x, _, z = without.points.T
    shift = (with_motion.points - without.points)[:, 2]
    print(
        f"at {speed:.1f} m/s, uncompensated returns are {np.abs(shift[np.abs(x) < 0.85 * z]).mean():.3f} m off in depth"
    )
    assert np.median(shift[np.abs(x) < 0.02 * z]) == pytest.approx(
        -speed * 0.0106, abs=0.01
    )  # the image is 10.6 ms later
