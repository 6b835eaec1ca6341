"""Data sets with ground truth, recognised by their layout."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dc_ros.completion.frame import Frame
from dc_ros.datasets import folder, kitti_depth, nyu, void


@dataclass
class Dataset:
    readers: list[Callable[[], Frame]]
    is_kitti: bool
    points: int  # drawn from the truth where the data has no sparse depth

    def frame(self, index: int, rng: np.random.Generator | None = None) -> Frame:
        """Without `rng`, a frame's points are the same each time."""
        frame = self.readers[index]()
        if frame.truth is None:
            return frame
        if not frame.rgb.shape[:2] == frame.truth.shape == frame.sparse.shape:
            raise ValueError(
                f"frame {frame.name}: the image is {frame.rgb.shape[:2]}, "
                f"but depth is {frame.truth.shape} and {frame.sparse.shape}"
            )
        if not frame.sparse.any() and not self.is_kitti:
            known = np.flatnonzero(frame.truth)
            chosen = (rng or np.random.default_rng(index)).choice(known, min(self.points, len(known)), replace=False)
            frame.sparse.flat[chosen] = frame.truth.flat[chosen]
        return frame

    def __call__(self, rng: np.random.Generator) -> list[Frame]:
        """A random frame to train on."""
        frame = self.frame(int(rng.integers(len(self.readers))), rng)
        if frame.truth is None:
            raise ValueError("this data has no ground truth to train on")
        return [frame] if frame.scorable else []


def open_dataset(path: Path, split: str, points: int = 500) -> Dataset | None:
    for layout in (kitti_depth, void, nyu, folder):
        if readers := layout.find(path, split):
            return Dataset(readers, layout is kitti_depth, points)
    return None
