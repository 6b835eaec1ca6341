"""The launch files under the real `ros2 launch`, from a colcon build."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import dds
import psutil
import pytest
from dds import Peer, until
from support import hear_ctrl_c

from dc_ros.data.kitti_raw import KittiDrive

pytest.importorskip("launch_ros", reason="needs ROS 2's launch, and dc_ros built with colcon")
pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="needs ros2 launch")


@contextmanager
def launched(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_PROFILES_FILE")}
    log = folder / "launch.log"
    with dds.spinning("peer") as node, log.open("w") as file:
        command = ["ros2", "launch", "dc_ros", *arguments]
        process = subprocess.Popen(
            command,
            stdout=file,
            stderr=file,
            env=environment | {"PYTHONUNBUFFERED": "1"},
            start_new_session=True,
            preexec_fn=hear_ctrl_c,
        )
        try:
            yield Peer(node, log), psutil.Process(process.pid)
        finally:
            os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
            process.wait(30)
    assert process.returncode == 0 and "finished cleanly" in log.read_text()
    assert not any(word in log.read_text() for word in ("Traceback", "ERROR", "escalating")), log.read_text()


def test_completion_launch_on_the_real_drive(kitti_drive, tmp_path):
    camera = "/kitti/camera_color_left"
    topics = f"image:={camera}/image_raw", f"camera_info:={camera}/camera_info", "points:=/kitti/velo/pointcloud"
    with launched(tmp_path, "completion.launch.py", *topics) as (peer, launch):
        heard = [peer.listen(name, keep=lambda message: 1) for name in ("depth/image_rect", "points")]
        peer.play(KittiDrive(kitti_drive), laps=30, rate=1.035)
        time.sleep(0.5)
        print("of 300:", *map(len, heard))
        assert min(map(len, heard)) >= 297
        assert launch.children()[0].environ()["FASTRTPS_DEFAULT_PROFILES_FILE"].endswith("config/fastdds.xml")


def test_kitti_launch_plays_its_source(kitti_drive, tmp_path):
    with launched(tmp_path, "kitti.launch.py", f"source:={kitti_drive}", "rate:=1.035", "use_sim_time:=true") as (
        peer,
        _,
    ):
        heard = [peer.listen(name, keep=lambda message: 1) for name in ("depth/image_rect", "points")]
        sent = peer.listen("/kitti/camera_color_left/camera_info", "sensor_msgs/msg/CameraInfo")
        until(lambda: len(sent) >= 300, dds.START_UP_S)
        time.sleep(0.08)
        print(f"of {len(sent)}:", *map(len, heard))
        assert min(map(len, heard)) >= 297


@pytest.mark.parametrize(("given", "used"), [([], "morphological"), (["model:=tiny"], "tiny")])
def test_a_namespace_holds_tf_and_the_model_argument_beats_the_file(kitti_drive, tmp_path, given, used):
    (tmp_path / "my params.yaml").write_text("/robot/depth_completion:\n  ros__parameters:\n    model: morphological\n")
    arguments = f"source:={kitti_drive}", "namespace:=robot", f"params_file:={tmp_path / 'my params.yaml'}", *given
    with launched(tmp_path, "kitti.launch.py", *arguments) as (peer, _):
        heard = peer.listen("obstacles", prefix="/robot/depth_completion/")
        until(lambda: heard, dds.START_UP_S)
        assert f"model {used}" in peer.log
        assert peer.node.count_subscribers("/robot/tf") == 1 and peer.node.count_subscribers("/tf") == 0
