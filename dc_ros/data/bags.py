"""Reading ROS 1 and ROS 2 bags, and writing ROS 2 bags, with no ROS."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from rosbags import interfaces
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from dc_ros.data.recording import Record, Topic
from dc_ros.stream import messages
from dc_ros.stream.messages import Message


class Bag:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reader() as reader:
            counts: Counter[str] = Counter()
            for connection in reader.connections:
                counts[_absolute(connection.topic)] += connection.msgcount
            self.topics = {
                _absolute(c.topic): Topic(messages.ros2_type(c.msgtype), counts[_absolute(c.topic)])
                for c in reader.connections
            }

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        with self._reader() as reader:
            connections = [connection for connection in reader.connections if _absolute(connection.topic) in topics]
            for connection, time_ns, data in reader.messages(connections) if connections else ():
                message = messages.plain(reader.deserialize(data, connection.msgtype))
                yield Record(_absolute(connection.topic), time_ns, message)

    @contextmanager
    def _reader(self) -> Iterator[AnyReader]:
        try:
            with AnyReader([self._path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
                yield reader
        except Exception as error:  # damage surfaces as whatever SQLite, a decompressor or struct raises
            raise ValueError(
                f"{self._path} is truncated, damaged or no bag ({error}). "
                "One that was cut short may be mended with `ros2 bag reindex`, `mcap recover` or `rosbag reindex`"
            ) from error


def _absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


class BagWriter:
    """SQLite by default, which every ROS 2 release plays."""

    def __init__(self, path: Path, mcap: bool = False) -> None:
        self._store = get_typestore(Stores.ROS2_HUMBLE)
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP if mcap else StoragePlugin.SQLITE3)
        self._connections: dict[str, interfaces.Connection] = {}
        self._writer.open()

    def write(self, record: Record) -> None:
        topic, time_ns, message = record
        kind = message.__msgtype__
        if topic not in self._connections:
            qos = [_qos(latched=topic.endswith("/tf_static"))]
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=self._store, offered_qos_profiles=qos
            )
        self._writer.write(self._connections[topic], time_ns, self._store.serialize_cdr(self._typed(message), kind))

    def close(self) -> None:
        self._writer.close()

    def _typed(self, value: Any) -> Any:
        if isinstance(value, Message):
            kind: Any = self._store.types[value.__msgtype__]
            return kind(**{f.name: self._typed(vars(value)[f.name]) for f in fields(kind) if f.name in vars(value)})
        return [self._typed(item) for item in value] if isinstance(value, list) else value


def _qos(latched: bool) -> interfaces.Qos:
    never = interfaces.QosTime(9223372036, 854775807)
    durability = interfaces.QosDurability.TRANSIENT_LOCAL if latched else interfaces.QosDurability.VOLATILE
    history, reliability = interfaces.QosHistory.KEEP_LAST, interfaces.QosReliability.RELIABLE
    return interfaces.Qos(
        history, 10, reliability, durability, never, never, interfaces.QosLiveliness.AUTOMATIC, never, False
    )
