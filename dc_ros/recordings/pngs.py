"""Image, depth and intrinsics files."""

from pathlib import Path

import cv2
import numpy as np

from dc_ros.files import replacing

KITTI_UNITS = 256  # to the metre


def read(path: Path, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    data = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(data, flags) if len(data) else None
    if pixels is None:
        raise ValueError(f"{path} is damaged or is no image")
    return pixels


def read_rgb(path: Path) -> np.ndarray:
    return cv2.cvtColor(read(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def read_depth(path: Path, units_per_metre: float = KITTI_UNITS) -> np.ndarray:
    depth = np.load(path) if path.suffix == ".npy" else read(path)
    if depth.ndim != 2 or not (depth.dtype == np.uint16 or depth.dtype.kind == "f"):
        raise ValueError(
            f"{path} is {depth.dtype} {depth.shape}, but depth is one channel of uint16 or of float metres"
        )
    metres = depth.astype(np.float32) / np.float32(units_per_metre if depth.dtype == np.uint16 else 1)
    return np.nan_to_num(metres, posinf=0, neginf=0)


def read_intrinsics(path: Path) -> np.ndarray:
    """Nine numbers, row by row."""
    lines = [line.partition("#")[0] for line in path.read_text("utf-8-sig").splitlines()]
    try:
        return np.array(" ".join(lines).replace(",", " ").split(), np.float64).reshape(3, 3)
    except ValueError as error:
        raise ValueError(f"{path} must hold the nine numbers of K: {error}") from error


def write_rgb(path: Path, rgb: np.ndarray) -> None:
    _write(path, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))


def write_depth(path: Path, depth: np.ndarray) -> None:
    """KITTI's format: 0 for unknown, and for what is past its 256 m."""
    units = np.rint(depth * KITTI_UNITS)
    _write(path, np.where(units <= 65535, units, 0).astype(np.uint16))


def _write(path: Path, pixels: np.ndarray) -> None:
    if not (path.suffix.isascii() and cv2.haveImageWriter(f"image{path.suffix}")):
        raise ValueError(f"{path} must end in .png or .jpg")
    with replacing(path) as temporary:
        temporary.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
