"""The real node in its own process, fed and heard over DDS on this machine alone. For the demo and the benchmark."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import psutil
import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from dc_ros.data.replay import Replay
from dc_ros.files import config_folder
from dc_ros.ros.convert import ros_type
from dc_ros.ros.player import Packet, Player
from dc_ros.stream import messages
from dc_ros.stream.settings import NODE_NAME

START_UP_S = 180


def isolate() -> None:
    """Keep this process and its children away from any robot on the network. Call it before rclpy.init."""
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(30 + os.getpid() % 70))
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"):
        os.environ[name] = str(config_folder() / "fastdds.xml")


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
def node_process(topics: Mapping[str, str], parameters: Mapping[str, Any], **options: Any) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", "dc_ros.ros.main", "--ros-args"]
    for role, topic in topics.items():
        command += ["-r", f"{role}:={topic}"] if topic else []
    for name, value in parameters.items():
        text = yaml.safe_dump(value, default_style='"' if isinstance(value, str) else None, default_flow_style=True, width=10**6)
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
    start_up_s: float  # from starting the node to its first depth, less the player's pause
    cpu_s: float
    memory_mb: float


def run_trial(replay: Replay, rate: float, laps: int, on_depth: Callable[[Any], None] | None = None) -> Outcome:
    """Play the recording into a node, while listening to depth and obstacles."""
    isolate()
    topics, parameters = replay.topics, replay.settings.changed()
    if replay.recording.topics[topics["image"]].kind == messages.COMPRESSED:
        parameters["image_transport"] = "compressed"
    image_sent: dict[int, float] = {}
    cloud_sent: dict[int, float] = {}
    latencies, heard_s, sent, clouds = [], [], [], []

    def on_sent(packet: Packet) -> None:
        if packet.topic == topics["image"]:
            image_sent[packet.stamp_ns] = time.monotonic()
        elif packet.topic == topics["points"]:
            cloud_sent[packet.stamp_ns] = time.monotonic()
            sent.append(cloud_sent[packet.stamp_ns])

    def depth_heard(message: Any) -> None:
        heard_s.append(time.monotonic())
        stamp = messages.stamp_ns(message)
        cloud = min(list(cloud_sent), key=lambda other: abs(other - stamp))
        latencies.append(heard_s[-1] - max(image_sent[stamp], cloud_sent[cloud]))
        if on_depth:
            on_depth(message)

    with spinning("dc_ros_trial") as node:
        node.create_subscription(ros_type(messages.IMAGE), f"/{NODE_NAME}/depth/image_rect", depth_heard, 10)
        node.create_subscription(ros_type(messages.CLOUD), f"/{NODE_NAME}/obstacles", lambda _: clouds.append(1), 10)
        player = Player(node, replay.recording, [*topics.values(), *replay.transform_topics])
        launched = time.monotonic()
        with node_process({**topics, **{f"/{role}": name for name, role in replay.transform_topics.items()}}, parameters) as process:
            while not player.heard():
                if process.poll() is not None or time.monotonic() > launched + START_UP_S:
                    raise ValueError("the node did not start; its log says why")
                time.sleep(0.02)
            start_up_s, never = time.monotonic() - launched, threading.Event()
            player.wait_until_heard(1, never)
            usage = psutil.Process(process.pid)
            cpu_before, began = sum(usage.cpu_times()[:2]), time.monotonic()
            player.play(rate, laps, never, on_sent)
            seconds = time.monotonic() - began
            time.sleep(0.5)
            cpu_s, memory_mb = sum(usage.cpu_times()[:2]) - cpu_before, usage.memory_info().rss / 1e6
    return Outcome(len(sent), latencies, len(clouds), seconds, start_up_s + sum(latencies[:1]), cpu_s, memory_mb)
