"""Messages in, jobs out: a job is a pair with all that is needed to serve it. Nothing here blocks."""

import copy
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from dc_ros.fault import FaultError
from dc_ros.files import user_path
from dc_ros.geometry.calibration import Calibration, KittiCalibration, read_camera_yaml
from dc_ros.geometry.tree import NotConnectedError, TransformTree
from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_cloud
from dc_ros.msgs.messages import frame_name, stamp_ns
from dc_ros.msgs.sweep import Sweep, Timing
from dc_ros.rig.camera import has_kitti_sensor
from dc_ros.rig.mounting import Compensation, Motion, Mount, find_motion, find_mount, is_world_fixed, odometry_frame
from dc_ros.scene.point_times import PointTimes
from dc_ros.stream.health import Health
from dc_ros.stream.pairing import Pair, Pairer
from dc_ros.stream.settings import Settings


class Job(NamedTuple):
    image: Any
    sweep: Sweep
    calibration: Calibration
    from_kitti_files: bool
    mount: Mount
    motion: Motion
    arrival_s: float

    @property
    def motion_note(self) -> str:
        """Compensation is only as good as the point times, so any doubt of them is told with it."""
        plain = self.motion.twist is None or not (self.sweep.timing.assumed or self.sweep.timing is Timing.DESKEWED)
        return self.motion.note if plain else f"{self.motion.note}; {self.sweep.timing.value}"


@dataclass
class _Pending:
    pair: Pair
    deadline_s: float
    sweep: Sweep | None = None  # with its point times filled in


class Intake:
    """Times in seconds are those of arrival: a steady clock in the node, the bag's clock offline."""

    def __init__(self, settings: Settings, health: Health) -> None:
        self.settings, self.health, self.tree = settings, health, TransformTree()
        self._pairer = Pairer(settings.sync_tolerance, settings.sync_wait)
        self._point_times = PointTimes(settings.lidar_deskewed)
        self._had_odometry = False
        self._pending: list[_Pending] = []
        self._infos: deque[Any] = deque(maxlen=60)
        self._info_with_each_image = False
        self._calibration: Calibration | None = None
        self.camera_from_lidar, self._kitti = settings.camera_from_lidar(), False
        if settings.camera_calibration:
            self._read_calibration(user_path(settings.camera_calibration))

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
        stamped = stamp_ns(message) > 0
        if role != "points" and stamped and self.settings.camera_time_offset:
            message = copy.copy(message)
            corrected_ns = stamp_ns(message) + round(self.settings.camera_time_offset * 1e9)
            message.header = copy.deepcopy(message.header)
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(corrected_ns, 10**9)
        self.health.heard(role, stamp_ns(message), now_s)
        if role == "camera_info":
            self._infos.appendleft(message)
        elif not stamped:
            text = f"a message on {self.health.topics[role]} has no stamp to pair it by. Have its driver stamp it"
            self.health.dropped(FaultError("zero_stamp", text), now_s)
        elif role == "image":
            self._pairer.add_image(message, stamp_ns(message), len(message.data), now_s)
        else:
            self._add_cloud(message, now_s)

    def _add_cloud(self, message: Any, now_s: float) -> None:
        try:
            sweep = decode_cloud(message)
        except ValueError as error:
            self.health.dropped(FaultError("bad_cloud", str(error)), now_s)
            return
        self.tree.forget_silent(now_s)
        self._point_times.arrived(sweep, self._age_s(sweep, now_s))
        self._pairer.add_cloud(sweep, sweep.stamp_ns, sweep.nbytes, now_s)

    def _age_s(self, sweep: Sweep, now_s: float) -> float | None:
        """By the odometry's clock, which is the same offline as live."""
        odom = odometry_frame(self.tree, sweep.frame, self.settings.motion_frame)
        try:
            now_ns = self.tree.clock_ns(odom, sweep.frame, now_s) if odom else None
        except NotConnectedError:
            return None
        return None if now_ns is None else (now_ns - sweep.stamp_ns) / 1e9

    def _add_transforms(self, message: Any, static: bool, now_s: float) -> None:
        self.tree.forget_silent(now_s)
        for edge in message.transforms:
            parent, child = frame_name(edge.header.frame_id), frame_name(edge.child_frame_id)
            try:
                pose = messages.matrix_of(edge.transform)
                self.tree.add(parent, child, pose, None if static else stamp_ns(edge), now_s)
            except ValueError as error:
                self.health.dropped(FaultError("bad_tf", f"TF from '{parent}' to '{child}' is ignored: {error}"), now_s)

    def take(self, now_s: float) -> list[Job]:
        """The jobs that have become ready, oldest first. Drops go to `health`."""
        for pair in self._pairer.take(now_s):
            if pair.image is None:
                self.health.unpaired(self.settings.sync_tolerance, now_s)
            else:
                self._pending.append(_Pending(pair, now_s + self.settings.sync_wait))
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
        image, sweep, arrival_s = pending.pair
        calibration = self._calibration or self._calibration_for(image, patient)
        mount = find_mount(self.tree, image, sweep, self.settings, self.camera_from_lidar)
        if calibration is None:
            return None
        if is_world_fixed(sweep, self.settings.motion_frame):
            pending.sweep = replace(sweep, times_s=None, timing=Timing.DESKEWED)
        sweep = pending.sweep or self._point_times.filled_in(sweep, self._kitti or has_kitti_sensor(calibration))
        pending.sweep = sweep
        motion = find_motion(self.tree, stamp_ns(image), sweep, self.settings.motion_frame)
        if motion.state is Compensation.POSE_LATE and patient:
            return None
        self._had_odometry |= motion.twist is not None
        if motion.twist is not None:
            sweep = self._point_times.checked(sweep, motion.twist)
        elif motion.state is Compensation.NO_ODOMETRY and self._had_odometry:
            motion = Motion(Compensation.FAILED, "uncompensated: the odometry has stopped")
        return Job(image, sweep, calibration, self._kitti, mount, motion, arrival_s)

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
