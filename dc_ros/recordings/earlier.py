"""Recognising a command's earlier output. Each function lists its files, or raises if they are something else."""

from collections.abc import Callable, Collection
from pathlib import Path

import cv2

from dc_ros.files import plain_link
from dc_ros.recordings.posed import MARK, TRAJECTORY, TRANSFORMS
from dc_ros.recordings.sinks import STAMPS, frame_files
from dc_ros.stream.settings import NODE_NAME

PARTIAL = "partial-"  # begins the name of a folder that holds a replacement while it is unfinished


def completed_bag(path: Path) -> list[Path]:
    def fits(topics: Collection[str]) -> bool:
        return all(topic.startswith(f"/{NODE_NAME}/") for topic in topics)

    return _bag(path, fits)


def converted_bag(path: Path) -> list[Path]:
    def fits(topics: Collection[str]) -> bool:
        simulated = {"/image", "/camera_info", "/points"}
        return all(topic.startswith("/kitti/") or topic in simulated for topic in topics)

    return _bag(path, fits)


def _bag(path: Path, fits: Callable[[Collection[str]], bool]) -> list[Path]:
    from dc_ros.recordings.bags import topics_written_here

    _require(path.is_dir(), path, "a bag")
    files = [file for file in path.iterdir() if not (file.name.startswith(PARTIAL) and file.is_dir())]
    stored = [file for file in files if file.name != "metadata.yaml" and file.suffix != ".db3-journal"]
    if files:
        _require(len(stored) == 1 and stored[0].suffix in (".db3", ".mcap"), path, "a bag")
        topics = topics_written_here(stored[0])
        _require(topics is not None and fits(topics), path, "a bag")
    return files


def frames(path: Path, suffix: str) -> list[Path]:
    """Other files in the folder stay."""
    _require(path.is_dir(), path, "a folder of frames")
    files, stamps = frame_files(path, suffix), path / STAMPS
    poses, images = (
        [file for name in (TRANSFORMS, TRAJECTORY) if (file := path / name).exists()],
        frame_files(path, "jpg"),
    )
    if not (files or poses or images or stamps.exists()):
        return []
    kinds = [found for kind in ("png", "ply") if (found := frame_files(path, kind))]  # both may share a folder
    lines = len(stamps.read_bytes().splitlines()) if stamps.is_file() else None
    # A run that was killed may have one frame more than it has stamps.
    counted = lines is not None and any(len(found) - lines in (0, 1) for found in kinds or [[]])
    ours = all(int(file.stem) == index and _is_frame(file) for found in kinds for index, file in enumerate(found))
    marked = all(MARK.encode() in _head(file, 100) for file in poses) and len(images) <= (lines or 0) + 1
    _require(counted and ours and marked, path, "a folder of frames")
    return [*files, *images, *poses, stamps]


def _is_frame(path: Path) -> bool:
    head = _head(path, 64)
    is_grey_16 = head[12:16] == b"IHDR" and head[24:26] == b"\x10\x00"
    return is_grey_16 or head.startswith(b"ply\nformat binary_little_endian 1.0\nelement vertex ")


def fused_map(path: Path) -> list[Path]:
    return _file(path, lambda: f"a map, {MARK}".encode() in _head(path, 100), "a map")


def video(path: Path) -> list[Path]:
    def is_ours() -> bool:
        with plain_link(path) as link:
            codec = int(cv2.VideoCapture(str(link)).get(cv2.CAP_PROP_FOURCC))
        return codec in [cv2.VideoWriter.fourcc(*name) for name in ("mp4v", "FMP4", "MJPG")]

    return _file(path, is_ours, "a video")


def weights(path: Path) -> list[Path]:
    return _file(path, lambda: b'"dc_ros_format":' in _head(path, 2**20), "a weights file")


def onnx(path: Path) -> list[Path]:
    return _file(path, lambda: b"pytorch" in _head(path, 16) and b"log_ratio" in _head(path, 2**26), "an ONNX file")


def _file(path: Path, is_ours: Callable[[], bool], kind: str) -> list[Path]:
    _require(path.is_file() and (not path.stat().st_size or is_ours()), path, kind)
    return [path]


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _require(is_ours: bool, path: Path, kind: str) -> None:
    if not is_ours:
        raise ValueError(
            f"{path} is not just {kind} that this command wrote, so it is not replaced; "
            "choose another output, or remove it yourself"
        )
