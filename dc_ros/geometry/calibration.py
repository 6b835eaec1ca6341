"""A camera's intrinsics, as CameraInfo holds them."""

from typing import NamedTuple

import numpy as np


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
    shrunk: float = 1.0  # a calibration file may say that the images can also come resized by this

    @staticmethod
    def of(
        size: tuple[int, ...], K: np.ndarray, model: str = "plumb_bob", D: tuple[float, ...] = (0.0,) * 5
    ) -> "Calibration":
        """A single camera of that width and height, whose rectified image keeps K."""
        return Calibration(size[0], size[1], model, tuple(D), flat(K), flat(np.eye(3)), flat(np.c_[K, np.zeros(3)]))


def flat(values: object) -> tuple[float, ...]:
    return tuple(np.asarray(values, np.float64).ravel().tolist())
