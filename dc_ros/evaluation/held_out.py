"""Real sweeps with their images, from which returns can be held out in place of ground truth."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dc_ros.completion.frame import Frame, Past, Previous
from dc_ros.geometry import motion
from dc_ros.geometry.projection import pixels_with_depth, project
from dc_ros.geometry.rigid import apply, invert
from dc_ros.geometry.rings import find_rings
from dc_ros.geometry.visibility import without_hidden
from dc_ros.recordings import pngs
from dc_ros.recordings.kitti_raw import read_sweep
from dc_ros.recordings.replay import Replay
from dc_ros.rig.kitti_files import KittiCalibration
from dc_ros.stream.projected import Projected

STAND_IN_RINGS = 16
NEAR_M, NEAR_S = 4.0, 0.45  # how far away a sweep still counts as a neighbour
PAST_S, PREVIOUS_S = 1.5, 0.35  # and as its past, or its previous image


@dataclass
class Sweep:
    name: str
    drive: str
    rgb: np.ndarray
    K: np.ndarray
    points: np.ndarray  # those in front of the camera, in its frame
    ring: np.ndarray  # from the top; random groups for a LiDAR without rings
    ring_count: int
    has_rings: bool
    lidar_origin: np.ndarray
    odom_from_camera: np.ndarray | None = None
    stamp_s: float = 0.0
    seen: np.ndarray | None = None

    def shares_poses(self, other: "Sweep") -> bool:
        posed = self.odom_from_camera is not None and other.odom_from_camera is not None
        return posed and other is not self and (other.drive, other.rgb.shape) == (self.drive, self.rgb.shape)

    def is_near(self, other: "Sweep") -> bool:
        if not self.shares_poses(other):
            return False
        distance = np.linalg.norm(self.from_other(other)[:3, 3])
        return bool(0.05 < distance < NEAR_M) and abs(other.stamp_s - self.stamp_s) < NEAR_S

    def from_other(self, other: "Sweep") -> np.ndarray:
        assert self.odom_from_camera is not None and other.odom_from_camera is not None
        return invert(self.odom_from_camera) @ other.odom_from_camera

    def with_lines(self, lines: int | None) -> Frame:
        """That many rings shown, by default every other one, and the rest as truth."""
        every = 2 if lines is None else round(self.ring_count / lines)
        if every < 2:
            raise ValueError(f"showing {lines} of {self.ring_count} rings leaves none to hold out")
        return self.held_out(self.ring % every == 1)

    def held_out(self, shown: np.ndarray, neighbours: Sequence["Sweep"] = ()) -> Frame:
        """The truth leaves out the returns that the camera cannot see."""
        sparse = self._project(self.points[shown])
        own = without_hidden(self._project(self.points), self.K, self.lidar_origin)
        truth = own
        for other in neighbours:
            pose = self.from_other(other)
            theirs = without_hidden(self._project(apply(pose, other.points)), self.K, apply(pose, other.lidar_origin))
            truth = np.where(truth > 0, truth, theirs)
        if neighbours:
            truth = np.where((own > 0) | _agrees(truth, own), truth, 0)
        return Frame(self.rgb, sparse, self.K, np.where(sparse > 0, 0, truth), self.lidar_origin, self.name)

    def history(self, others: Sequence["Sweep"], shown: Callable[["Sweep"], np.ndarray]) -> dict[str, Any]:
        """A Frame's `past` and `previous`, from the returns `shown` of those `others` that came just before."""
        earlier = [each for each in others if self.shares_poses(each) and 0 < self.stamp_s - each.stamp_s < PAST_S]
        if not earlier:
            return {}
        parts = []
        for other in earlier:
            sparse = self._project(apply(self.from_other(other), other.points[shown(other)]))
            pixels = pixels_with_depth(sparse)
            parts.append((pixels, sparse.take(pixels), np.full(len(pixels), self.stamp_s - other.stamp_s, np.float32)))
        last = max(earlier, key=lambda each: each.stamp_s)
        previous = Previous(last.rgb, last.from_other(self)) if self.stamp_s - last.stamp_s < PREVIOUS_S else None
        return {"past": Past(*map(np.concatenate, zip(*parts, strict=True))), "previous": previous}

    def _project(self, points: np.ndarray) -> np.ndarray:
        sparse = project(points, self.K, self.rgb.shape)
        return sparse if self.seen is None else sparse * self.seen


def _agrees(depth: np.ndarray, own: np.ndarray) -> np.ndarray:
    """A thing that has moved leaves returns outside the range of this sweep's own nearby."""
    reach = np.ones((int(3 * np.sqrt(own.size / (np.count_nonzero(own) + 1))) | 1,) * 2, np.uint8)
    return (depth > 0.9 * cv2.erode(np.where(own > 0, own, np.float32(1e9)), reach)) & (
        depth < 1.1 * cv2.dilate(own, reach)
    )


def _sweep(
    name: str,
    drive: str,
    rgb: np.ndarray,
    K: np.ndarray,
    raw: np.ndarray,
    moved: np.ndarray,
    labels: np.ndarray | None,
    origin: np.ndarray,
) -> Sweep:
    valid = np.isfinite(moved).all(axis=1)
    rings = find_rings(raw[valid], None if labels is None else labels.reshape(-1)[valid]) if valid.any() else None
    ring = np.random.default_rng(0).integers(STAND_IN_RINGS, size=valid.sum()) if rings is None else rings
    ahead = moved[valid, 2] > 0
    count = STAND_IN_RINGS if rings is None else int(rings.max()) + 1
    return Sweep(
        name, drive, rgb, K, moved[valid][ahead], ring[ahead].astype(np.int16), count, rings is not None, origin
    )


def sweep_of(projected: Projected, drive: str = "") -> Sweep:
    job, origin = projected.job, projected.camera_from_lidar[:3, 3]
    name, drive = job.camera.name + "_" * bool(job.camera.name) + str(job.image.stamp_ns), drive + job.camera.name
    sweep = _sweep(name, drive, projected.rgb, projected.K, job.sweep.points, projected.points, job.sweep.rings, origin)
    sweep.stamp_s, sweep.seen = job.image.stamp_ns / 1e9, projected.camera.rectify.seen
    if job.motion.odom_from_lidar is not None:
        sweep.odom_from_camera = job.motion.odom_from_lidar @ invert(projected.camera_from_sweeps[0])
    return sweep


def recorded_sweeps(replay: Replay, drive: str = "", most: int | None = None) -> Iterator[Sweep]:
    """With `most`, runs of ten spread over the recording, so that sweeps keep their neighbours."""
    every = -(-replay.frames // most) if most else 1
    for index, projected in enumerate(replay.projections()):
        if index // 10 % every == 0:
            yield sweep_of(projected, drive)


def object_folder(path: Path) -> Path | None:
    """Where KITTI's object layout has calib, image_2 and velodyne, if `path` is in that layout."""
    return next(
        (
            folder
            for folder in (path, path / "training")
            if (folder / "velodyne").is_dir() and (folder / "calib").is_dir()
        ),
        None,
    )


def object_sweeps(folder: Path, most: int | None = None) -> Iterator[Sweep]:
    """A drives.tsv of `frame` and `drive` beside the layout keeps a drive's frames together when splitting."""
    drives = {}
    if (table := folder.parent / "drives.tsv").exists():
        drives = {
            row[0]: row[-1] for row in csv.reader(table.read_text("utf-8-sig").splitlines(), delimiter="\t") if row
        }
    files = sorted((folder / "velodyne").glob("*.bin"))
    for file in files[:: -(-len(files) // most) if most and files else 1]:
        image = next((folder / "image_2").glob(f"{file.stem}.*"), folder / "image_2" / f"{file.stem}.png")
        calibration = KittiCalibration(folder / "calib" / f"{file.stem}.txt")
        K, pose = np.reshape(calibration.camera(2).P, (3, 4))[:, :3], calibration.camera_from_lidar(2)
        raw = read_sweep(file).view(np.float32).reshape(-1, 4)[:, :3]
        yield _sweep(
            file.stem,
            drives.get(file.stem, file.stem),
            pngs.read_rgb(image),
            K,
            raw,
            motion.to_camera(raw, pose),
            None,
            pose[:3, 3],
        )
