"""A recording is anything that yields timed messages: a bag, a KITTI raw drive or a simulated drive."""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from dc_ros.msgs.messages import Message


class Topic(NamedTuple):
    kind: str
    messages: int


class Record(NamedTuple):
    topic: str
    time_ns: int  # when it was recorded
    message: Message


class Recording(Protocol):
    topics: dict[str, Topic]

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of these topics, in order of time."""
