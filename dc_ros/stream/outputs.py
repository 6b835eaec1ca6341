"""A result as messages. Each is made only when asked for."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message
from dc_ros.stream import pictures, thinning
from dc_ros.stream.inputs import input_name
from dc_ros.stream.result import Result

_XYZ = [("x", "<f4"), ("y", "<f4"), ("z", "<f4")]
LAYOUTS = {
    "xyzrgb": np.dtype([*_XYZ, ("rgb", "<f4")]),
    "xyzirc": np.dtype([*_XYZ, ("intensity", "u1"), ("return_type", "u1"), ("channel", "<u2")]),
}
MARK = np.dtype([*_XYZ, ("height", "<f4")])


def _image_frame(result: Result) -> str:
    """Consumers ignore a baseline in P, so a second camera's images get a frame at its own centre."""
    frame = result.job.mount.frame
    return f"{frame}_second_optical" if result.projected.camera.shift.any() else frame


def _level_frame(result: Result) -> str:
    return f"{_image_frame(result)}_level"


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


def _marks(result: Result) -> Message:
    rows = result.surroundings.marks - np.append(result.projected.camera.shift, 0).astype(np.float32)
    header = messages.header(result.job.image.stamp_ns, result.job.mount.frame)
    return messages.cloud(header, rows.reshape(-1).view(MARK))


def _scan(result: Result) -> Message:
    (first_rad, step_rad, ranges, clear), farthest_m = result.surroundings.scan, result.settings.depth.max_range
    header = messages.header(result.job.image.stamp_ns, _level_frame(result))
    beyond = np.where((clear >= farthest_m) | np.isinf(ranges), np.float32(np.inf), np.float32(np.nan))
    ranges = np.where(ranges > farthest_m, beyond, ranges)
    return messages.laser_scan(header, first_rad, step_rad, ranges, farthest_m)


def _clear(result: Result) -> Message:
    (first_rad, step_rad, _, clear), farthest_m = result.surroundings.scan, result.settings.depth.max_range
    header = messages.header(result.job.image.stamp_ns, _level_frame(result))
    # Consumers drop a range that is the greatest.
    return messages.laser_scan(
        header, first_rad, step_rad, np.minimum(clear, np.float32(0.999 * farthest_m)), farthest_m
    )


def _grid(result: Result) -> Message:
    header = messages.header(result.job.image.stamp_ns, result.job.motion.odom or _level_frame(result))
    return messages.occupancy_grid(header, *result.surroundings.grid)


def _dense(result: Result) -> Message:
    return messages.image(_header(result), result.dense(), "32FC1")


def _sigma(result: Result) -> Message:
    return messages.image(_header(result), result.completion.sigma, "32FC1")


def _sparse(result: Result) -> Message:
    sparse = result.projected.sparse
    return messages.image(
        _header(result),
        np.where(sparse >= max(result.settings.depth.min_range, 1e-6), sparse, np.float32(np.nan)),
        "32FC1",
    )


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
    "marks": Output(messages.CLOUD, _marks),
    "scan": Output(messages.SCAN, _scan),
    "clear": Output(messages.SCAN, _clear),
    "grid": Output(messages.GRID, _grid),
    "obstacles": Output(messages.CLOUD, _obstacles),
    "points": Output(messages.CLOUD, _points),
    "depth/sigma": Output(messages.IMAGE, _sigma),
    "dense/image_rect": Output(messages.IMAGE, _dense),
    "sparse_depth": Output(messages.IMAGE, _sparse),
    "color/image_rect": Output(messages.IMAGE, _colour),
    "color/camera_info": Output(messages.INFO, _info),
    "overlay": Output(messages.IMAGE, _overlay),
}


def topic_of(camera: str, name: str) -> str:
    """Under the node's name. The grid is the whole rig's."""
    return name if name == "grid" else input_name(camera, name)


def invented_frames(result: Result, names: Collection[str] = ()) -> Message | None:
    """The static transforms to the frames that the outputs `names` need and the rig does not have."""
    job, shift, edges = result.job, result.projected.camera.shift, []
    if job.mount.invented:
        edges.append((job.sweep.frame, job.mount.frame, invert(job.mount.camera_from_lidar)))
    if shift.any():
        edges.append((job.mount.frame, _image_frame(result), rigid(np.eye(3), -shift)))
    if {"scan", "clear", "grid"}.intersection(names):
        edges.append((_image_frame(result), _level_frame(result), result.surroundings.camera_from_scan))
    return messages.transforms(job.image.stamp_ns, edges) if edges else None


class OwnFrames:
    """The invented frames of every camera."""

    def __init__(self) -> None:
        self._edges: dict[str, Message] = {}

    def news(self, result: Result, names: Collection[str]) -> Message | None:
        """All of them, if any is new or has moved: a late subscriber to /tf_static may get only the last message."""
        frames, known = invented_frames(result, names), self._edges
        edges = {edge.child_frame_id: edge for edge in (frames.transforms if frames else [])}
        if all(child in known and known[child].transform == edge.transform for child, edge in edges.items()):
            return None
        known.update(edges)
        return Message(messages.TF, transforms=list(known.values()))
