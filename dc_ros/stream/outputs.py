"""A result as messages. Each is made only when asked for."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message
from dc_ros.stream import pictures, thinning
from dc_ros.stream.pipeline import Result

_XYZ = [("x", "<f4"), ("y", "<f4"), ("z", "<f4")]
LAYOUTS = {
    "xyzrgb": np.dtype([*_XYZ, ("rgb", "<f4")]),
    "xyzirc": np.dtype([*_XYZ, ("intensity", "u1"), ("return_type", "u1"), ("channel", "<u2")]),
}


def _image_frame(result: Result) -> str:
    """Consumers ignore a baseline in P, so a second camera's images get a frame at its own centre."""
    frame = result.job.mount.frame
    return f"{frame}_second_optical" if result.projected.camera.shift.any() else frame


def _header(result: Result) -> Message:
    return messages.header(result.job.image.stamp_ns, _image_frame(result))


def _cloud(result: Result, pixels: np.ndarray) -> Message:
    header = messages.header(result.job.image.stamp_ns, result.job.mount.frame)
    return messages.cloud(header, points(result, pixels, result.settings.points.layout))


def _depth(result: Result) -> Message:
    if result.settings.depth.encoding == "32FC1":
        return messages.image(_header(result), result.depth, "32FC1")
    millimetres = np.rint(result.depth * 1000)
    return messages.image(_header(result), np.where(millimetres <= 65535, millimetres, 0).astype("<u2"), "16UC1")


def _info(result: Result) -> Message:
    return messages.camera_info(
        _header(result), Calibration.of(result.projected.camera.rectify.size, result.projected.K)
    )


def points(result: Result, pixels: np.ndarray, layout: str) -> np.ndarray:
    projected = result.projected
    rows = thinning.coloured_points(
        pixels, result.depth, projected.rgb, projected.K, projected.camera.shift, layout == "xyzirc"
    )
    return rows.reshape(-1).view(LAYOUTS[layout])


def _points(result: Result) -> Message:
    return _cloud(result, thinning.all_pixels(result.depth))


def _obstacles(result: Result) -> Message:
    settings = result.settings
    pixels = thinning.thinned_pixels(
        result.depth, result.projected.K, settings.obstacles.voxel, settings.obstacles.range
    )
    return _cloud(result, pixels)


def _dense(result: Result) -> Message:
    return messages.image(_header(result), result.completion.depth, "32FC1")


def _sigma(result: Result) -> Message:
    return messages.image(_header(result), result.completion.sigma, "32FC1")


def _sparse(result: Result) -> Message:
    sparse = result.projected.sparse
    return messages.image(_header(result), np.where(sparse > 0, sparse, np.float32(np.nan)), "32FC1")


def _colour(result: Result) -> Message:
    return messages.image(_header(result), result.projected.rgb, "rgb8")


def _overlay(result: Result) -> Message:
    return messages.image(
        _header(result), pictures.overlay(result.projected.rgb, result.projected.sparse, result.depth), "rgb8"
    )


class Output(NamedTuple):
    kind: str
    make: Callable[[Result], Message]


# In the order of publishing: what navigation waits for goes first.
OUTPUTS = {
    "depth/image_rect": Output(messages.IMAGE, _depth),
    "depth/camera_info": Output(messages.INFO, _info),
    "obstacles": Output(messages.CLOUD, _obstacles),
    "points": Output(messages.CLOUD, _points),
    "depth/sigma": Output(messages.IMAGE, _sigma),
    "dense/image_rect": Output(messages.IMAGE, _dense),
    "sparse_depth": Output(messages.IMAGE, _sparse),
    "color/image_rect": Output(messages.IMAGE, _colour),
    "color/camera_info": Output(messages.INFO, _info),
    "overlay": Output(messages.IMAGE, _overlay),
}


def invented_frames(result: Result) -> Message | None:
    """The static transforms to the optical frames that the outputs need and the rig does not have."""
    job, shift, edges = result.job, result.projected.camera.shift, []
    if job.mount.invented:
        edges.append((job.sweep.frame, job.mount.frame, invert(job.mount.camera_from_lidar)))
    if shift.any():
        edges.append((job.mount.frame, _image_frame(result), rigid(np.eye(3), -shift)))
    return messages.transforms(job.image.stamp_ns, edges) if edges else None
