"""Where a command may write, and how its output takes the place of an earlier one."""

import logging
import os
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from tqdm import tqdm

from dc_ros.cli.stopping import uninterrupted
from dc_ros.recordings.earlier import PARTIAL
from dc_ros.stream.settings import Settings

BUILT_IN = ("sim", "base", "tiny", "morphological")  # sources and models that are no paths
Item = TypeVar("Item", contravariant=True)


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace an earlier output of this command")


class Inputs:
    """What a command reads. Files are told apart by inode, so that spelling and links do not matter."""

    def __init__(self, *names: str | Path | None) -> None:
        paths = [_real(os.path.expanduser(name)) for name in names if name and name not in BUILT_IN]
        self._paths = [path for path in paths if path.exists()]

    @classmethod
    def of(cls, options: Namespace, settings: Settings, *sources: str) -> "Inputs":
        return cls(
            *sources,
            options.params_file,
            settings.model,
            *(file for camera in settings.each_camera().values() for file in camera.calibration_files),
        )

    def claim(self, output: Path, force: bool, earlier: Callable[[Path], list[Path]]) -> "Destination":
        """`earlier` lists the files to replace, and raises if the command cannot have written them."""
        path = _real(output)
        if not path.exists():
            return Destination(path, [])
        if any(path.samefile(place) for source in self._paths for place in (source, *source.parents)):
            raise ValueError(f"{output} is or holds an input; choose another output")
        if not force and (not path.is_dir() or any(path.iterdir())):
            raise ValueError(f"{output} exists; choose another output, or replace it with --force")
        old = earlier(path)
        self._spare(old, beside=path)
        return Destination(path, old)

    def check_picture(self, output: Path) -> None:
        """A picture replaces its namesake unasked. No source has pictures of its own at its top."""
        path = _real(output)
        if path.exists():
            self._spare([path], beside=path if path.parent in self._paths else None)

    def check_pictures(self, folder: Path) -> None:
        self._spare(list(folder.glob("*.png")) + list(folder.glob("*/*.png")))

    def _spare(self, files: list[Path], beside: Path | None = None) -> None:
        """Raises if a file is read as input. An output may lie within a source's folder, at `beside`."""
        doomed = {_identity(file): file for file in files if file.exists()}
        seen: set[tuple[int, int]] = set()
        waiting = list(self._paths) if doomed else []
        while waiting:
            path = waiting.pop()
            with suppress(OSError):  # what cannot be reached is not read
                if (identity := _identity(path)) in doomed:
                    raise ValueError(f"{doomed[identity]} is an input or part of one; choose another output")
                if identity not in seen and path.is_dir():
                    seen.add(identity)
                    waiting += [entry for entry in path.iterdir() if entry != beside]


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


class Writer(Protocol[Item]):
    def write(self, item: Item, /) -> None: ...

    def close(self) -> None: ...


@dataclass
class Destination:
    path: Path
    old: list[Path]  # the files that go once the new output is whole

    def fill(self, open_writer: Callable[[Path], Writer[Item]], items: Iterable[Item], of_total: str) -> int:
        """Writes and counts the items. Whatever stops it, those written are readable, and the log says where."""
        count, path, writer = 0, self.path, None
        try:
            try:
                with uninterrupted():
                    path = self._place()
                    writer = open_writer(path)
                for item in items:
                    with uninterrupted():
                        writer.write(item)
                        count += 1
            finally:
                with uninterrupted():
                    if writer:
                        writer.close()
        except BaseException:
            kept = f"; the earlier output in {self.path} is kept" if self.old else ""
            with suppress(OSError), tqdm.external_write_mode():  # after SIGHUP there is no terminal
                logging.warning(f"stopped early: wrote {count} {of_total} to {path}{kept}")
            raise
        if self.old:
            with uninterrupted():
                self._replace_with(path if path.is_dir() else path.parent)
        return count

    def _place(self) -> Path:
        """The output itself, or its namesake in a new folder on the same disk while an earlier one is in the way."""
        if not self.old:
            return self.path
        partial = Path(tempfile.mkdtemp(prefix=PARTIAL, dir=self.old[0].parent))
        partial.chmod(0o755)
        return partial / (self.path.name[:64] if self.path.is_dir() else self.path.name)  # SQLite's paths are short

    def _replace_with(self, folder: Path) -> None:
        home, new = self.old[0].parent, sorted(folder.iterdir())
        for file in new:
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
        for file in new:
            file.replace(home / file.name)
        for file in set(self.old) - {home / file.name for file in new}:
            file.unlink()
        folder.rmdir()
        if folder.parent != home:
            folder.parent.rmdir()
