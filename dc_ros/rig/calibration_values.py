"""What a calibration file holds, and the checks that its values pass in any format."""

from typing import Any, NamedTuple

import numpy as np

from dc_ros.geometry.calibration import Calibration, flat
from dc_ros.geometry.lens import COEFFICIENTS, Lens, model_named
from dc_ros.rig.camera import is_pinhole

Tree = dict[str, Any]  # text throughout, because YAML 1.1 does not read 1e-5 as a number


class Stored(NamedTuple):
    calibration: Calibration | None  # None in a file that only places the camera
    camera_from_lidar: np.ndarray | None = None
    kitti: bool = False
    time_offset_s: float | None = None  # added to the images' stamps


def pinhole(size: tuple[int, int], K: np.ndarray, lens: str, D: np.ndarray | tuple) -> Calibration:
    K, lens = K.reshape(3, 3), model_named(lens)
    if not is_pinhole(K):
        raise ValueError(f"{K.ravel().tolist()} is no camera matrix")
    if lens not in COEFFICIENTS:
        raise ValueError(f"distortion model '{lens}' is not one of {', '.join(COEFFICIENTS)}")
    return Calibration.of(size, K, lens, Lens.described(K, lens, flat(D)).D)


def as_K(intrinsics: Any) -> np.ndarray:
    fx, fy, cx, cy = as_numbers("intrinsics", intrinsics, 4)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def as_numbers(name: str, values: Any, count: int | None = None, finite: bool = True) -> np.ndarray:
    try:
        numbers = np.array([float(value) for value in (values.split() if isinstance(values, str) else values)])
    except (TypeError, ValueError) as error:
        raise ValueError(f"in {name}, {error}") from error
    if count not in (None, len(numbers)) or (finite and not np.isfinite(numbers).all()):
        raise ValueError(f"{name} must be {f'{count} ' if count is not None else ''}numbers, not {numbers.tolist()}")
    return numbers


def as_size(name: str, values: Any) -> tuple[int, int]:
    width, height = as_numbers(name, values, 2)
    return as_whole(name, width), as_whole(name, height)


def as_whole(name: str, text: str) -> int:
    if float(text) < 0 or not float(text).is_integer():
        raise ValueError(f"{name} is {text}; it must be a whole number, 0 or more")
    return int(float(text))
