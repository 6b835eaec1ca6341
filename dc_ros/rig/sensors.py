"""The settings of one camera and of one LiDAR."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Struct

from dc_ros.geometry.rigid import checked_rigid, from_quaternion, to_quaternion
from dc_ros.parameters import Auto, Paths, about


class CameraSettings(Struct, frozen=True):
    image: Annotated[
        Literal["auto", "raw", "rectified"],
        about("Whether the image is raw or rectified. auto: rectified if its topic's name says so or it is KITTI's."),
    ] = "auto"
    baseline: Annotated[
        Literal["auto", "tf", "projection"],
        about(
            "For a stereo pair's second camera. tf: the image's frame is this camera's own. "
            "projection: it is the first camera's, and P holds the baseline."
        ),
    ] = "auto"
    frame: Annotated[str, about("The camera's optical frame, in place of the image's frame_id.")] = ""
    calibration: Annotated[
        Paths, about("A calibration file, or a list of them, in place of CameraInfo, and of TF if it has extrinsics.")
    ] = ""
    kitti_index: Annotated[int, about("The camera to read from KITTI's calibration.", 0, 3)] = 2
    scale: Annotated[float, about("The outputs' size as a share of the image's, rounded to even sides.", 0.05, 1)] = 1.0
    time_offset: Annotated[
        float,
        about(
            "Added to the images' stamps to put them on the LiDAR's clock (s). auto: the calibration file's, or 0.",
            -3600,
            3600,
            auto=True,
        ),
    ] = Auto()
    watcher: Annotated[
        Literal["correct", "warn", "none"],
        about("What to do when the calibration is seen to be off. none does not watch it."),
    ] = "correct"

    @property
    def calibration_files(self) -> list[str]:
        if isinstance(self.calibration, str):
            return [self.calibration] if self.calibration else []
        return list(self.calibration)


class NamedCameraSettings(CameraSettings, frozen=True):
    extrinsics: Annotated[str, about("The first LiDAR's pose in this camera's optical frame, in place of TF.")] = ""


class LidarSettings(Struct, frozen=True):
    extrinsics: Annotated[
        str,
        about(
            "The LiDAR's pose in the first camera's optical frame, in place of TF: x y z (m) qx qy qz qw, "
            "or the 12 or 16 numbers of that matrix, row by row."
        ),
    ] = ""
    deskewed: Annotated[
        bool,
        about("True where the cloud is already corrected for motion. With false, that is detected where it shows."),
    ] = False


def extrinsics_text(pose: np.ndarray) -> str:
    return " ".join(f"{value:.6f}" for value in np.r_[pose[:3, 3], to_quaternion(pose)].round(6) + 0.0)


def parse_extrinsics(text: str, name: str = "lidar.extrinsics") -> np.ndarray | None:
    """camera_from_lidar, or None for no text."""
    if not text:
        return None
    try:
        numbers = np.array(text.strip("[] ").replace(",", " ").split(), np.float64)
        if len(numbers) == 7:
            return from_quaternion(numbers[:3], numbers[3:])
        if len(numbers) not in (12, 16):
            raise ValueError(f"it has {len(numbers)} numbers, not 7, 12 or 16")
        return checked_rigid(np.r_[numbers, [0, 0, 0, 1][: 16 - len(numbers)]].reshape(4, 4), "it")
    except ValueError as error:
        raise ValueError(f"{name} is '{text}': {error}") from error
