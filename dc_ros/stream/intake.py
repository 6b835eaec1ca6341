"""Messages in, jobs out: a job is a pair with all that is needed to serve it. Nothing here blocks."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dc_ros.geometry.calibration import Calibration, KittiCalibration, read_camera_yaml
from dc_ros.geometry.tree import TransformTree
from dc_ros.stream import messages
from dc_ros.stream.clouds import decode_times
from dc_ros.stream.fault import FaultError
from dc_ros.stream.health import Health
from dc_ros.stream.messages import frame_name, stamp_ns
from dc_ros.stream.pairing import Pair, Pairer
from dc_ros.stream.placing import Motion, Mount, find_motion, find_mount
from dc_ros.stream.settings import Settings


class Job(NamedTuple):
    image: Any
    cloud: Any
    times_s: np.ndarray | None  # of each point, after the cloud's stamp
    calibration: Calibration
    from_kitti_files: bool
    mount: Mount
    motion: Motion
    arrival_s: float


@dataclass
class _Pending:
    pair: Pair
    times_s: np.ndarray | None
    deadline_s: float


class Intake:
    """Times in seconds are those of arrival: a steady clock in the node, the bag's clock offline."""

    def __init__(self, settings: Settings, health: Health) -> None:
        self.settings, self.health, self.tree = settings, health, TransformTree()
        self._pairer = Pairer(settings.sync_tolerance, settings.sync_wait)
        self._pending: list[_Pending] = []
        self._infos: deque[Any] = deque(maxlen=60)
        self._info_with_each_image = False
        self._calibration: Calibration | None = None
        self.camera_from_lidar, self._kitti = settings.camera_from_lidar(), False
        if settings.camera_calibration:
            self._read_calibration(Path(settings.camera_calibration).expanduser())

    def _read_calibration(self, path: Path) -> None:
        if not path.exists():
            raise ValueError(f"camera.calibration is '{path}', which does not exist")
        self._kitti = path.is_dir() or path.suffix.lower() == ".txt"
        if not self._kitti:
            self._calibration = read_camera_yaml(path)
            return
        kitti, index = KittiCalibration(path), self.settings.camera_kitti_index
        self._calibration = kitti.camera(index)
        if self.camera_from_lidar is None:
            self.camera_from_lidar = kitti.camera_from_lidar(index)

    @property
    def waiting(self) -> bool:
        return self._pairer.waiting or bool(self._pending)

    def add(self, role: str, message: Any, now_s: float) -> None:
        """`role` is image, points, camera_info, tf or tf_static."""
        if role in ("tf", "tf_static"):
            self._add_transforms(message, role == "tf_static", now_s)
            return
        self.health.heard(role, stamp_ns(message), now_s)
        if role == "camera_info":
            self._infos.appendleft(message)
        elif stamp_ns(message) <= 0:
            text = f"a message on {self.health.topics[role]} has no stamp to pair it by. Have its driver stamp it"
            self.health.dropped(FaultError("zero_stamp", text), now_s)
        elif role == "image":
            self._pairer.add_image(message, now_s)
        else:
            self._pairer.add_cloud(message, now_s)

    def _add_transforms(self, message: Any, static: bool, now_s: float) -> None:
        for edge in message.transforms:
            parent, child = frame_name(edge.header.frame_id), frame_name(edge.child_frame_id)
            try:
                self.tree.add(parent, child, messages.matrix_of(edge.transform), None if static else stamp_ns(edge))
            except ValueError as error:
                self.health.dropped(FaultError("bad_tf", f"TF from '{parent}' to '{child}' is ignored: {error}"), now_s)

    def take(self, now_s: float) -> list[Job]:
        """The jobs that have become ready, oldest first. Drops go to `health`."""
        for pair in self._pairer.take(now_s):
            if pair.image is None:
                self.health.unpaired(self.settings.sync_tolerance, now_s)
                continue
            try:
                self._pending.append(_Pending(pair, decode_times(pair.cloud), now_s + self.settings.sync_wait))
            except ValueError as error:
                self.health.dropped(FaultError("bad_cloud", str(error)), now_s)
        jobs = []
        while self._pending:
            patient = now_s < self._pending[0].deadline_s
            try:
                job = self._prepare(self._pending[0], patient)
                if job is None:
                    break
                jobs.append(job)
            except FaultError as fault:
                if patient:
                    break
                self.health.dropped(fault, now_s)
            self._pending.pop(0)
        return jobs

    def _prepare(self, pending: _Pending, patient: bool) -> Job | None:
        (image, cloud, arrival_s), times = pending.pair, pending.times_s
        calibration = self._calibration or self._calibration_for(image, patient)
        mount = find_mount(self.tree, image, cloud, self.settings, self.camera_from_lidar)
        middle_ns = stamp_ns(cloud) + (0 if times is None else int(float(times.min() + times.max()) * 5e8))
        motion = find_motion(self.tree, image, cloud, middle_ns, self.settings)
        if calibration is None or (motion.late and patient):
            return None
        return Job(image, cloud, times, calibration, self._kitti, mount, motion, arrival_s)

    def _calibration_for(self, image: Any, patient: bool) -> Calibration | None:
        if not self._infos:
            text = f"no CameraInfo has come on {self.health.topics['camera_info']}. Remap it, or set camera.calibration"
            raise FaultError("no_camera_info", text)
        own = next((info for info in self._infos if stamp_ns(info) == stamp_ns(image)), None)
        if own is None and self._info_with_each_image and patient:
            return None
        self._info_with_each_image = own is not None
        earlier = (info for info in self._infos if stamp_ns(info) <= stamp_ns(image))
        return messages.calibration_of(own or next(earlier, self._infos[0]))
