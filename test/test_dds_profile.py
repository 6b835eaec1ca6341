"""config/fastdds.xml, on a publisher in another process."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import dds
import psutil
import pytest

from dc_ros.files import config_folder
from dc_ros.msgs import messages
from dc_ros.ros.dds_profile import profile_variables

OLD, NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
DRIVER = """
import sys, rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
rclpy.init()
publisher, image = rclpy.create_node("driver").create_publisher(Image, "large", qos_profile_sensor_data), Image()
image.data.frombytes(bytes(4_000_000))
print(flush=True)
for _ in sys.stdin:
    publisher.publish(image)
rclpy.shutdown()
"""


@contextmanager
def driver(profile):
    environment = {name: value for name, value in os.environ.items() if profile or not name.endswith("_PROFILES_FILE")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DRIVER], env=environment, **pipes) as process:
        process.stdout.readline()
        yield process


def test_it_opens_no_socket_that_localhost_discovery_would_not():
    sockets = []
    for profile in (False, True):
        with driver(profile) as process:
            sockets.append(sorted(c.laddr.ip for c in psutil.Process(process.pid).net_connections("inet")))
    assert sockets[0] == sockets[1] != [] and not any(ip.startswith("239.") for ip in sockets[1])


def test_large_best_effort_messages_all_arrive():
    from rclpy.qos import qos_profile_sensor_data

    heard = []
    with dds.spinning("listener") as node, driver(profile=True) as process:
        node.create_subscription(
            dds.ros_type(messages.IMAGE), "large", lambda _: heard.append(1), qos_profile_sensor_data
        )

        def arrives(seconds):
            """One at a time, so that a loaded machine loses none."""
            count, deadline = len(heard), time.monotonic() + seconds
            os.write(process.stdin.fileno(), b"\n")
            while len(heard) == count and time.monotonic() < deadline:
                time.sleep(0.01)
            return len(heard) > count

        dds.until(lambda: arrives(0.5), 20)  # the first may precede the match
        assert all(arrives(5) for _ in range(30))


def segment_sizes(process):
    """Fast DDS only logs a segment that it cannot make, so ask the kernel what is mapped."""
    maps = psutil.Process(process.pid).memory_maps()
    return [each.size for each in maps if each.path.startswith("/dev/shm/") and not each.path.endswith("(deleted)")]


def test_three_processes_fit_dockers_shared_memory():
    with driver(profile=True) as process:
        assert 8 << 20 < sum(segment_sizes(process)) < (64 << 20) / 3


@pytest.mark.parametrize(
    ("release", "read", "other"),
    [("humble", OLD, NEW), ("jazzy", OLD, NEW), ("kilted", NEW, OLD), ("lyrical", NEW, OLD), ("rolling", NEW, OLD)],
)
def test_only_the_variable_that_the_release_reads_is_set(monkeypatch, release, read, other):
    monkeypatch.setenv("ROS_DISTRO", release)
    assert profile_variables({}) == {read: str(config_folder() / "fastdds.xml")}
    for users in ({read: "mine.xml"}, {other: "mine.xml"}, {other: "stale.xml", read: "mine.xml"}):
        result = users | profile_variables(users)
        assert result[read] == "mine.xml" and bool(result.get(OLD)) == (read == OLD)


@pytest.mark.parametrize("users_variable", [None, OLD, NEW])
def test_play_uses_it_unless_the_user_set_one(tmp_path, users_variable):
    environment = {name: value for name, value in os.environ.items() if name not in (OLD, NEW)}
    if users_variable:  # with a segment that neither ours nor Fast DDS's own could be taken for
        (tmp_path / "mine.xml").write_text((config_folder() / "fastdds.xml").read_text().replace("16777216", "4000000"))
        environment[users_variable] = os.path.relpath(tmp_path / "mine.xml")
    command, log = [sys.executable, "-m", "dc_ros", "play", "sim"], tmp_path / "play.log"
    with log.open("w") as file, subprocess.Popen(command, env=environment, stdout=file, stderr=file) as process:
        try:
            dds.until(lambda: "waiting" in log.read_text(), 60)
            assert max(segment_sizes(process)) == pytest.approx(4e6 if users_variable else 16 << 20, rel=0.2)
        finally:
            process.terminate()  # a killed process leaves its segment behind
    assert "XMLPARSER" not in log.read_text() and "deprecated" not in log.read_text()
