"""camera.calibration as a list of files, and the time offset that comes with them."""

import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import serve, shifted

from dc_ros.cli.destination import Inputs
from dc_ros.msgs import messages
from dc_ros.stream.engine import Engine
from dc_ros.stream.parameter_files import read_for_robot
from dc_ros.stream.settings import Settings
from dc_ros.stream.warm_up import INPUTS

BOTH = ["the camera, left.yaml", "rig.yaml"]
SHIPPED = Path(__file__).parents[1] / "config" / "completion.yaml"


def write(K, size, pose, offsets, lidar_type=3):
    numbers = {"fx": K[0, 0], "fy": K[1, 1], "cx": K[0, 2], "cy": K[1, 2], "d0": 0, "d1": 0, "d2": 0, "d3": 0}
    camera = {"model": "Pinhole", "width": size[0], "height": size[1], **numbers}
    Path(BOTH[0]).write_text("\n".join(f"cam_{name}: {value}" for name, value in camera.items()))
    placed = {"Rcl": pose[:3, :3].ravel().tolist(), "Pcl": pose[:3, 3].tolist()}
    rig = {"extrin_calib": placed, "time_offset": offsets, "preprocess": {"lidar_type": lidar_type}}
    Path(BOTH[1]).write_text(yaml.safe_dump(rig))


def write_offsets(offsets, lidar_type=3):
    write(np.array([[400, 0, 320], [0, 400, 240], [0, 0, 1]]), (640, 480), np.eye(4), offsets, lidar_type)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_offsets({"img_time_offset": 0.07})


def offsets_of(values):
    settings = Settings().updated(values)
    # `calibrate` writes what was changed, and `bench` starts a node with it.
    again = Settings().updated(yaml.safe_load(yaml.safe_dump(settings.changed())))
    topics = INPUTS | {f"{name}/{role}": role for name in settings.cameras for role in ("image", "camera_info")}
    first, second = (
        [camera.settings.time_offset for camera in Engine(each, topics).intake.cameras.values()]
        for each in (settings, again)
    )
    assert first == second
    return first


def test_two_files_stand_in_for_camera_info_tf_and_the_clock(street):
    true = serve(street, "project")
    info = street.first("/camera_info")
    poses = {t.child_frame_id: messages.matrix_of(t.transform) for t in street.first("/tf_static").transforms}
    pose = np.linalg.inv(poses["camera_optical"]) @ poses["lidar"]
    write(np.reshape(info.k, (3, 3)), (info.width, info.height), pose, {"img_time_offset": 0.25})
    early = (
        shifted(street, -0.25, ["/image"]).without("/camera_info").edited("/tf_static", lambda m: m.transforms.pop())
    )
    for ours, theirs in zip(serve(early, "project", camera_calibration=BOTH), true, strict=True):
        assert np.isclose(ours.sparse, theirs.sparse, atol=1e-3).mean() > 0.999


@pytest.mark.parametrize(("given", "used"), [(None, 0.07), ("auto", 0.07), (0.07, 0.07), (0.02, 0.02), ("0", 0)])
def test_a_time_offset_that_is_set_replaces_the_files_and_says_so(given, used, caplog):
    values = {"camera.calibration": BOTH} | ({} if given is None else {"camera.time_offset": given})
    assert offsets_of(values) == [used]
    assert ("replaces the 0.07 s" in caplog.text) == (used != 0.07)


def test_the_shipped_parameter_file_leaves_the_offset_to_the_calibration():
    text = SHIPPED.read_text().replace('calibration: ""', 'calibration: [rig.yaml, "the camera, left.yaml"]')
    Path("mine.yaml").write_text(text)
    assert offsets_of(read_for_robot(Path("mine.yaml"), "/points", "")[1].values) == [0.07]


def test_each_camera_has_the_offset_of_its_own_files():
    values = {"cameras": ["a", "b", "c"], "camera.calibration": BOTH, "b.calibration": BOTH[0], "c.time_offset": 0}
    assert offsets_of(values) == [0.07, 0, 0]
    assert offsets_of(values | {"camera.time_offset": 0.5, "a.time_offset": "auto"}) == [0.07, 0.5, 0]


@pytest.mark.parametrize(("lidar_type", "total"), [(3, 0.035), (1, -0.065)])
def test_the_offset_is_all_that_fast_livo_adds_between_the_two_clocks(lidar_type, total):
    offsets = {"img_time_offset": -0.09, "exposure_time_init": 0.025, "lidar_time_offset": -0.1, "imu_time_offset": 9}
    write_offsets(offsets, lidar_type)
    assert offsets_of({"camera.calibration": BOTH}) == [pytest.approx(total)]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([BOTH[0], "absent.yaml"], "'absent.yaml', which does not exist"),
        (["rig.yaml"], "extrinsics alone"),
        ([*BOTH, "other.yaml"], "left.yaml and other.yaml differ in the intrinsics"),
        ([1, 2], "a path, or a list of paths"),
    ],
)
def test_a_bad_list_says_why(names, words):
    Path("other.yaml").write_text(Path(BOTH[0]).read_text().replace("400", "410"))
    with pytest.raises(ValueError, match=words):
        offsets_of({"camera.calibration": names})


@pytest.mark.parametrize("name", BOTH)
def test_neither_file_is_written_over(name):
    inputs = Inputs.of(Namespace(params_file=None), Settings().updated({"camera.calibration": BOTH}))
    with pytest.raises(ValueError, match="an input"):
        inputs.claim(Path(name), True, lambda path: [path])


DECLARE = """
import rclpy
from dc_ros.ros.parameters import declare
rclpy.init()
print(declare(rclpy.create_node("depth_completion"), print).camera.calibration)
"""


@pytest.mark.parametrize(
    ("words", "value"),
    [
        (
            ["-p", "camera.calibration:=[a b.yaml, c.yaml]", "-p", "other:camera.calibration:=[d]"],
            ("a b.yaml", "c.yaml"),
        ),
        (["--params-file", "mine.yaml"], ("e.yaml", "f.yaml")),
        (["--params-file", "mine.yaml", "-p", "camera.calibration:=g, h.yaml"], "g, h.yaml"),
    ],
)
def test_the_node_takes_the_last_value_over_the_shipped_files(words, value):
    pytest.importorskip("rclpy")
    Path("mine.yaml").write_text("/**: {ros__parameters: {camera.calibration: [e.yaml, f.yaml]}}")
    private = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_LOCALHOST_ONLY": "1", "ROS_DOMAIN_ID": "142"}
    command = [sys.executable, "-c", DECLARE, "--ros-args", "--params-file", SHIPPED, *words]
    said = subprocess.run(command, env=os.environ | private, capture_output=True, text=True, timeout=60, check=True)
    assert said.stdout.splitlines()[-1] == str(value)
