"""Reading a CameraInfo: right by default or refused, never guessed."""

import re
from typing import NamedTuple

import numpy as np

from dc_ros.fault import Cause, FaultError
from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.lens import Lens, Rectifier
from dc_ros.geometry.projection import cropped_intrinsics, resized_intrinsics
from dc_ros.rig.sensors import CameraSettings

_RECTIFIED = re.compile("rect|undist|dewarp")
# A name may deny it, or hold the letters by chance, as /direction_cam does.
_NOT_RECTIFIED = re.compile("(un|non|not)_?(rect|undist|dewarp)|direct|correct|rectang")


class Camera(NamedTuple):
    rectify: Rectifier
    shift: np.ndarray  # added to a point in the clouds' frame, gives it in this camera's; zero but for stereo
    kitti: bool
    description: str


def read_camera(
    info: Calibration,
    size: tuple[int, int],
    topic: str,
    settings: CameraSettings,
    kitti: bool = False,
    turn: np.ndarray | None = None,
) -> Camera:
    """`size` is the image's width and height. `kitti` says that `info` came from KITTI's files.

    `turn` is the rotation to the camera as it really points. The image is turned back by it.
    """
    if info.shrunk != 1 and size == (int(info.width * info.shrunk), int(info.height * info.shrunk)):
        K = resized_intrinsics(np.reshape(info.K, (3, 3)), size[0] / info.width, size[1] / info.height)
        info = Calibration.of(size, K, info.model, info.D)
    K, R, P = np.reshape(info.K, (3, 3)), np.reshape(info.R, (3, 3)), np.reshape(info.P, (3, 4))
    has_K, has_P = is_pinhole(K), is_pinhole(P[:, :3])
    if not (has_K or has_P) or not np.isfinite([*info.D, *info.K, *info.R, *info.P]).all():
        raise FaultError(
            Cause.UNCALIBRATED,
            "the camera is uncalibrated: its CameraInfo has no usable K or P. Calibrate it, or set camera.calibration",
        )
    sensor_is_kitti = _is_kitti(info, size)
    if not sensor_is_kitti:
        _check_size(info, size)
    kitti = kitti or sensor_is_kitti
    rectified, reason = _is_rectified(topic, settings, kitti, has_K)

    P = P if has_P else np.c_[K, np.zeros(3)]
    baseline = "tf" if kitti and settings.baseline == "auto" else settings.baseline
    shift = np.linalg.solve(P[:, :3], P[:, 3])
    if baseline == "auto" and np.abs(shift).max() > 1e-4:
        raise FaultError(
            Cause.BASELINE,
            f"CameraInfo's P holds a baseline of {np.linalg.norm(shift):.3f} m, and TF may or may not hold it too. "
            "Set camera.baseline to tf if the image's frame is this camera's own, "
            "or to projection if it is that of the pair's first camera",
        )
    R = R if np.allclose(R @ R.T, np.eye(3), atol=1e-3) else np.eye(3)  # often left as zeros
    # Extrinsics belong to the image that is given: to the rectified frame with a rectified image, since
    # image_geometry projects with P alone. Only a baseline in P leads a raw image into the rectified frame.
    rotation = R if baseline == "projection" and not rectified else np.eye(3)
    pinhole = _as_delivered(P[:, :3], info)
    try:
        lens = Lens(pinhole) if rectified else Lens.described(_as_delivered(K, info), info.model, info.D)
    except ValueError as error:
        raise FaultError(Cause.LENS, f"{error}. Correct the CameraInfo, or use the rectified image") from error
    rectify = Rectifier(lens, size, pinhole, rotation if turn is None else turn.T @ rotation, settings.scale)
    reading = "rectified" if rectified else f"raw, {lens.model}" if lens.distorts else "raw, with no distortion"
    description = f"{size[0]}x{size[1]} read as {reading} ({reason}); focal length {pinhole[0, 0]:.1f} px"
    if baseline != "auto":
        description += f"; the baseline is in {'TF' if baseline == 'tf' else 'P'}"
    return Camera(rectify, shift if baseline == "projection" else np.zeros(3), kitti, description)


def is_pinhole(K: np.ndarray) -> bool:
    return bool(2 < K[0, 0] < 1e6 and 2 < K[1, 1] < 1e6 and K[1, 0] == 0 and K[2].tolist() == [0, 0, 1])


def has_kitti_sensor(info: Calibration) -> bool:
    """K and D of KITTI's 1392x512 sensors, on any of its days."""
    fx, _, cx, _, _, cy = info.K[:6]
    sensor = 880 < fx < 1010 and 670 < cx < 720 and 205 < cy < 275 and bool(info.D) and -0.42 < info.D[0] < -0.32
    return sensor and 700 < info.P[0] < 730


def _is_kitti(info: Calibration, size: tuple[int, int]) -> bool:
    """KITTI's sensor, beside an image of the rectified size."""
    return has_kitti_sensor(info) and 1220 <= size[0] <= 1245 and 368 <= size[1] <= 378


def _check_size(info: Calibration, size: tuple[int, int]) -> None:
    width, height = info.roi[2:] if all(info.roi[2:]) else (info.width, info.height)
    expected = width // info.binning[0], height // info.binning[1]
    if (width or height) and expected != size:
        raise FaultError(
            Cause.CAMERA_SIZE,
            f"the image is {size[0]}x{size[1]}, but CameraInfo describes {expected[0]}x{expected[1]}. "
            "A crop and a resize look alike, so give the CameraInfo or its YAML file binning_x and binning_y, "
            "or a roi, or calibrate at this size",
        )


def _is_rectified(topic: str, settings: CameraSettings, kitti: bool, has_K: bool) -> tuple[bool, str]:
    if not has_K:
        return True, "CameraInfo has P alone"
    if settings.image != "auto":
        return settings.image == "rectified", "camera.image says so"
    if kitti:
        return True, "the calibration is KITTI's"
    named = any(_RECTIFIED.search(word) and not _NOT_RECTIFIED.search(word) for word in _words(topic))
    return named, f"{topic} is {'' if named else 'not '}named *rect*, *undist* or *dewarp*"


def _words(topic: str) -> list[str]:
    """A negation stays with the word that follows it."""
    return re.findall(r"(?:(?:un|non|not)_)?[^/_]+", topic.lower())


def _as_delivered(K: np.ndarray, info: Calibration) -> np.ndarray:
    return resized_intrinsics(cropped_intrinsics(K, *info.roi[:2]), 1 / info.binning[0], 1 / info.binning[1])
