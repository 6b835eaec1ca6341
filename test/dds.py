"""The real node in its own process, and a peer that talks to it over DDS on this machine alone."""

import threading
import time
from collections import defaultdict
from contextlib import contextmanager

import pytest

pytest.importorskip("rclpy", reason="needs ROS 2: run make setup")
pytest.importorskip("tf2_msgs", reason="needs ROS 2: run make setup")

from dc_ros.ros.convert import ros_type
from dc_ros.ros.player import Player
from dc_ros.ros.trial import isolate, node_process, spinning
from dc_ros.stream.outputs import OUTPUTS

isolate()
START_UP_S = 180  # the first start compiles


def until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.02)
    return value


class Peer:
    def __init__(self, node, log=None):
        self.node, self._log, self.heard = node, log, defaultdict(list)
        self.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")

    def listen(self, name, kind=None, keep=lambda message: message, prefix="/depth_completion/"):
        topic = name if kind else prefix + name
        self.node.create_subscription(
            ros_type(kind or OUTPUTS[name].kind), topic, lambda m: self.heard[name].append(keep(m)), 50
        )
        return self.heard[name]

    @property
    def log(self):
        return self._log.read_text()

    def status(self):
        """The next report."""
        count = len(self.heard["/diagnostics"])
        status = until(lambda: self.heard["/diagnostics"][count:])[-1].status[0]
        return status.message, {pair.key: pair.value for pair in status.values}

    def play(self, recording, laps=1, rate=0.4):
        """Slow by default: the node drops what it is too busy for, and a loaded machine must not fail a count."""
        player = Player(self.node, recording)
        until(player.heard, START_UP_S)
        player.wait_until_heard(1, threading.Event())
        player.play(rate, laps, threading.Event())
        return player


@contextmanager
def running(folder, topics=None, **parameters):
    log = folder / "node.log"
    with spinning("peer") as node, log.open("w") as file:
        peer = Peer(node, log)
        with node_process(topics or {}, parameters, stdout=file, stderr=file) as process:
            until(lambda: "ready" in peer.log or process.poll() is not None, START_UP_S)
            assert process.poll() is None, peer.log
            yield peer
    assert process.returncode == 0 and "Traceback" not in peer.log, peer.log
