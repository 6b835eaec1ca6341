"""A KITTI raw drive as the topics, frames and CameraInfo that kitti2bag writes."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from dc_ros.geometry.rigid import from_euler, invert
from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message
from dc_ros.msgs.records import Record, Topic
from dc_ros.recordings import pngs
from dc_ros.rig.kitti_files import KittiCalibration

CAMERAS = ("camera_gray_left", "camera_gray_right", "camera_color_left", "camera_color_right")
POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("i", "<f4")])
BASE_FROM_IMU = from_euler((-1.405, 0.32, 0.93))
EARTH_RADIUS_M = 6378137.0
Entries = list[tuple[int, Path]]


class KittiDrive:
    def __init__(self, drive: Path) -> None:
        drive = drive.resolve()
        self._calibration = KittiCalibration(drive if (drive / "calib_cam_to_cam.txt").exists() else drive.parent)
        self._streams: dict[str, tuple[str, Entries, Callable[[int, Path], Message]]] = {}
        sweeps = _entries(drive / "velodyne_points", ".bin")
        self._streams["/kitti/velo/pointcloud"] = messages.CLOUD, sweeps, _cloud
        self._cameras = [index for index in range(4) if (drive / f"image_0{index}").is_dir()]
        for index in self._cameras:
            images, prefix = _entries(drive / f"image_0{index}", ".png"), f"/kitti/{CAMERAS[index]}"
            self._streams[f"{prefix}/camera_info"] = messages.INFO, images, partial(self._info, index)
            self._streams[f"{prefix}/image_raw"] = messages.IMAGE, images, partial(_image, index)
        if (drive / "oxts").is_dir() and (poses := _entries(drive / "oxts", ".txt")):
            self._origin = _read_oxts(poses[0][1])
            self._streams["/tf"] = messages.TF, poses, self._pose
            self._streams["/kitti/oxts/odometry"] = messages.ODOMETRY, poses, self._odometry
        first = sorted(entries[0] for _, entries, _ in self._streams.values() if entries)[:1]
        self._streams = {"/tf_static": (messages.TF, first, self._mounts), **self._streams}
        self.topics = {topic: Topic(kind, len(entries)) for topic, (kind, entries, _) in self._streams.items()}

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        plan = [
            (*entry, topic, make)
            for topic, (_, entries, make) in self._streams.items()
            if topic in topics
            for entry in entries
        ]
        for stamp_ns, path, topic, make in sorted(plan, key=lambda step: step[0]):
            yield Record(topic, stamp_ns, make(stamp_ns, path))

    def _info(self, index: int, stamp_ns: int, _: Path) -> Message:
        return messages.camera_info(messages.header(stamp_ns, CAMERAS[index]), self._calibration.camera(index))

    def _mounts(self, stamp_ns: int, _: Path) -> Message:
        imu_from_lidar = invert(self._calibration.lidar_from_imu())
        edges = [("base_link", "imu_link", BASE_FROM_IMU), ("imu_link", "velo_link", imu_from_lidar)]
        edges += [
            ("imu_link", CAMERAS[i], imu_from_lidar @ invert(self._calibration.camera_from_lidar(i)))
            for i in self._cameras
        ]
        return messages.transforms(stamp_ns, edges)

    def _world_from_base(self, oxts: np.ndarray) -> np.ndarray:
        """Mercator metres east, north and up of the first pose."""
        scale = EARTH_RADIUS_M * np.cos(np.radians(self._origin[0]))
        here, origin = (
            np.array([scale * np.radians(lon), scale * np.log(np.tan(np.radians(45 + lat / 2))), alt])
            for lat, lon, alt in (oxts[:3], self._origin[:3])
        )
        return from_euler(here - origin, *oxts[3:6]) @ invert(BASE_FROM_IMU)

    def _pose(self, stamp_ns: int, path: Path) -> Message:
        return messages.transforms(stamp_ns, [("world", "base_link", self._world_from_base(_read_oxts(path)))])

    def _odometry(self, stamp_ns: int, path: Path) -> Message:
        oxts = _read_oxts(path)
        turn = oxts[20:23]
        twist = np.r_[oxts[8:11] - np.cross(turn, BASE_FROM_IMU[:3, 3]), turn]
        return messages.odometry(messages.header(stamp_ns, "world"), "base_link", self._world_from_base(oxts), twist)


def read_sweep(path: Path) -> np.ndarray:
    if path.stat().st_size % POINT.itemsize:
        raise ValueError(f"{path} is truncated: it does not hold whole 16-byte points")
    return np.fromfile(path, POINT)


def _cloud(stamp_ns: int, path: Path) -> Message:
    return messages.cloud(messages.header(stamp_ns, "velo_link"), read_sweep(path))


def _image(index: int, stamp_ns: int, path: Path) -> Message:
    flags, encoding = (cv2.IMREAD_GRAYSCALE, "mono8") if index < 2 else (cv2.IMREAD_COLOR, "bgr8")
    return messages.image(messages.header(stamp_ns, CAMERAS[index]), pngs.read(path, flags), encoding)


def _read_oxts(path: Path) -> np.ndarray:
    try:
        return np.array(path.read_text("utf-8-sig").split()[:23], np.float64).reshape(23)
    except ValueError as error:
        raise ValueError(f"{path} is not an OXTS record of 30 numbers") from error


def _entries(sensor: Path, suffix: str) -> Entries:
    """Each file with its stamp. They are matched by number, so a missing file shifts nothing."""
    files = {int(path.stem): path for path in (sensor / "data").glob(f"*{suffix}") if path.stem.isdigit()}
    listing = sensor / "timestamps.txt"
    lines = [line.partition("#")[0].strip() for line in listing.read_text("utf-8-sig").splitlines()]
    # KITTI leaves a blank line for a sweep that it lost. Any other blank line is just that.
    if not all(number < len(lines) and lines[number] for number in files):
        lines = [line for line in lines if line]
    if len(lines) <= max(files, default=-1):
        raise ValueError(f"{listing} has {len(lines)} stamps, too few for {files[max(files)].name}")
    if missing := [number for number, line in enumerate(lines) if line and number not in files]:
        logging.warning(
            f"{sensor / 'data' / f'{missing[0]:010}{suffix}'} is missing; {len(missing)} such frames are left out"
        )
    if wrong := [lines[n] for n in files if not re.fullmatch(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\.\d+", lines[n])]:
        raise ValueError(f"{listing}: '{wrong[0]}' is not a time like 2011-09-26 13:10:51.158069617")
    return [(int(np.datetime64(lines[number], "ns").astype(np.int64)), path) for number, path in sorted(files.items())]
