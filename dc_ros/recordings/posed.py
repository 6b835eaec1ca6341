"""Outputs that place a drive's frames: a trajectory beside numbered frames, and a map."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from dc_ros.files import Room, replacing
from dc_ros.geometry.rigid import to_quaternion
from dc_ros.mapping.trajectory import NO_POSE, Trajectory
from dc_ros.mapping.voxels import VoxelMap
from dc_ros.recordings.ply import write_ply
from dc_ros.stream.result import Result

TRAJECTORY, TRANSFORMS = "trajectory.txt", "transforms.json"
MARK = "written by dc_ros"  # in both kinds of file, so that --force knows them
OPTICAL_FROM_OPENGL = np.diag([1, -1, -1, 1])  # nerfstudio's cameras have y up and z backward


class Poses:
    """A TUM trajectory of the camera's optical frame, and nerfstudio's transforms.json."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._trajectory, self._room = folder, Trajectory(), Room(folder / TRANSFORMS)
        self._lines: list[str] = []
        self._frames: list[dict[str, Any]] = []

    def reserve(self) -> None:
        """Keeps room on the disk for the poses so far and one more, so that they are written when it fills."""
        self._room.require(0, index=1000)

    def add(self, result: Result, files: dict[str, str]) -> None:
        if (pose := self._trajectory.map_from_camera(result)) is None:
            return
        seconds, nanoseconds = divmod(result.job.image.stamp_ns, 10**9)
        numbers = " ".join(f"{value:.7f}" for value in (*pose[:3, 3], *to_quaternion(pose)))
        self._lines.append(f"{seconds}.{nanoseconds:09} {numbers}\n")
        ((fx, _, cx), (_, fy, cy), _), (height, width) = result.projected.K.tolist(), result.depth.shape
        # Its pixel centres are at half numbers, and ours at whole ones.
        intrinsics = {"fl_x": fx, "fl_y": fy, "cx": cx + 0.5, "cy": cy + 0.5, "w": width, "h": height}
        self._frames.append(files | intrinsics | {"transform_matrix": (pose @ OPTICAL_FROM_OPENGL).tolist()})

    def close(self) -> None:
        self._room.release()
        shared = {name: self._frames[0][name] for name in ("fl_x", "fl_y", "cx", "cy", "w", "h") if self._frames}
        shared = {name: value for name, value in shared.items() if all(frame[name] == value for frame in self._frames)}
        transforms = {"comment": MARK, "camera_model": "OPENCV", **shared, "frames": self._frames}
        lines = f"# timestamp tx ty tz qx qy qz qw; {MARK}\n" + "".join(self._lines)
        for name, text in ((TRANSFORMS, json.dumps(transforms)), (TRAJECTORY, lines)):
            with replacing(self._folder / name) as temporary:
                temporary.write_text(text)
        if self._trajectory.without_pose:
            logging.warning(f"the last {self._trajectory.without_pose} frames have {NO_POSE}")


class MapSink:
    def __init__(self, path: Path) -> None:
        self._path, self._map, self._trajectory = path, VoxelMap(), Trajectory()

    def write(self, result: Result) -> None:
        if (pose := self._trajectory.map_from_camera(result)) is None:
            raise ValueError(f"the map ends here, as the frames from here on have {NO_POSE}")
        projected = result.projected
        self._map.add(
            result.job.image.stamp_ns, result.depth, result.completion.sigma, projected.rgb, projected.K, pose
        )

    def close(self) -> None:
        write_ply(self._path, *self._map.cloud(), comment=f"a map, {MARK}")
