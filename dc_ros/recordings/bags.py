"""Reading ROS 1 and ROS 2 bags, and writing ROS 2 bags, with no ROS."""

import heapq
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from rosbags import interfaces
from rosbags.rosbag2 import CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from dc_ros.files import Room, plain_link
from dc_ros.msgs import livox, messages
from dc_ros.msgs.messages import Message
from dc_ros.msgs.records import Record, Topic
from dc_ros.recordings.bag_staging import StagedBag, check_length, unpacked


class Bag:
    def __init__(self, path: Path) -> None:
        self._staged = StagedBag(path)
        with self._staged.reader() as reader:
            counts: Counter[str] = Counter()
            for connection in reader.connections:
                counts[_absolute(connection.topic)] += connection.msgcount
            self.topics = {
                _absolute(c.topic): Topic(_kind(c.msgtype), counts[_absolute(c.topic)]) for c in reader.connections
            }

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        with self._staged.reader() as reader:
            # AnyReader would merge the parts too, but in no fixed order where their times are equal.
            wanted = [(part, [c for c in part.connections if _absolute(c.topic) in topics]) for part in reader.readers]
            parts = [part.messages(connections) for part, connections in wanted if connections]
            for connection, time_ns, stored in heapq.merge(*parts, key=lambda message: message[1]):
                data = unpacked(stored) if reader.is2 else stored
                if connection.msgtype in livox.KINDS:
                    message = livox.as_cloud(data, ros1=not reader.is2)
                else:
                    message = messages.plain(reader.deserialize(data, connection.msgtype))
                yield Record(_absolute(connection.topic), time_ns, message)


def topics_written_here(file: Path) -> set[str] | None:
    """The topics other than TF, if BagWriter made this file. Its library and its QoS give it away."""
    with file.open("rb") as opened:
        if b"rosbags" not in opened.read(2**16):
            return None
    with StagedBag(file).reader() as reader:
        ours = all(getattr(c.ext, "offered_qos_profiles", None) == [_qos(c.topic)] for c in reader.connections)
        return {c.topic for c in reader.connections if c.msgtype != messages.TF} if ours else None


def _kind(stored: str) -> str:
    """Livox's own type is read as a PointCloud2."""
    return messages.CLOUD if stored in livox.KINDS else messages.ros2_type(stored)


def _absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


class BagWriter:
    """SQLite by default, which every ROS 2 release plays."""

    def __init__(self, path: Path, mcap: bool = False) -> None:
        self._store = get_typestore(Stores.ROS2_HUMBLE)
        self._connections: dict[str, interfaces.Connection] = {}
        # The file takes its folder's name only where every reader can open that.
        stem = path.name if re.fullmatch(r"[\w .+-]{1,60}", path.name) else "bag"
        self._file = path / f"{stem}.{'mcap' if mcap else 'db3'}"
        check_length(self._file)
        if self._file.exists():
            raise ValueError(f"{self._file} exists")
        path.mkdir(parents=True, exist_ok=True)
        self._room, self._links = Room(self._file), ExitStack()
        self._room.require(2**16)
        plugin = StoragePlugin.MCAP if mcap else StoragePlugin.SQLITE3
        # Writer.open would refuse a folder that exists, and put its path into a URI unescaped.
        self._writer = Writer(self._file, version=8, storage_plugin=plugin)
        self._writer.metapath = path / "metadata.yaml"
        link = self._links.enter_context(plain_link(path, stem))
        self._writer.storage = Writer.STORAGE_PLUGINS[plugin](link, CompressionMode.NONE)
        self._database: sqlite3.Connection | None = getattr(self._writer.storage, "conn", None)
        if self._database:
            self._database.execute("PRAGMA synchronous = OFF")  # or each commit would wait for the disk

    def write(self, *records: Record) -> None:
        """Writes all of them or, if the disk is full, none."""
        data = [self._store.serialize_cdr(self._typed(r.message), r.message.__msgtype__) for r in records]
        waiting = 2**17 if self._database else 2**20 + 2**17  # SQLite's journal, or MCAP's open chunk
        self._room.require(waiting + sum(len(each) + len(each) // 100 + 64 for each in data))
        with self._disk_errors():
            for (topic, time_ns, message), each in zip(records, data, strict=True):
                if topic not in self._connections:
                    self._connections[topic] = self._writer.add_connection(
                        topic, message.__msgtype__, typestore=self._store, offered_qos_profiles=[_qos(topic)]
                    )
                self._writer.write(self._connections[topic], time_ns, each)
            if self._database:
                self._database.commit()  # so that even SIGKILL loses no earlier frame

    def close(self) -> None:
        self._room.release()
        with self._links, self._disk_errors():
            self._writer.close()

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot write {self._file}: {error}") from error

    def _typed(self, value: Any) -> Any:
        if isinstance(value, Message):
            kind: Any = self._store.types[value.__msgtype__]
            return kind(**{f.name: self._typed(vars(value)[f.name]) for f in fields(kind) if f.name in vars(value)})
        return [self._typed(item) for item in value] if isinstance(value, list) else value


def _qos(topic: str) -> interfaces.Qos:
    latched = topic.endswith("/tf_static")
    never = interfaces.QosTime(9223372036, 854775807)
    durability = interfaces.QosDurability.TRANSIENT_LOCAL if latched else interfaces.QosDurability.VOLATILE
    history, reliability = interfaces.QosHistory.KEEP_LAST, interfaces.QosReliability.RELIABLE
    return interfaces.Qos(
        history, 10, reliability, durability, never, never, interfaces.QosLiveliness.AUTOMATIC, never, False
    )
