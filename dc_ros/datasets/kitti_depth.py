"""KITTI's depth completion benchmark in its published layouts."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from dc_ros.completion.frame import Frame
from dc_ros.geometry.projection import points_of
from dc_ros.recordings import pngs
from dc_ros.rig.kitti_files import KittiCalibration

# The Velodyne from the left colour camera, as on 2011_09_26: near enough on any day to sort returns into bands.
LIDAR_ORIGIN = np.array([0.06, -0.075, -0.27])
LIDAR_UP = np.array([-0.01056, -0.99989, 0.01045])
TOP_DEG, BAND_DEG, BANDS = 2.4, 0.4, 64
SELECTIONS = {"val": "val_selection_cropped", "test": "test_depth_completion_anonymous"}


def find(path: Path, split: str) -> list[Callable[[], Frame]]:
    """`path` is a selection, `train` or `val`; or their parent, where `split` chooses."""
    chosen = [parent / SELECTIONS[split] for parent in (path, path / "depth_selection") if split in SELECTIONS]
    for folder in (path, *chosen):
        if (folder / "velodyne_raw").is_dir():
            return [partial(_selected, file) for file in sorted((folder / "velodyne_raw").glob("*.png"))]
    for folder in (path, path / split, path / "data_depth_annotated" / split):
        if truths := sorted(folder.glob("*/proj_depth/groundtruth/image_0[23]/*.png")):
            return [partial(_from_drive, truth.absolute()) for truth in truths]
    return []


def _selected(sparse: Path) -> Frame:
    def beside(kind: str) -> Path:
        return sparse.parents[1] / kind / sparse.name.replace("velodyne_raw", kind)

    image = beside("image")
    K = pngs.read_intrinsics(sparse.parents[1] / "intrinsics" / f"{image.stem}.txt")
    truth = pngs.read_depth(beside("groundtruth_depth")) if beside("groundtruth_depth").parent.exists() else None
    return Frame(pngs.read_rgb(image), pngs.read_depth(sparse), K, truth, name=sparse.stem)


def _from_drive(truth: Path) -> Frame:
    camera, drive, split = truth.parent.name, truth.parents[3].name, truth.parents[4]
    inside = Path(drive, "proj_depth", "velodyne_raw", camera, truth.name)
    sparse = (
        split / inside
        if (split / inside).exists()
        else split.parent.parent / "data_depth_velodyne" / split.name / inside
    )
    day = _raw_day(split, drive[:10])
    K = np.reshape(KittiCalibration(day).camera(int(camera[-1])).P, (3, 4))[:, :3]
    rgb = pngs.read_rgb(day / drive / camera / "data" / truth.name)
    return Frame(rgb, pngs.read_depth(sparse), K, pngs.read_depth(truth), name=f"{drive}_{camera}_{truth.stem}")


@cache
def _raw_day(split: Path, date: str) -> Path:
    for root in list(split.parents)[:2]:
        for pattern in (date, f"*/{date}"):
            if found := sorted(root.glob(f"{pattern}/calib_cam_to_cam.txt")):
                return found[0].parent
    raise ValueError(f"the images of {split} come from KITTI raw: put or link its folder {date} in {split.parent}")


def with_lines(frame: Frame, lines: int) -> Frame:
    """As a LiDAR of fewer lines would have seen it."""
    if lines < 1 or BANDS % lines:
        raise ValueError(f"KITTI has {BANDS} lines, so --lines must divide {BANDS}, which {lines} does not")
    if lines == BANDS:
        return frame
    points = points_of(frame.sparse, frame.K) - LIDAR_ORIGIN
    elevation = np.degrees(np.arcsin(points @ LIDAR_UP / np.linalg.norm(points, axis=1)))
    sparse = frame.sparse.copy()
    sparse[frame.sparse > 0] *= (TOP_DEG - elevation) // BAND_DEG % (BANDS // lines) == 1
    return frame._replace(sparse=sparse)
