"""A camera's calibration at any time: from its file, or from the CameraInfo messages so far."""

import logging
from collections import deque

import numpy as np

from dc_ros.fault import Cause, FaultError
from dc_ros.files import user_path
from dc_ros.geometry.calibration import Calibration
from dc_ros.parameters import Auto
from dc_ros.rig.calibration_files import read_calibration
from dc_ros.rig.camera import has_kitti_sensor
from dc_ros.rig.sensors import CameraSettings


class CameraInfos:
    def __init__(self, settings: CameraSettings, topic: str = "") -> None:
        """`topic` is the image's."""
        self._heard: deque[tuple[int, Calibration]] = deque(maxlen=60)  # the newest first
        self._with_each_image = False
        self._stored: Calibration | None = None
        self.extrinsics: np.ndarray | None = None  # camera_from_lidar, where the file has it
        self.from_kitti_files = False
        self.time_offset_s = float(settings.time_offset)  # the setting's, or with `auto` the file's
        if not settings.calibration:
            return
        paths = [user_path(name) for name in settings.calibration_files]
        for path in paths:
            if not path.exists():
                raise ValueError(f"camera.calibration is '{path}', which does not exist")
        stored = read_calibration(paths, topic, settings.kitti_index)
        self._stored, self.extrinsics, self.from_kitti_files, offset_s = stored
        if offset_s and isinstance(settings.time_offset, Auto):
            self.time_offset_s = offset_s
        elif offset_s and offset_s != settings.time_offset:
            logging.warning(
                f"camera.time_offset is {settings.time_offset:g} s, which replaces the {offset_s:g} s "
                "of the calibration file. Set it to auto to use the file's"
            )

    def add(self, stamp_ns: int, calibration: Calibration) -> None:
        self._heard.appendleft((stamp_ns, calibration))

    @property
    def known(self) -> bool:
        return self._stored is not None or bool(self._heard)

    @property
    def is_kitti(self) -> bool:
        newest = self._stored or (self._heard[0][1] if self._heard else None)
        return self.from_kitti_files or (newest is not None and has_kitti_sensor(newest))

    def calibration_at(self, image_ns: int, topic: str, patient: bool) -> Calibration | None:
        """None while the image's own CameraInfo is worth waiting for."""
        if self._stored:
            return self._stored
        if not self._heard:
            text = f"no CameraInfo has come on {topic}. Remap it, or set camera.calibration"
            raise FaultError(Cause.NO_CAMERA_INFO, text)
        own = next((calibration for stamp_ns, calibration in self._heard if stamp_ns == image_ns), None)
        if own is None and self._with_each_image and patient:
            return None
        self._with_each_image = own is not None
        return own or next((each for stamp_ns, each in self._heard if stamp_ns <= image_ns), self._heard[0][1])
