"""Which files of a folder make up one recording, by the names that recorders give them."""

import logging
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

ROS2, ROS1 = (".db3", ".mcap"), (".bag",)
ZSTD = (".zstd", ".zst")
_ROS2_NAMES = (
    r"(?P<counter>\d+)_(?P<name>.*)_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d",  # since Lyrical
    r"(?P<name>.*)_(?P<counter>\d+)",
)
# Each part may have its own date. Padded numbers, as in drive_0013, count a data set's recordings instead.
_ROS1_NAMES = (r"(?P<name>.*?)(\d{4}(-\d\d){5})?_(?P<counter>0|[1-9]\d*)",)


class Part(NamedTuple):
    recording: str
    counter: int  # -1 where the name has none
    file: Path


def plain_name(file: Path) -> Path:
    """Without the ending of compression, or of a ROS 1 bag that was still being recorded."""
    return file.with_suffix("") if file.suffix in (*ZSTD, ".active") else file


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """A file is preferred to its compressed copy, which a recorder that was killed leaves unfinished."""
    found = [file for file in folder.iterdir() if plain_name(file).suffix in suffixes and file.name[:2] != "._"]
    return sorted(file for file in found if not (file.suffix in ZSTD and plain_name(file) in found))


def found_parts(folder: Path) -> list[Path]:
    """The files of the one recording in a folder that has no list of them, in order."""
    parts = sorted(map(_part, files_in(folder, ROS2) or files_in(folder, ROS1)))
    if not parts:
        raise ValueError(f"{folder} is a damaged bag: it has no sound metadata.yaml, and no .db3 or .mcap file")
    if any(one.recording != other.recording or one.counter == other.counter for one, other in pairwise(parts)):
        raise ValueError(f"{folder} holds several recordings; give one of {', '.join(str(p.file) for p in parts)}")
    if not parts[-1].file.stat().st_size:  # it had only just been opened
        parts = parts[:-1] or parts
    for one, other in pairwise(parts):
        if 0 <= one.counter < other.counter - 1:
            logging.warning(f"{folder} has a gap: a part is missing between {one.file.name} and {other.file.name}")
    filled = [part.file for part in parts if part.file.stat().st_size] or [part.file for part in parts]
    for part in parts:
        if part.file not in filled:
            logging.warning(f"{folder} has a gap: {part.file.name} is empty")
    return filled


def listed_parts(folder: Path, names: list[str]) -> list[Path]:
    """The files that metadata.yaml lists, which may have been compressed or unpacked since."""
    present, files = {plain_name(file): file for file in files_in(folder, ROS2)}, []
    for name in names:
        file = folder / Path(name).name
        other = present.pop(plain_name(file), None)
        if not (found := file if file.exists() else other):
            raise ValueError(f"{file} is missing, though metadata.yaml lists it")
        files.append(found)
    if present:
        unlisted = ", ".join(file.name for file in present.values())
        logging.warning(f"{folder / 'metadata.yaml'} does not list {unlisted}. Remove it to have every part read")
    return files


def _part(file: Path) -> Part:
    plain = plain_name(file)
    for pattern in _ROS1_NAMES if plain.suffix in ROS1 else _ROS2_NAMES:
        if match := re.fullmatch(pattern, plain.stem):
            return Part(match["name"] + plain.suffix, int(match["counter"]), file)
    return Part(plain.name, -1, file)
