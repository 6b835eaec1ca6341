"""Outputs that place a drive's frames: a trajectory beside numbered frames, and a map."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from dc_ros.files import Room, replacing
from dc_ros.geometry.rigid import apply, invert, rigid, to_quaternion
from dc_ros.recordings.ply import write_ply
from dc_ros.recordings.trajectory import NO_POSE, Trajectory
from dc_ros.stream.result import Result
from dc_ros.world.atlas import Atlas

TRAJECTORY, TRANSFORMS = "trajectory.txt", "transforms.json"
MARK = "written by dc_ros"  # in both kinds of file, so that --force knows them
OPTICAL_FROM_OPENGL = np.diag([1, -1, -1, 1])  # nerfstudio's cameras have y up and z backward


class Poses:
    """A TUM trajectory of the camera's optical frame, and nerfstudio's transforms.json."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._trajectory, self._room = folder, Trajectory(), Room(folder / TRANSFORMS)
        self._frames: list[tuple[int, np.ndarray, dict[str, Any]]] = []  # stamp, world_from_camera, and the rest

    def reserve(self) -> None:
        """Keeps room on the disk for the poses so far and one more, so that they are written when it fills."""
        self._room.require(0, index=1000)

    def add(self, result: Result, files: dict[str, str]) -> None:
        if (pose := self._trajectory.world_from_camera(result)) is None:
            return
        if self._trajectory.begins and self._frames:
            logging.warning("the first frames have no pose, as LiDAR odometry had yet to find the velocity")
            self._frames.clear()
        ((fx, _, cx), (_, fy, cy), _), (height, width) = result.projected.K.tolist(), result.depth.shape
        # Its pixel centres are at half numbers, and ours at whole ones.
        intrinsics = {"fl_x": fx, "fl_y": fy, "cx": cx + 0.5, "cy": cy + 0.5, "w": width, "h": height}
        self._frames.append((result.job.image.stamp_ns, pose, files | intrinsics))

    def close(self) -> None:
        self._room.release()
        lines, frames = f"# timestamp tx ty tz qx qy qz qw; {MARK}\n", []
        for stamp_ns, world_from_camera, frame in self._frames:
            pose, (seconds, nanoseconds) = self._trajectory.map_from_world @ world_from_camera, divmod(stamp_ns, 10**9)
            numbers = " ".join(f"{value:.7f}" for value in (*pose[:3, 3], *to_quaternion(pose)))
            lines += f"{seconds}.{nanoseconds:09} {numbers}\n"
            frames.append(frame | {"transform_matrix": (pose @ OPTICAL_FROM_OPENGL).tolist()})
        shared = {name: frames[0][name] for name in ("fl_x", "fl_y", "cx", "cy", "w", "h") if frames}
        shared = {name: value for name, value in shared.items() if all(frame[name] == value for frame in frames)}
        transforms = {"comment": MARK, "camera_model": "OPENCV", **shared, "frames": frames}
        for name, text in ((TRANSFORMS, json.dumps(transforms)), (TRAJECTORY, lines)):
            with replacing(self._folder / name) as temporary:
                temporary.write_text(text)
        if self._trajectory.without_pose:
            logging.warning(f"the last {self._trajectory.without_pose} frames have {NO_POSE}")


class MapSink:
    def __init__(self, path: Path) -> None:
        self._path, self._map, self._trajectory = path, Atlas(), Trajectory()

    def write(self, result: Result) -> None:
        if (pose := self._trajectory.world_from_camera(result)) is None:
            if self._trajectory.settling:
                return
            raise ValueError(f"the map ends here, as the frames from here on have {NO_POSE}")
        if self._trajectory.begins:
            self._map = Atlas()
        job, projected = result.job, result.projected
        level = rigid(projected.present[0].world_from_level[:3, :3], pose[:3, 3])
        frame = result.depth, projected.sparse, result.completion.sigma, projected.rgb, projected.K
        self._map.add(job.camera.name, job.image.stamp_ns / 1e9, *frame, level, invert(level) @ pose)

    def close(self) -> None:
        if self._trajectory.without_pose and self._trajectory.settling:
            logging.warning(f"the last {self._trajectory.without_pose} frames have {NO_POSE}")
        points, colours = self._map.cloud()
        write_ply(self._path, apply(self._trajectory.map_from_world, points), colours, comment=f"a map, {MARK}")
