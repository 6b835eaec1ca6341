"""DepthStream's parameters, and what it tells its caller."""

import cv2
import numpy as np
import pytest
import yaml
from halls import drive, hall

from dc_ros import DepthStream
from dc_ros.files import config_folder
from dc_ros.geometry.rigid import from_euler, invert
from dc_ros.rig.sensors import extrinsics_text
from dc_ros.sim.drive import START_NS
from dc_ros.stream.depth_stream import NODE_ONLY
from dc_ros.stream.parameter_files import read_blocks
from dc_ros.stream.settings import SPECS

RIG = drive(hall(), 2, 4, turn=0.6)
MOUNT = invert(RIG.base_from_camera) @ RIG.base_from_lidar


@pytest.fixture(scope="module")
def frames():
    stamps = [START_NS + index * 10**8 for index in range(4)]
    return [(RIG.sweep(ns), RIG.render(ns)[0], RIG.odom_from_base(ns) @ RIG.base_from_lidar) for ns in stamps]


def streamed(frames, parameters=None, camera_ahead_s=0.0):
    stream = DepthStream(RIG.K, MOUNT, {"encoder": "none"} | (parameters or {}))  # its keyframes come at any time
    for index, (rows, rgb, pose) in enumerate(frames):
        stream.add_sweep(np.c_[rows["x"], rows["y"], rows["z"]], 100 + index / 10, rows["time"], pose)
        result = stream.complete(rgb, 100 + index / 10 + camera_ahead_s, pose)
    return stream, result.depth * result.trusted


@pytest.mark.parametrize("ahead_s", [-0.1, 0.04, 37.0])
def test_a_time_offset_gives_the_depth_of_true_stamps(frames, ahead_s):
    assert np.array_equal(streamed(frames, {"camera.time_offset": -ahead_s}, ahead_s)[1], streamed(frames)[1])


CHANGES = {
    "model": "tiny",
    "camera.scale": 0.5,
    "camera.time_offset": 0.03,
    "lidar.extrinsics": extrinsics_text(from_euler((0.1, 0, 0)) @ MOUNT),
    "lidar.deskewed": True,
    "motion.frame": "none",
    "memory.seconds": 0.0,
    "depth.min_range": 5.0,
    "depth.max_range": 8.0,
    "depth.max_relative_sigma": 0.01,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_parameter_takes_effect(frames, name):
    assert not np.array_equal(streamed(frames, {name: CHANGES[name]})[1], streamed(frames)[1])


VIEW_CHANGES = {
    "marks.min_height": 1.0,
    "marks.max_slope": 1.0,
    "obstacles.range": 5.0,
    "obstacles.voxel": 0.5,
    "scan.max_height": 0.1,
}


@pytest.mark.parametrize("name", VIEW_CHANGES)
def test_a_parameter_takes_effect_on_the_marks_or_the_scan(frames, name):
    changed, usual = streamed(frames, {name: VIEW_CHANGES[name]})[0], streamed(frames)[0]
    assert not (
        np.array_equal(changed.marks(), usual.marks())
        and np.array_equal(changed.scan().ranges, usual.scan().ranges, True)
    )


def test_the_poses_are_used_whatever_their_frame_is_called(frames):
    assert np.array_equal(streamed(frames, {"motion.frame": "/wheels"})[1], streamed(frames)[1])


@pytest.mark.parametrize(
    "parameters", [{"cameras": ["a"]}, {"camera.frame": "a"}, {"sync.wait": 0.2}, {"depth.encoding": "16UC1"}]
)
def test_a_parameter_that_could_do_nothing_is_refused_by_name(parameters):
    with pytest.raises(ValueError, match=f"no use for {next(iter(parameters))}"):
        DepthStream(RIG.K, MOUNT, parameters)


def test_every_parameter_is_accounted_for_and_the_shipped_defaults_are_taken():
    of_files = {"camera.calibration", "camera.image", "camera.baseline", "camera.kitti_index"}
    elsewhere = {"device", "threads", "encoder", "camera.watcher", *of_files}
    assert {name for name in SPECS if not name.startswith(NODE_ONLY)} == {
        *CHANGES,
        *elsewhere,
        *VIEW_CHANGES,
        "robot.box",
    }
    DepthStream(RIG.K, MOUNT, read_blocks(config_folder() / "completion.yaml")[0].values | {"sync.trigger": "image"})


def test_the_caller_gets_the_image_and_the_intrinsics_of_the_depth(frames, tmp_path):
    D = [-0.2, 0.05, 0.0, 0.0, 0.0]
    lens = {"camera_matrix": {"data": RIG.K.ravel().tolist()}, "distortion_coefficients": {"data": D}}
    lens["rectification_matrix"] = {"data": np.eye(3).ravel().tolist()}
    lens["projection_matrix"] = {"data": np.c_[RIG.K, np.zeros(3)].ravel().tolist()}
    (tmp_path / "lens.yaml").write_text(yaml.safe_dump({"image_width": 320, "image_height": 180, **lens}))
    stream, depth = streamed(frames, {"camera.calibration": str(tmp_path / "lens.yaml"), "camera.scale": 0.5})
    expected = cv2.resize(cv2.undistort(frames[-1][1], RIG.K, np.array(D)), (160, 90), interpolation=cv2.INTER_AREA)
    distorted = cv2.resize(frames[-1][1], (160, 90), interpolation=cv2.INTER_AREA)
    assert depth.shape == (90, 160) and cv2.norm(stream.image, expected) < cv2.norm(stream.image, distorted) / 2
    assert np.allclose(stream.K, [[110, 0, 79.5], [0, 110, 35.75], [0, 0, 1]])
