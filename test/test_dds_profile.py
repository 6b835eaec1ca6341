"""config/fastdds.xml, on a publisher in another process."""

import os
import subprocess
import sys
from contextlib import contextmanager

import dds
import psutil

from dc_ros.stream import messages

DRIVER = """
import sys, time, rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
rclpy.init()
publisher, image = rclpy.create_node("driver").create_publisher(Image, "large", qos_profile_sensor_data), Image()
image.data.frombytes(bytes(4_000_000))
print(flush=True)
for _ in range(int(sys.stdin.readline() or 0)):
    publisher.publish(image)
    time.sleep(0.1)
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
        dds.until(lambda: node.count_publishers("large"))
        process.communicate(b"30\n", timeout=30)
    assert len(heard) >= 28  # the first may precede the match
