"""Whatever arrives, nothing crashes and the next good frame is served."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import STAMP, settings_with

from dc_ros.fault import Cause, FaultError
from dc_ros.msgs import messages
from dc_ros.msgs.images import ENCODINGS
from dc_ros.msgs.sweep import Timing
from dc_ros.stream.engine import Engine
from dc_ros.stream.health import Level, Served
from dc_ros.stream.intake import Intake
from dc_ros.stream.outputs import OUTPUTS
from dc_ros.stream.warm_up import wall_frame
from dc_ros.world.poses import Tracking
from dc_ros.world.tf_motion import Compensation

TOPICS = {"image": "/image", "points": "/points", "camera_info": "/camera_info"}
ODD_FLOATS = [0, -1, np.nan, np.inf, 1e300, 1e-300, 0.5, 3, 1e5]


def good_frame(stamp):
    frame = wall_frame(stamp)
    frame["points"].fields[3].name = "time"
    frame["image"].header = copy.deepcopy(frame["image"].header)
    return frame


def health_of(topics=TOPICS, **settings):
    intake = Intake(settings_with(**settings), topics)
    return intake.cameras[""].health, intake.inputs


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
    engine = Engine(settings_with(model="tiny", threads=1, depth_max_relative_sigma=0.2), TOPICS)
    intake, pipeline, health = engine.intake, engine.pipeline, engine.intake.cameras[""].health
    rng, damaged, step = np.random.default_rng(0), 0, 0

    def feed(frame, now_s):
        for role, message in frame.items():
            intake.add(role, message, now_s)
        results = []
        for job in [job for later in (0, 1.1, 1.2) for job in engine.jobs_of(intake.take(now_s + later))]:
            try:
                results.append(pipeline(job))
                sizes = [len(OUTPUTS[name].make(results[-1]).data) for name in ("obstacles", "depth/image_rect")]
                assert all(sizes) or job.sweep.planar  # a line may pass the image by
            except FaultError as fault:
                health.dropped(fault, now_s)
        health.report(now_s, 0, {})
        return results

    while damaged < 10_000:
        step += 1
        frame = good_frame(STAMP + step * 10**9)
        for role in rng.choice(list(frame), rng.integers(1, 5), replace=False):
            frame[role], damaged = damage(frame[role], rng), damaged + 1
        feed(frame, 4 * step)
        if step % 20 == 0:
            (result,) = feed(good_frame(STAMP + (2 * step + 1) * 5 * 10**8), 4 * step + 2)
            assert np.nanmedian(result.depth) == pytest.approx(10, rel=0.02)
    assert {"bad_image", "bad_cloud", "bad_tf", "uncalibrated", "camera_size", "no_returns"} <= {
        c.value for c in health.drops
    }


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
    health, _ = health_of()
    graph = {"/velodyne_points": [messages.CLOUD], "/image/compressed": [messages.COMPRESSED]}
    level, problems, _ = health.report(2.5, 0, graph)
    assert level is Level.ERROR and "/points" in problems["points"] and "/velodyne_points" in problems["points"]
    assert "image_transport" in problems["image"] and "camera.calibration" in problems["camera_info"]
    assert "CustomMsg" in health.report(2.5, 0, {"/points": ["livox_ros_driver2/msg/CustomMsg"]}).problems["points"]


@pytest.mark.parametrize("best_effort", [False, True])
def test_gaps_from_a_best_effort_driver_ask_for_the_profile(best_effort):
    health, inputs = health_of()
    inputs["points"].best_effort = best_effort
    inputs["camera_info"].heard(STAMP, 0)
    for tick in range(40):
        for role in ("image", "points")[: 1 + (tick % 5 < 3)]:
            inputs[role].heard(STAMP + tick * 10**8, tick / 10)
    health.served(Served(3.9, 0.02, 0.01, 0.5, Compensation.OFF, "off", Timing.MEASURED, Tracking.OFF))
    level, problems, values = health.report(4, 0, {})
    assert (level is not Level.OK) == best_effort == ("fastdds.xml" in problems.get("points", ""))
    assert (values["image_hz"], values["latency_ms"], values["pairing_offset_ms"]) == ("10.0", "20.0", "10.0")


def test_a_namespace_that_moved_tf_is_named():
    health, _ = health_of(TOPICS | {"tf": "/r1/tf", "tf_static": "/r1/tf_static"})
    health.dropped(FaultError(Cause.NO_TF, "TF does not connect them"), 1)
    assert "tf_static:=/tf_static" in health.report(1, 0, {"/tf_static": [messages.TF]}).problems["tf_namespace"]
    assert (
        "tf_namespace" not in health.report(1, 0, {t: [messages.TF] for t in ("/tf_static", "/r1/tf_static")}).problems
    )
