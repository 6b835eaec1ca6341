"""A bag as rosbags can open it: not compressed, and under plain names, because it puts paths into URIs unescaped."""

import logging
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from dc_ros.recordings.bag_parts import ZSTD, found_parts, listed_parts, plain_name

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SQLITE_LONGEST_PATH = 500  # bytes
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # CDR begins with a zero


class StagedBag:
    """Its temporary folder lasts as long as it does, so that a bag is unpacked once however often it is read."""

    def __init__(self, path: Path) -> None:
        self._path, self._folder = path, Path(tempfile.mkdtemp(prefix="dc-ros-bag-"))
        self.remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        try:
            self._stage()
        except BaseException:
            self.remove()
            raise

    @contextmanager
    def reader(self) -> Iterator[AnyReader]:
        try:
            with _reader(self._opened) as reader:
                yield reader
        except Exception as error:  # damage surfaces as whatever SQLite, a decompressor or struct raises
            culprit = next((file for staged, file in self._files.items() if not _opens(staged)), self._path)
            raise _damaged(culprit, error) from error

    def _stage(self) -> None:
        try:
            metadata = yaml.safe_load((self._path / "metadata.yaml").read_bytes())
            facts = metadata["rosbag2_bagfile_information"]
            listed = listed_parts(self._path, facts["relative_file_paths"]) if facts["relative_file_paths"] else []
        except (FileNotFoundError, NotADirectoryError, yaml.YAMLError, KeyError, TypeError):
            listed = []  # a single file, a ROS 1 recording, or a recorder that was killed or whose disk was full
        files = listed or (found_parts(self._path) if self._path.is_dir() else [self._path])
        self._files = {self._folder / f"{index}{plain_name(file).suffix}": file for index, file in enumerate(files)}
        for staged, file in self._files.items():
            (_unpack if file.suffix in ZSTD else _link)(file, staged)
        self._opened = [self._folder] if listed else list(self._files)
        if listed:
            facts["relative_file_paths"] = [staged.name for staged in self._files]
            if facts.get("compression_format") == "zstd":  # undone here, the same with and without the metadata
                facts["compression_mode"] = ""
            (self._folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))


def unpacked(message: bytes) -> bytes:
    """A ROS 2 message, which the recorder may have compressed on its own."""
    return zstd.decompress(message) if message[:4] == ZSTD_MAGIC else message


def check_length(file: Path) -> None:
    if file.suffix == ".db3" and len(os.fsencode(file.resolve())) > SQLITE_LONGEST_PATH:
        raise ValueError(f"SQLite opens no path of over {SQLITE_LONGEST_PATH} bytes, such as {file}; MCAP has no limit")


def _link(file: Path, staged: Path) -> None:
    check_length(file)
    log = Path(f"{file}-wal")
    if os.path.exists(log) and log.stat().st_size:
        logging.warning(f"the messages in {log} are not read. Merge them with `sqlite3 FILE 'PRAGMA wal_checkpoint'`")
    staged.symlink_to(file.absolute())


def _unpack(file: Path, staged: Path) -> None:
    with zstd.open(file) as packed:
        try:
            with staged.open("wb") as plain:
                shutil.copyfileobj(packed, plain)
        except (zstd.ZstdError, EOFError) as error:
            raise _damaged(file, error) from error
        except OSError as error:
            raise OSError(f"cannot unpack {file} into {staged.parent}: {error}. TMPDIR chooses the place") from error


def _reader(paths: list[Path]) -> AnyReader:
    return AnyReader(paths, default_typestore=get_typestore(Stores.ROS2_HUMBLE))


def _opens(file: Path) -> bool:
    try:
        with _reader([file]):
            return True
    except Exception:
        return False


def _damaged(path: Path, error: Exception) -> ValueError:
    first = "`zstd -d` and then " if path.suffix in ZSTD else ""
    return ValueError(
        f"{path} is truncated, damaged or no bag ({error}). "
        f"One that was cut short may be mended with {first}`ros2 bag reindex`, `mcap recover` or `rosbag reindex`"
    )
