"""Where offline results go."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import cv2
import numpy as np

from dc_ros.files import Room, plain_link
from dc_ros.msgs.records import Record
from dc_ros.recordings import pngs
from dc_ros.recordings.ply import write_ply
from dc_ros.recordings.posed import Poses
from dc_ros.stream import outputs, pictures, thinning
from dc_ros.stream.result import Result
from dc_ros.stream.settings import NODE_NAME

STAMPS = "timestamps.txt"
CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
SECOND = 10**9


class BagSink:
    """The outputs, and the TF that places them, all on the images' clock: /clock then agrees with the stamps."""

    def __init__(self, path: Path, names: list[str], transforms: Iterator[Record], mcap: bool) -> None:
        from dc_ros.recordings.bags import BagWriter

        self._transforms, self._transform = transforms, next(transforms, None)
        self._bag, self._names = BagWriter(path, mcap), names
        self._last: tuple[int, int] | None = None  # the last frame's time in this bag, and in the recording
        self._jump_ns = 0
        self._own_frames = outputs.OwnFrames()

    def write(self, result: Result) -> None:
        job = result.job
        recorded_ns = round(job.arrival_s * SECOND)
        time_ns = self._time_of(job.image.stamp_ns, recorded_ns)
        earliest_ns = self._last[0] if self._last else max(time_ns - 10 * SECOND, 0)
        records = [
            record._replace(time_ns=max(record.time_ns + time_ns - recorded_ns, earliest_ns))
            for record in self._transforms_until(recorded_ns)
        ]
        if frames := self._own_frames.news(result, self._names):
            records.append(Record("/tf_static", time_ns, frames))
        for name in self._names:
            topic = f"/{NODE_NAME}/{outputs.topic_of(job.camera.name, name)}"
            records.append(Record(topic, time_ns, outputs.OUTPUTS[name].make(result)))
        self._bag.write(*records)
        self._last = time_ns, recorded_ns

    def close(self) -> None:
        """Adds a little of the TF after the last frame, so that consumers can interpolate at its stamp."""
        with closing(self._bag), suppress(OSError):  # every frame is there even if these do not fit
            if self._last:
                time_ns, recorded_ns = self._last
                rest = self._transforms_until(recorded_ns + 10 * SECOND)
                self._bag.write(*(record._replace(time_ns=record.time_ns + time_ns - recorded_ns) for record in rest))

    def _time_of(self, image_ns: int, recorded_ns: int) -> int:
        """The image's stamp, less any jump of its clock: a simulator that restarted, or NTP's first fix."""
        if self._last:
            expected_ns = self._last[0] + max(recorded_ns - self._last[1], 0)
            if not self._last[0] - SECOND // 2 <= image_ns - self._jump_ns <= expected_ns + 60 * SECOND:
                self._jump_ns = image_ns - expected_ns
        return image_ns - self._jump_ns

    def _transforms_until(self, recorded_ns: int) -> Iterator[Record]:
        while self._transform and self._transform.time_ns <= recorded_ns:
            yield self._transform
            self._transform = next(self._transforms, None)


def frame_files(folder: Path, suffix: str) -> list[Path]:
    return sorted(folder.glob(f"{'[0-9]' * 10}.{suffix}"))


class FileSink:
    """A numbered PNG or PLY for each frame, and its colour image; their stamps, and their intrinsics and poses."""

    def __init__(self, folder: Path, suffix: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._suffix, self._count = folder, suffix, 0
        self._stamps, self._poses = (folder / STAMPS).open("wb", buffering=0), Poses(folder)

    def write(self, result: Result) -> None:
        path = self._folder / f"{self._count:010}.{self._suffix}"
        image = path.with_suffix(".jpg")
        line = str(np.datetime64(result.job.image.stamp_ns, "ns")).replace("T", " ").encode() + b"\n"
        self._poses.reserve()
        try:
            if self._suffix == "png":
                pngs.write_depth(path, result.depth)
            else:
                write_ply(path, *_coloured(result))
            pngs.write_rgb(image, result.projected.rgb)
            if self._stamps.write(line) < len(line):
                raise OSError(f"no space left for {self._stamps.name}")
        except OSError:  # a frame's files and its stamp stay or go together
            self._stamps.truncate(self._count * len(line))
            path.unlink(missing_ok=True)
            image.unlink(missing_ok=True)
            raise
        self._poses.add(
            result, {"file_path": image.name, f"{'depth' if self._suffix == 'png' else 'ply'}_file_path": path.name}
        )
        self._count += 1

    def close(self) -> None:
        with self._stamps:
            self._poses.close()


def _coloured(result: Result) -> tuple[np.ndarray, np.ndarray]:
    rows = outputs.points(result, thinning.all_pixels(result.depth), "xyzrgb")
    return rows.view(np.float32).reshape(-1, 4)[:, :3], rows.view(np.uint8).reshape(-1, 16)[:, 14:11:-1]


class VideoSink:
    """The image above its depth."""

    def __init__(self, path: Path, suffix: str, rate_hz: float) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._rate_hz, self._count = path, rate_hz, 0
        self._room, self._links = Room(path), ExitStack()
        self._link = self._links.enter_context(plain_link(path, f"video{suffix}"))
        self._video: cv2.VideoWriter | None = None

    def write(self, result: Result) -> None:
        self._room.require(2**18 + 3 * result.depth.size)  # FFmpeg's buffer, and a frame that hardly compresses
        if self._video is None:  # the first frame fixes the size and the colours
            height, width = result.depth.shape
            self._size, self._span = (width + width % 2, 2 * height), pictures.depth_span(result.projected.sparse)
            codec = cv2.VideoWriter.fourcc(*CODECS[self._link.suffix])
            self._path.touch()
            self._video = cv2.VideoWriter(str(self._link), codec, self._rate_hz, self._size)
            if not self._video.isOpened():
                raise ValueError(f"this OpenCV cannot write {self._path}; try .avi")
        picture = np.vstack([result.projected.rgb, pictures.colourise(result.depth, self._span)])
        self._video.write(cv2.cvtColor(cv2.resize(picture, self._size), cv2.COLOR_RGB2BGR))
        self._count += 1

    def close(self) -> None:
        self._room.release()
        with self._links:
            if self._video is not None:
                self._video.release()
            if self._count and cv2.VideoCapture(str(self._link)).get(cv2.CAP_PROP_FRAME_COUNT) < self._count:
                raise OSError(f"{self._path} is damaged: OpenCV failed to write it, and gives no reason")
