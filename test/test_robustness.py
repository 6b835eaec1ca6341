"""Whatever arrives, nothing crashes and the next good frame is served."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import STAMP

from dc_ros.fault import FaultError
from dc_ros.msgs import messages
from dc_ros.msgs.images import ENCODINGS
from dc_ros.msgs.sweep import Timing
from dc_ros.rig.mounting import Compensation
from dc_ros.stream.health import ERROR, OK, Health, Served
from dc_ros.stream.intake import Intake
from dc_ros.stream.outputs import OUTPUTS
from dc_ros.stream.pipeline import Pipeline
from dc_ros.stream.settings import Settings
from dc_ros.stream.warm_up import wall_job

TOPICS = {"image": "/image", "points": "/points", "camera_info": "/camera_info"}
ODD_FLOATS = [0, -1, np.nan, np.inf, 1e300, 1e-300, 0.5, 3, 1e5]


def good_frame(stamp):
    job, header = wall_job(64, 48, 600, 50), messages.header(stamp, "camera_optical")
    rows = np.c_[job.sweep.points, np.linspace(-0.01, 0, len(job.sweep.points))].astype("<f4")
    cloud = messages.cloud(messages.header(stamp, "lidar"), rows.view([(name, "<f4") for name in "xyzt"]).ravel())
    job.image.header = header
    poses = [
        messages.transforms(stamp + shift, [("odom", "lidar", np.eye(4))]).transforms[0] for shift in (-(10**8), 0)
    ]
    return {
        "tf_static": messages.transforms(stamp, [("lidar", "camera_optical", np.eye(4))]),
        "tf": messages.Message(messages.TF, transforms=poses),
        "camera_info": messages.camera_info(copy.deepcopy(header), job.calibration),
        "image": job.image,
        "points": cloud,
    }


def damage(value, rng):
    """One field, anywhere in the message, becomes something else of its type."""
    if isinstance(value, list):
        return [damage(item, rng) if rng.random() < 0.5 else item for item in value if rng.random() < 0.95]
    if isinstance(value, messages.Message):
        name = rng.choice(sorted(vars(value)))
        setattr(value, name, damage(getattr(value, name), rng))
        return value
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        return [
            value[: rng.integers(len(value) + 1)],
            0 * value,
            rng.integers(0, 256, len(value), np.uint8),
            value | 255,
        ][rng.integers(4)]
    if isinstance(value, np.ndarray):
        return np.where(rng.random(len(value)) < 0.2, rng.choice(ODD_FLOATS), value)
    if isinstance(value, str):
        return str(rng.choice(["", "x", "t", "lidar", "odom", "equidistant", "timestamp", *ENCODINGS]))
    if isinstance(value, float):
        return float(rng.choice(ODD_FLOATS))
    return int(rng.choice([0, 1, 2, 7, 8, value + 1, 2 * value, value // 2, 2**31 - 1]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_ten_thousand_damaged_messages():
    rng, settings = np.random.default_rng(0), Settings(model="tiny", threads=1, depth_max_sigma=0.2)
    health, pipeline = Health(TOPICS, 0, settings), Pipeline(settings, "/image")
    intake, damaged, step = Intake(settings, health), 0, 0

    def feed(frame, now_s):
        for role, message in frame.items():
            intake.add(role, message, now_s)
        results = []
        for job in [job for later in (0, 1.1, 1.2) for job in intake.take(now_s + later)]:
            try:
                results.append(pipeline(job))
                assert all(len(OUTPUTS[name].make(results[-1]).data) for name in ("obstacles", "depth/image_rect"))
            except FaultError as fault:
                health.dropped(fault, now_s)
        health.report(now_s, {})
        return results

    while damaged < 10_000:
        step += 1
        frame = good_frame(STAMP + step * 4 * 10**9)
        for role in rng.choice(list(frame), rng.integers(1, 5), replace=False):
            frame[role], damaged = damage(frame[role], rng), damaged + 1
        feed(frame, 4 * step)
        if step % 20 == 0:
            (result,) = feed(good_frame(STAMP + (4 * step + 2) * 10**9), 4 * step + 2)
            assert np.nanmedian(result.depth) == pytest.approx(10, rel=0.02)
    assert {"bad_image", "bad_cloud", "bad_tf", "uncalibrated", "camera_size", "no_returns"} <= set(health.drops)


def test_input_past_the_limits_is_refused_without_memory():
    code = """
import resource, cv2, numpy as np, psutil
from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_points
from dc_ros.msgs.images import decode_image
from support import xyz_cloud
png = messages.Message("", format="png", data=cv2.imencode(".png", np.zeros((9000, 9000), np.uint8))[1])
image, cloud = messages.image(None, np.zeros((8000, 9000), np.uint8), "mono8"), xyz_cloud(np.zeros((5_000_001, 3)))
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 30_000_000,) * 2)
for decode, message in ((decode_image, png), (decode_image, image), (decode_points, cloud)):
    try:
        decode(message)
    except ValueError as error:
        print(error)
"""
    path = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
    said = subprocess.run([sys.executable, "-c", path + code], capture_output=True, text=True, check=True).stdout
    assert said.count("past the limit") == 3


def test_silence_names_the_topic_and_the_ones_that_exist():
    health = Health(TOPICS, 0, Settings())
    graph = {"/velodyne_points": [messages.CLOUD], "/image/compressed": [messages.COMPRESSED]}
    level, problems, _ = health.report(2.5, graph)
    assert level == ERROR and "/points" in problems["silent_points"] and "/velodyne_points" in problems["silent_points"]
    assert "image_transport" in problems["silent_image"] and "camera.calibration" in problems["silent_camera_info"]
    assert "CustomMsg" in health.report(2.5, {"/points": ["livox_ros_driver2/msg/CustomMsg"]}).problems["silent_points"]


@pytest.mark.parametrize("best_effort", [False, True])
def test_gaps_from_a_best_effort_driver_ask_for_the_profile(best_effort):
    health = Health(TOPICS, 0, Settings(camera_calibration="given"))
    health.best_effort = {"points"} if best_effort else set()
    for tick in range(40):
        for role in ("image", "points")[: 1 + (tick % 5 < 3)]:
            health.heard(role, STAMP + tick * 10**8, tick / 10)
    health.served(Served(3.9, 0.02, 0.01, 0.5, Compensation.OFF, "off", Timing.MEASURED))
    level, problems, values = health.report(4, {})
    assert (level != OK) == best_effort == ("fastdds.xml" in problems.get("lost_points", ""))
    assert (values["image_hz"], values["latency_ms"], values["pairing_offset_ms"]) == ("10.0", "20.0", "10.0")


def test_a_namespace_that_moved_tf_is_named():
    health = Health(TOPICS | {"tf": "/r1/tf", "tf_static": "/r1/tf_static"}, 0, Settings())
    health.dropped(FaultError("no_tf", "TF does not connect them"), 1)
    assert "tf_static:=/tf_static" in health.report(1, {"/tf_static": [messages.TF]}).problems["tf_namespace"]
    assert "tf_namespace" not in health.report(1, {t: [messages.TF] for t in ("/tf_static", "/r1/tf_static")}).problems
