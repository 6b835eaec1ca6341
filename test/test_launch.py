"""The launch files under the real `ros2 launch`, from a colcon build."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import dds
import psutil
import pytest
from dds import Peer, until
from halls import room, rover, scanned
from support import Recorded, hear_ctrl_c, renamed

from dc_ros.msgs import messages
from dc_ros.ros.dds_profile import VARIABLES, profile_variable

pytest.importorskip("launch_ros", reason="needs ROS 2's launch, and dc_ros built with colcon")
pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="needs ros2 launch")

PLAIN = {name: value for name, value in os.environ.items() if name not in VARIABLES} | {"PYTHONUNBUFFERED": "1"}
SIM = ["source:=sim", "image:=/image", "camera_info:=/camera_info", "points:=/points"]
# Like Nav2's bringup: it has arguments of the same names as ours, and pushes its namespace.
BRINGUP = """
    <arg name="params_file" default="$(env BRINGUP)/nav2.yaml"/>
    <arg name="namespace" default="robot"/>
    <arg name="use_sim_time" default="True"/>
    <push-ros-namespace namespace="$(var namespace)"/>
"""
REPORT = """<log message="parent has $(var params_file) $(var namespace) $(var use_sim_time) $(var points none)
    $(var model none) $(var rate none) $(env FASTRTPS_DEFAULT_PROFILES_FILE none)
    $(env FASTDDS_DEFAULT_PROFILES_FILE none)."/>"""


@contextmanager
def launched(folder, *arguments, **variables):
    log = folder / "launch.log"
    with dds.spinning("peer") as node, log.open("w") as file:
        process = subprocess.Popen(
            ["ros2", "launch", *arguments],
            stdout=file,
            stderr=file,
            env=PLAIN | variables,
            start_new_session=True,
            preexec_fn=hear_ctrl_c,
        )
        try:
            until(lambda: "ready" in log.read_text() or process.poll() is not None, dds.START_UP_S)
            assert process.poll() is None, log.read_text()
            yield Peer(node, log), psutil.Process(process.pid).children()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
            process.wait(30)
    assert process.returncode == 0 and "finished cleanly" in log.read_text()
    assert not any(word in log.read_text() for word in ("Traceback", "ERROR", "escalating")), log.read_text()


def test_completion_launch_completes_frames_with_our_profile(street, tmp_path):
    with launched(tmp_path, "dc_ros", "completion.launch.py") as (peer, (node,)):
        heard = [peer.listen(name, keep=lambda message: 1) for name in ("depth/image_rect", "points")]
        peer.play(street)
        until(lambda: min(map(len, heard)) >= 8)
        assert node.environ()[profile_variable()].endswith("config/fastdds.xml")
        assert "PROFILES_FILE" not in peer.log  # Kilted warns of the old variable


def test_kitti_launch_plays_its_source_in_a_namespace_and_the_model_argument_beats_the_file(tmp_path):
    (tmp_path / "my params.yaml").write_text("/robot/depth_completion:\n  ros__parameters:\n    model: morphological\n")
    arguments = "namespace:=robot", f"params_file:={tmp_path / 'my params.yaml'}", "model:=tiny", "use_sim_time:=true"
    with launched(tmp_path, "dc_ros", "kitti.launch.py", *SIM, *arguments) as (peer, _):
        heard = peer.listen("obstacles", prefix="/robot/depth_completion/")
        until(lambda: heard, dds.START_UP_S)
        assert "model tiny" in peer.log
        assert peer.node.count_subscribers("/robot/tf") == 1 and peer.node.count_subscribers("/tf") == 0


def test_a_namespace_that_moved_tf_is_told_and_the_tf_arguments_undo_it(street, tmp_path):
    topics = "namespace:=robot", "image:=/image", "camera_info:=/camera_info", "points:=/points"
    with launched(tmp_path, "dc_ros", "completion.launch.py", *topics) as (peer, _):
        peer.play(street, laps=2, rate=1)
        until(lambda: "reads TF on /robot/tf" in peer.log)
    with launched(tmp_path, "dc_ros", "completion.launch.py", *topics, "tf:=/tf", "tf_static:=/tf_static") as (peer, _):
        heard = peer.listen("obstacles", prefix="/robot/depth_completion/")
        peer.play(street, rate=1)
        until(lambda: heard)


def test_the_example_serves_each_of_its_cameras(street, tmp_path):
    records = street.without("/image", "/camera_info").all
    for name in ("front", "rear"):
        records += renamed(street, image=f"/{name}/image_raw", camera_info=f"/{name}/camera_info")
    with launched(tmp_path, "dc_ros", "several_sensors.launch.py") as (peer, _):
        heard = [
            peer.listen(f"/depth_completion/{name}/depth/camera_info", messages.INFO) for name in ("front", "rear")
        ]
        peer.play(Recorded(records), rate=1)
        until(lambda: all(heard))
        assert [infos[0].width for infos in heard] == [480, 240]


@pytest.mark.parametrize("variable", VARIABLES)
def test_the_users_parameter_file_and_profile_are_used(tmp_path, variable):
    (tmp_path / "mine.yaml").write_text("depth_completion:\n  ros__parameters:\n    model: morphological\n")
    profile = shutil.copy(os.environ[profile_variable()], str(tmp_path / "mine.xml"))
    arguments = "dc_ros", "completion.launch.py", f"params_file:={tmp_path / 'mine.yaml'}"
    with launched(tmp_path, *arguments, **{variable: profile}) as (peer, (node,)):
        assert "model morphological" in peer.log
        assert node.environ()[profile_variable()] == profile


def test_a_missing_parameter_file_stops_the_launch(tmp_path):
    command = ["ros2", "launch", "dc_ros", "completion.launch.py", f"params_file:={tmp_path / 'typo.yaml'}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    assert done.returncode and "typo.yaml is not a file" in done.stdout + done.stderr


@pytest.mark.parametrize("file", ["completion.launch.py", "kitti.launch.py"])
@pytest.mark.parametrize("ours_first", [True, False])
def test_a_parent_and_our_file_do_each_other_no_harm(tmp_path, file, ours_first):
    ours = f'<include file="$(find-pkg-share dc_ros)/launch/{file}"/>'
    (tmp_path / "nav2.yaml").write_text("amcl:\n  ros__parameters:\n    max_beams: 60\n")
    parent = tmp_path / "parent.launch.xml"
    parent.write_text(f"<launch>{ours + BRINGUP if ours_first else BRINGUP + ours}{REPORT}</launch>")
    with launched(tmp_path, str(parent), BRINGUP=str(tmp_path)) as (peer, _):
        assert f"parent has {tmp_path}/nav2.yaml robot True{' none' * 5}." in " ".join(peer.log.split())
        assert "model base" in peer.log
        namespace = "/" if ours_first else "/robot"
        until(lambda: ("depth_completion", namespace) in peer.node.get_node_names_and_namespaces())


def test_the_turtlebot_example_serves_a_scan_in_a_namespace(tmp_path):
    camera = {"image": "/tb/oakd/rgb/preview/image_raw", "camera_info": "/tb/oakd/rgb/preview/camera_info"}
    records = renamed(
        scanned(rover(room(), speed=0.5)), scan="/tb/scan", tf="/tb/tf", tf_static="/tb/tf_static", **camera
    )
    with launched(tmp_path, "dc_ros", "turtlebot.launch.py", "namespace:=tb") as (peer, _):
        heard = peer.listen("marks", prefix="/tb/depth_completion/")
        peer.play(Recorded(records), rate=1)
        until(lambda: heard and heard[-1].width > 50)
