"""Reading ROS 1 and ROS 2 bags, and writing ROS 2 bags, with no ROS."""

import os
import re
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml
from rosbags import interfaces
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from dc_ros.files import Room, plain_link
from dc_ros.msgs import livox, messages
from dc_ros.msgs.messages import Message
from dc_ros.msgs.records import Record, Topic

SQLITE_LONGEST_PATH = 500  # bytes


class Bag:
    def __init__(self, path: Path) -> None:
        self._path = path
        with _reader(self._path) as reader:
            counts: Counter[str] = Counter()
            for connection in reader.connections:
                counts[_absolute(connection.topic)] += connection.msgcount
            self.topics = {
                _absolute(c.topic): Topic(_kind(c.msgtype), counts[_absolute(c.topic)]) for c in reader.connections
            }

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        with _reader(self._path) as reader:
            connections = [connection for connection in reader.connections if _absolute(connection.topic) in topics]
            for connection, time_ns, data in reader.messages(connections) if connections else ():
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
    with _reader(file) as reader:
        ours = all(getattr(c.ext, "offered_qos_profiles", None) == [_qos(c.topic)] for c in reader.connections)
        return {c.topic for c in reader.connections if c.msgtype != messages.TF} if ours else None


@contextmanager
def _reader(path: Path) -> Iterator[AnyReader]:
    with tempfile.TemporaryDirectory() as folder:
        paths = _linked(path, Path(folder))
        try:
            with AnyReader(paths, default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
                yield reader
        except Exception as error:  # damage surfaces as whatever SQLite, a decompressor or struct raises
            raise ValueError(
                f"{path} is truncated, damaged or no bag ({error}). "
                "One that was cut short may be mended with `ros2 bag reindex`, `mcap recover` or `rosbag reindex`"
            ) from error


def _linked(path: Path, folder: Path) -> list[Path]:
    """The bag under plain names in `folder`, because rosbags puts paths into URIs unescaped."""

    def link(index: int, file: Path) -> Path:
        if not file.exists():
            raise ValueError(f"{file} is missing, though metadata.yaml lists it")
        _check_length(file)
        (folder / f"{index}{file.suffix}").symlink_to(file.absolute())
        return folder / f"{index}{file.suffix}"

    if not path.is_dir():
        return [link(0, path)]
    try:
        metadata = yaml.safe_load((path / "metadata.yaml").read_bytes())
        facts = metadata["rosbag2_bagfile_information"]
        files = [path / Path(name).name for name in facts["relative_file_paths"]]
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError):  # the recorder was killed, or its disk was full
        return [link(index, file) for index, file in enumerate(_parts(path))]
    facts["relative_file_paths"] = [link(index, file).name for index, file in enumerate(files)]
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    return [folder]


def _parts(folder: Path) -> list[Path]:
    """The files of one recording, which a recorder splits into NAME_0, NAME_1 and so on."""
    files = sorted(file for file in folder.iterdir() if file.suffix in (".db3", ".mcap") and file.name[:2] != "._")
    if not files:
        raise ValueError(f"{folder} is a damaged bag: it has no sound metadata.yaml, and no .db3 or .mcap file")
    if len({(re.sub(r"_\d+$", "", file.stem), file.suffix) for file in files}) > 1:
        raise ValueError(f"{folder} holds several recordings; give one of {', '.join(map(str, files))}")
    return [file for file in files if file.stat().st_size] or files  # the last may have only just been opened


def _check_length(file: Path) -> None:
    if file.suffix == ".db3" and len(os.fsencode(file.resolve())) > SQLITE_LONGEST_PATH:
        raise ValueError(f"SQLite opens no path of over {SQLITE_LONGEST_PATH} bytes, such as {file}; MCAP has no limit")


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
        _check_length(self._file)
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
