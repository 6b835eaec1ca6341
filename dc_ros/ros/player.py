"""Publishing a recording at its own pace."""

import itertools
import threading
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.serialization import serialize_message

from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message
from dc_ros.msgs.records import Recording
from dc_ros.ros.convert import ros_type, to_ros
from dc_ros.ros.subscriptions import LATCHED

KINDS = (
    messages.IMAGE,
    messages.COMPRESSED,
    messages.CLOUD,
    messages.SCAN,
    messages.INFO,
    messages.TF,
    messages.ODOMETRY,
)
READ_AHEAD_BYTES = 256 << 20
SETTLE_S = 0.5


class Packet(NamedTuple):
    topic: str
    time_ns: int
    stamp_ns: int
    data: bytes


class Player:
    """A recording that fits the read-ahead is decoded once, however often it loops."""

    def __init__(self, node: Node, recording: Recording, topics: Collection[str] = (), clock: bool = False) -> None:
        self._node, self._recording = node, recording
        self._topics = {
            name: t for name, t in recording.topics.items() if t.kind in KINDS and (not topics or name in topics)
        }
        if not any(topic.messages for topic in self._topics.values()):
            raise ValueError("the recording has no image, cloud, CameraInfo, TF or odometry message to play")
        self.advertise()
        self._clock = node.create_publisher(ros_type(messages.CLOCK), "/clock", 1) if clock else None
        self._rest: Iterator[Packet] | None = self._packets()
        self._head: list[Packet] = []
        size = 0
        for packet in self._rest:
            self._head.append(packet)
            size += len(packet.data)
            if size > READ_AHEAD_BYTES:
                break
        else:
            self._rest = None

    def advertise(self) -> None:
        self._publishers = {
            name: self._node.create_publisher(
                ros_type(topic.kind), name, LATCHED if name.endswith("/tf_static") else 20
            )
            for name, topic in self._topics.items()
        }

    def withdraw(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def heard(self) -> bool:
        """Whether each kind of sensor in the recording has a subscriber."""
        groups = ((messages.CLOUD,), (messages.IMAGE, messages.COMPRESSED))
        counts = [
            [p.get_subscription_count() for name, p in self._publishers.items() if self._topics[name].kind in kinds]
            for kinds in groups
        ]
        return all(any(group) for group in counts if group)

    def wait_until_heard(self, seconds: float, stopping: threading.Event) -> None:
        deadline = time.monotonic() + seconds
        while not self.heard() and time.monotonic() < deadline and not stopping.wait(0.05):
            pass
        stopping.wait(min(seconds, SETTLE_S))  # the subscriber's side of a match comes a little later

    def play(
        self, rate: float, laps: int | None, stopping: threading.Event, on_sent: Callable[[Packet], Any] | None = None
    ) -> None:
        """`laps` None loops until stopped. Stamps are the recording's own, so they jump back with each lap."""
        lap_start, first_ns = time.monotonic(), self._head[0].time_ns
        frames = max((t.messages for t in self._topics.values() if t.kind == messages.CLOUD), default=0)
        for lap in itertools.count() if laps is None else range(laps):
            packets = self._packets() if lap and self._rest else itertools.chain(self._head, self._rest or ())
            sweeps_ns: list[int] = []  # the first and the latest
            last_ns = first_ns
            for packet in packets:
                last_ns = packet.time_ns
                if stopping.wait(max(lap_start + (last_ns - first_ns) / 1e9 / rate - time.monotonic(), 0)):
                    return
                if self._clock:
                    self._clock.publish(to_ros(Message(messages.CLOCK, clock=messages.time(last_ns))))
                if on_sent:
                    on_sent(packet)
                self._publishers[packet.topic].publish(packet.data)
                if self._topics[packet.topic].kind == messages.CLOUD:
                    sweeps_ns = [*sweeps_ns[:1], last_ns]
            # One more period passes before the next lap, so that the rate holds across the seam.
            paced_ns = (sweeps_ns[-1] - sweeps_ns[0]) * frames / (frames - 1) if frames > 1 and sweeps_ns else 1e8
            lap_start = max(lap_start + max(paced_ns, last_ns - first_ns) / 1e9 / rate, time.monotonic())
        stopping.wait(max(lap_start - time.monotonic(), 0))

    def flush(self) -> None:
        """Before exiting, or the last messages may be lost."""
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=1))

    def _packets(self) -> Iterator[Packet]:
        static: dict[tuple[str, str], Message] = {}
        for topic, time_ns, message in self._recording.records(self._topics):
            if topic.endswith("/tf_static"):  # a late subscriber may get only the last message, so it holds all
                static |= {(topic, edge.child_frame_id): edge for edge in message.transforms}
                message = Message(messages.TF, transforms=[edge for (name, _), edge in static.items() if name == topic])
            stamp_ns = messages.stamp_ns(message) if hasattr(message, "header") else time_ns
            yield Packet(topic, time_ns, stamp_ns, serialize_message(to_ros(message)))
