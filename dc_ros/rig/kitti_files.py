"""The calibration files of KITTI's raw drives and benchmarks."""

import re
from pathlib import Path

import numpy as np

from dc_ros.files import read_text
from dc_ros.geometry.calibration import Calibration, flat
from dc_ros.geometry.rigid import checked_rigid, rigid
from dc_ros.rig.camera import is_pinhole

SIGNS = re.compile(r"^\s*(calib_time|P[0-3]|P_rect_0[0-3])\b", re.MULTILINE)
_RAW = ("calib_cam_to_cam", "calib_velo_to_cam", "calib_imu_to_velo")
# The LiDAR's pose, and the rectification that follows it: in the object and road, tracking, and odometry benchmarks.
_POSES = {"Tr_velo_to_cam": "R0_rect", "Tr_velo_cam": "R_rect", "Tr": None}


class KittiCalibration:
    """A raw drive's `calib_*.txt` (give their folder or any of them), or one file of a benchmark."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if path.parent.name in _RAW:  # scene flow has the raw files, in a folder for each kind
            files = {f"{kind}.txt ": path.parents[1] / kind / path.name for kind in _RAW}
        elif path.is_dir() or path.stem in _RAW:
            files = {f"{kind}.txt ": (path if path.is_dir() else path.parent) / f"{kind}.txt" for kind in _RAW}
        else:
            files = {"": path}
        self._lines = {
            prefix + key: values
            for prefix, file in files.items()
            if file.exists() or not prefix
            for key, values in re.findall(r"^[ \t]*(\w+)[ \t]*:?([^#\n]*)", read_text(file), re.MULTILINE)
        }
        self._raw = "" not in files or "P_rect_00" in self._lines
        self._cameras = "" if "" in files else "calib_cam_to_cam.txt "

    def camera(self, index: int) -> Calibration:
        """As kitti2bag writes it: K and D of the sensor beside the rectified size. The benchmarks have P alone."""
        if not self._raw:
            return Calibration(0, 0, "plumb_bob", (), (0.0,) * 9, flat(np.eye(3)), flat(self._get(f"P{index}", 12)))
        size, D, K, R, P = (
            flat(self._get(f"{self._cameras}{key}_0{index}", count))
            for key, count in (("S_rect", 2), ("D", 5), ("K", 9), ("R_rect", 9), ("P_rect", 12))
        )
        return Calibration(int(size[0]), int(size[1]), "plumb_bob", D, K, R, P)

    @property
    def has_lidar(self) -> bool:
        """The stereo benchmarks give the cameras alone."""
        if self._raw and self._cameras and self._path.parent.name not in _RAW:
            return True
        return bool({*_POSES, *_POSES.values(), "calib_velo_to_cam.txt calib_time"} & set(self._lines))

    def camera_from_lidar(self, index: int) -> np.ndarray:
        """To that camera's own rectified frame, baseline included."""
        P = np.reshape(self.camera(index).P, (3, 4))
        if self._raw:
            rectify, first = self._get(f"{self._cameras}R_rect_00", 9), self._pose("calib_velo_to_cam.txt")
        else:
            pose = next((pose for pose, turn in _POSES.items() if {pose, turn} & set(self._lines)), "Tr_velo_to_cam")
            rectify = self._get(turn, 9) if (turn := _POSES[pose]) else np.eye(3)
            first = np.r_[self._get(pose, 12), 0, 0, 0, 1].reshape(4, 4)
        if not is_pinhole(P[:, :3]):
            raise ValueError(f"in {self._path}, camera {index}'s P is no projection")
        to_camera = rigid(rectify.reshape(3, 3), np.linalg.solve(P[:, :3], P[:, 3]))
        return checked_rigid(to_camera @ first, f"the LiDAR's pose in {self._path}")

    def lidar_from_imu(self) -> np.ndarray:
        return self._pose("calib_imu_to_velo.txt")

    def _pose(self, file: str) -> np.ndarray:
        return rigid(self._get(f"{file} R", 9).reshape(3, 3), self._get(f"{file} T", 3))

    def _get(self, key: str, count: int) -> np.ndarray:
        if key not in self._lines:
            raise ValueError(f"the KITTI calibration at {self._path} lacks {key}")
        words = self._lines[key].split()
        try:
            numbers = np.array(words, np.float64).reshape(count)
            whole = [re.search(r"e[-+]\d\d$", word) for word in words]
            if not np.isfinite(numbers).all() or (all(whole[:-1]) and not whole[-1] and key[:2] == "Tr"):  # cut short
                raise ValueError
        except ValueError as error:
            raise ValueError(f"in {self._path}, {key} must be {count} numbers, not '{' '.join(words)}'") from error
        return numbers
