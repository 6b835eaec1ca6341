"""The real node in its own process, fed and heard over DDS on this machine alone. For the demo and the benchmark."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import psutil
import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from dc_ros.msgs import messages
from dc_ros.msgs.records import Recording
from dc_ros.ros.convert import ros_type
from dc_ros.ros.dds_profile import VARIABLES, profile_variables
from dc_ros.ros.player import Packet, Player
from dc_ros.stream.inputs import input_name
from dc_ros.stream.settings import NODE_NAME, Settings

START_UP_S = 180


def isolate() -> None:
    """Keep this process and its children away from any robot on the network. Call it before rclpy.init."""
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(30 + os.getpid() % 70))
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", *VARIABLES):
        os.environ.pop(name, None)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ.update(profile_variables({}))  # ours, as the user's may name other machines


@contextmanager
def spinning(name: str) -> Iterator[Node]:
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    node, executor, done = Node(name, context=context), SingleThreadedExecutor(context=context), threading.Event()
    executor.add_node(node)

    def spin() -> None:
        while not done.is_set():
            executor.spin_once(timeout_sec=0.1)

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield node
    finally:
        done.set()
        thread.join()
        node.destroy_node()
        context.shutdown()


@contextmanager
def node_process(
    topics: Mapping[str, str], parameters: Mapping[str, Any], **options: Any
) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", "dc_ros.ros.main", "--ros-args"]
    for role, topic in topics.items():
        command += ["-r", f"{role}:={topic}"] if topic else []
    for name, value in parameters.items():
        text = yaml.safe_dump(
            list(value) if isinstance(value, tuple) else value,
            default_style='"' if isinstance(value, str) else None,
            default_flow_style=True,
            width=10**6,
        )
        command += ["-p", f"{name}:={text.splitlines()[0]}"]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(15)
            finally:
                process.kill()


class Outcome(NamedTuple):
    sent: int
    latencies_s: list[float]  # one for each depth received, from the later input being sent
    clouds: int
    seconds: float
    cpu_s: float
    memory_mb: float


class Trial(ExitStack):
    """Plays a recording into a node, while listening to its depth and obstacles."""

    def __init__(
        self,
        recording: Recording,
        topics: Mapping[str, str],
        settings: Settings,
        on_depth: Callable[[Any], None] | None = None,
    ) -> None:
        """`topics` gives each input's, /tf and /tf_static included. The first camera and LiDAR are the ones timed."""
        super().__init__()
        self._recording, self._topics, self._settings, self._on_depth = recording, topics, settings, on_depth
        self._camera, lidar = next(iter(settings.each_camera())), next(iter(settings.each_lidar()))
        image, points = topics[input_name(self._camera, "image")], topics[input_name(lidar, "points")]
        self._trigger = image if settings.sync.trigger == "image" else points
        self._sent_s: dict[str, dict[int, float]] = {image: {}, points: {}}
        self._latencies_s: list[float] = []
        self._counts: Counter[str] = Counter()
        self.first_depth_s = math.nan  # from starting the node, less the player's pause for discovery

    def __enter__(self) -> "Trial":
        isolate()
        with ExitStack() as stack:
            node, prefix = stack.enter_context(spinning("dc_ros_trial")), f"/{NODE_NAME}/{input_name(self._camera, '')}"
            node.create_subscription(ros_type(messages.IMAGE), f"{prefix}depth/image_rect", self._depth_heard, 10)
            node.create_subscription(ros_type(messages.CLOUD), f"{prefix}obstacles", self._cloud_heard, 10, raw=True)
            self._player = Player(node, self._recording, list(self._topics.values()))
            launched = time.monotonic()
            self._process = stack.enter_context(node_process(self._topics, self._settings.changed()))
            while not self._player.heard():
                if self._process.poll() is not None or time.monotonic() > launched + START_UP_S:
                    raise ValueError("the node did not start; its log says why")
                time.sleep(0.02)
            self._subscribed_s = time.monotonic() - launched
            self.push(stack.pop_all())
        return self

    def play(self, rate: float, laps: int | None, seconds: float = 1e6) -> Outcome:
        usage, stopping = psutil.Process(self._process.pid), threading.Event()
        self._player.wait_until_heard(10, stopping)
        self._latencies_s, self._counts = [], Counter()
        cpu_before, began = sum(usage.cpu_times()[:2]), time.monotonic()

        def on_sent(packet: Packet) -> None:
            self._counts[packet.topic] += 1
            self._sent_s.get(packet.topic, {})[packet.stamp_ns] = time.monotonic()
            if time.monotonic() > began + seconds:
                stopping.set()

        self._player.play(rate, laps, stopping, on_sent)
        took = time.monotonic() - began
        time.sleep(0.5)
        if math.isnan(self.first_depth_s) and self._latencies_s:
            self.first_depth_s = self._subscribed_s + self._latencies_s[0]
        cpu_s, memory_mb = sum(usage.cpu_times()[:2]) - cpu_before, usage.memory_info().rss / 1e6
        sent = self._counts[self._trigger]
        return Outcome(sent, self._latencies_s, self._counts["obstacles"], took, cpu_s, memory_mb)

    def restart_sensors(self, silence_s: float) -> None:
        self._player.withdraw()
        time.sleep(silence_s)
        self._player.advertise()

    def _cloud_heard(self, _: bytes) -> None:
        self._counts["obstacles"] += 1

    def _depth_heard(self, message: Any) -> None:
        now_s, stamp, (images, clouds) = time.monotonic(), messages.stamp_ns(message), self._sent_s.values()
        image_s, cloud_s = (sent[min(list(sent), key=lambda other: abs(other - stamp))] for sent in (images, clouds))
        self._latencies_s.append(now_s - (image_s if self._settings.sync.trigger == "image" else max(image_s, cloud_s)))
        if self._on_depth:
            self._on_depth(message)
