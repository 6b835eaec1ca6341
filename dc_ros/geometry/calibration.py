"""Calibration files: a ROS camera_info YAML, and KITTI's text files."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from dc_ros.geometry.lens import model_named
from dc_ros.geometry.rigid import rigid

_ROI = ("x_offset", "y_offset", "width", "height")


class Calibration(NamedTuple):
    """The content of a CameraInfo, hashable so that a change is noticed."""

    width: int
    height: int
    model: str
    D: tuple[float, ...]
    K: tuple[float, ...]
    R: tuple[float, ...]
    P: tuple[float, ...]
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)  # left, top, width, height

    @staticmethod
    def of(
        size: tuple[int, ...], K: np.ndarray, model: str = "plumb_bob", D: tuple[float, ...] = (0.0,) * 5
    ) -> "Calibration":
        """A single camera of that width and height, whose rectified image keeps K."""
        return Calibration(size[0], size[1], model, tuple(D), flat(K), flat(np.eye(3)), flat(np.c_[K, np.zeros(3)]))


def flat(values: object) -> tuple[float, ...]:
    return tuple(np.asarray(values, np.float64).ravel().tolist())


def read_camera_yaml(path: Path) -> Calibration:
    try:
        # Text throughout, because YAML 1.1 does not read 1e-5 as a number.
        content = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
        D, K, R, P = (
            flat([float(value) for value in content[key]["data"]])
            for key in ("distortion_coefficients", "camera_matrix", "rectification_matrix", "projection_matrix")
        )
        if (len(K), len(R), len(P)) != (9, 9, 12):
            raise ValueError(f"its matrices have {len(K)}, {len(R)} and {len(P)} numbers, not 9, 9 and 12")
        width, height = (_whole(key, content[key]) for key in ("image_width", "image_height"))
        across, down = (max(_whole(key, content.get(key, "1")), 1) for key in ("binning_x", "binning_y"))
        roi = content.get("roi") or dict.fromkeys(_ROI, "0")
        left, top, columns, rows = (_whole(f"roi's {key}", roi[key]) for key in _ROI)
        return Calibration(width, height, _model(content), D, K, R, P, (across, down), (left, top, columns, rows))
    except KeyError as error:
        raise ValueError(f"{path} is not a camera_info YAML file: it has no {error}") from error
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a camera_info YAML file: {error}") from error


def _whole(key: str, text: str) -> int:
    if float(text) < 0 or not float(text).is_integer():
        raise ValueError(f"{key} is {text}; it must be a whole number, 0 or more")
    return int(float(text))


def _model(content: dict[str, Any]) -> str:
    """Some calibrators name the lens in `camera_model`, beside `distortion_model` or in its place."""
    camera, distortion = (model_named(str(content.get(key, ""))) for key in ("camera_model", "distortion_model"))
    if not distortion:
        return "plumb_bob" if camera == "pinhole" and len(content["distortion_coefficients"]["data"]) != 4 else camera
    if camera in ("equidistant", "omni", "mei", "ds", "eucm") and camera != distortion:
        raise ValueError(f"camera_model {content['camera_model']} does not go with distortion_model {distortion}")
    return distortion


class KittiCalibration:
    """A raw drive's `calib_*.txt` (give their folder or any of them), or one file of the object layout."""

    def __init__(self, path: Path) -> None:
        self._path, self._lines = path, {}
        self._raw = path.is_dir() or path.name.startswith("calib_")
        folder = path if path.is_dir() else path.parent
        for file in sorted(folder.glob("calib_*_to_*.txt")) if self._raw else [path]:
            for line in file.read_text("utf-8-sig", "replace").splitlines():
                key, _, values = line.partition("#")[0].partition(":")
                self._lines[f"{file.name} {key.strip()}" if self._raw else key.strip()] = values

    def camera(self, index: int) -> Calibration:
        """As kitti2bag writes it: K and D of the sensor beside the rectified size. The object layout has P alone."""
        if not self._raw:
            return Calibration(0, 0, "plumb_bob", (), (0.0,) * 9, flat(np.eye(3)), flat(self._get(f"P{index}", 12)))
        size, D, K, R, P = (
            flat(self._get(f"calib_cam_to_cam.txt {key}_0{index}", count))
            for key, count in (("S_rect", 2), ("D", 5), ("K", 9), ("R_rect", 9), ("P_rect", 12))
        )
        return Calibration(int(size[0]), int(size[1]), "plumb_bob", D, K, R, P)

    def camera_from_lidar(self, index: int) -> np.ndarray:
        """To that camera's own rectified frame, baseline included."""
        P = np.reshape(self.camera(index).P, (3, 4))
        if self._raw:
            rectify, first = self._get("calib_cam_to_cam.txt R_rect_00", 9), self._pose("calib_velo_to_cam.txt")
        else:
            rectify, first = self._get("R0_rect", 9), np.r_[self._get("Tr_velo_to_cam", 12), 0, 0, 0, 1].reshape(4, 4)
        return rigid(rectify.reshape(3, 3), np.linalg.solve(P[:, :3], P[:, 3])) @ first

    def lidar_from_imu(self) -> np.ndarray:
        return self._pose("calib_imu_to_velo.txt")

    def _pose(self, file: str) -> np.ndarray:
        return rigid(self._get(f"{file} R", 9).reshape(3, 3), self._get(f"{file} T", 3))

    def _get(self, key: str, count: int) -> np.ndarray:
        if key not in self._lines:
            raise ValueError(f"the KITTI calibration at {self._path} lacks {key}")
        try:
            return np.array(self._lines[key].split(), np.float64).reshape(count)
        except ValueError as error:
            raise ValueError(
                f"in {self._path}, {key} must be {count} numbers, not '{self._lines[key].strip()}'"
            ) from error
