"""Finding the package's files, and writing files so that an interruption never leaves half of one."""

import errno
import json
import os
import resource
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def user_path(text: str) -> Path:
    """Unlike Path.expanduser, this leaves `~name` alone where there is no such user."""
    return Path(os.path.expanduser(text))


def read_text(path: Path) -> str:
    """In whichever Unicode encoding an editor saved it."""
    with path.open("rb") as file:
        return path.read_text(json.detect_encoding(file.read(4)), "replace")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".dc-ros-{os.urandom(6).hex()}.partial")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def plain_link(path: Path, name: str = "") -> Iterator[Path]:
    """A link to `path`, for libraries that read a path as a URI or a pattern, or take only UTF-8."""
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, name or f"link{path.suffix}")
        link.symlink_to(path.absolute())
        yield link


class Room:
    """Stops a growing file while it can still be closed: a bag or a video is unreadable without its index."""

    def __init__(self, file: Path) -> None:
        self._file, self._index = file, 2**16
        self._reserve = tempfile.TemporaryFile(dir=file.parent, buffering=0)  # noqa: SIM115

    def require(self, size: int, index: int = 0) -> None:
        """Raises unless `size` more bytes fit. The index's room is held, so that no other program takes it."""
        self._index += index + size // 4096  # ample for MCAP's 150 bytes a chunk, and a video's 16 a frame
        missing = self._index - self._reserve.tell()
        disk, largest = shutil.disk_usage(self._file.parent), resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        if disk.total and disk.free < size + missing:  # some network disks state no size
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._file))
        if 0 <= largest < size + self._index + (self._file.stat().st_size if self._file.exists() else 0):
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), str(self._file))
        self._reserve.write(os.urandom(missing))  # zeros would take no room on a disk that compresses

    def release(self) -> None:
        self._reserve.close()


def config_folder() -> Path:
    """config/ of the checkout, or where pip or colcon installed it."""
    package = Path(__file__).resolve().parent
    places = [package.parent / "config", *(prefix / "share" / "dc_ros" / "config" for prefix in package.parents)]
    return next(place for place in places if (place / "fastdds.xml").exists())
