"""Where offline results go."""

from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from dc_ros.data import pngs
from dc_ros.data.recording import Record
from dc_ros.files import replacing
from dc_ros.stream import outputs, pictures, thinning
from dc_ros.stream.messages import Message, stamp_ns
from dc_ros.stream.pipeline import Result
from dc_ros.stream.settings import NODE_NAME


class Sink(Protocol):
    def write(self, result: Result) -> None: ...

    def close(self) -> None: ...


class BagSink:
    def __init__(self, path: Path, names: list[str], mcap: bool) -> None:
        from dc_ros.data.bags import BagWriter

        self._bag, self._names, self._first = BagWriter(path, mcap), names, True

    def write(self, result: Result) -> None:
        time_ns = stamp_ns(result.view.job.image)
        if self._first and result.view.job.mount.invented:
            self.copy("/tf_static", time_ns, outputs.invented_frame(result))
        self._first = False
        for name in self._names:
            self.copy(f"/{NODE_NAME}/{name}", time_ns, outputs.OUTPUTS[name].make(result))

    def copy(self, topic: str, time_ns: int, message: Message) -> None:
        self._bag.write(Record(topic, time_ns, message))

    def close(self) -> None:
        self._bag.close()


class FileSink:
    """A numbered PNG or PLY for each frame, and the images' stamps in timestamps.txt."""

    def __init__(self, folder: Path, suffix: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob(f"{'[0-9]' * 10}.{suffix}"):  # left over, they would pass for this run's
            earlier.unlink()
        self._folder, self._suffix, self._count = folder, suffix, 0
        self._stamps = (folder / "timestamps.txt").open("w", buffering=1)

    def write(self, result: Result) -> None:
        path = self._folder / f"{self._count:010}.{self._suffix}"
        if self._suffix == "png":
            pngs.write_depth(path, result.depth)
        else:
            _write_ply(path, outputs.points(result, thinning.all_pixels(result.depth), "xyzrgb"))
        print(str(np.datetime64(stamp_ns(result.view.job.image), "ns")).replace("T", " "), file=self._stamps)
        self._count += 1

    def close(self) -> None:
        self._stamps.close()


def _write_ply(path: Path, points: np.ndarray) -> None:
    properties = [f"property float {axis}" for axis in "xyz"] + [
        f"property uchar {c}" for c in ("red", "green", "blue")
    ]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}", *properties, "end_header\n"]
    rows = points.view(np.uint8).reshape(-1, 16).take([*range(12), 14, 13, 12], axis=1)
    with replacing(path) as temporary:
        temporary.write_bytes("\n".join(header).encode() + rows.tobytes())


class VideoSink:
    """The image above its depth."""

    def __init__(self, path: Path, rate_hz: float) -> None:
        if path.suffix not in (".mp4", ".avi"):
            raise ValueError(f"a video must end in .mp4 or .avi, which {path} does not")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._rate_hz = path, rate_hz
        self._video: cv2.VideoWriter | None = None

    def write(self, result: Result) -> None:
        if self._video is None:  # the first frame fixes the size and the colours
            height, width = result.depth.shape
            self._size, self._span = (width + width % 2, 2 * height), pictures.depth_span(result.view.sparse)
            codec = cv2.VideoWriter.fourcc(*("mp4v" if self._path.suffix == ".mp4" else "MJPG"))
            self._video = cv2.VideoWriter(str(self._path), codec, self._rate_hz, self._size)
            if not self._video.isOpened():
                raise ValueError(f"this OpenCV cannot write {self._path}; try .avi")
        picture = np.vstack([result.view.rgb, pictures.colourise(result.depth, self._span)])
        self._video.write(cv2.cvtColor(cv2.resize(picture, self._size), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._video is not None:
            self._video.release()
