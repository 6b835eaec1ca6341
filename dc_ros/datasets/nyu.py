"""NYU Depth v2, as the official labelled .mat or as the HDF5 frames of Ma and Karaman.

The usual protocol: halve to 320x240 and keep the central 304x228.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from dc_ros.completion.frame import Frame
from dc_ros.geometry.projection import cropped_intrinsics, resized_intrinsics

FULL_K = np.array([[518.8579, 0, 325.5824], [0, 519.4696, 253.7362], [0, 0, 1]])
LEFT, TOP = 8, 6


def find(path: Path, split: str) -> list[Callable[[], Frame]]:
    labelled = path if path.suffix == ".mat" else path / "nyu_depth_v2_labeled.mat"
    if labelled.is_file():
        from scipy.io import loadmat

        if not (splits := labelled.with_name("splits.mat")).exists():
            raise ValueError(f"{splits} is missing: it says which of NYU's frames are for training")
        numbers = loadmat(splits)["trainNdxs" if split == "train" else "testNdxs"].ravel()
        return [partial(_read, labelled, int(number) - 1) for number in numbers]
    halves = path / ("train" if split == "train" else "val")
    folder = halves if halves.is_dir() else path
    return [partial(_read, file, None) for file in sorted([*folder.glob("*.h5"), *folder.glob("*/*.h5")])]


def _read(path: Path, index: int | None) -> Frame:
    import h5py

    with h5py.File(path) as file:
        if index is None:
            rgb, depth, name = file["rgb"][:].transpose(1, 2, 0), file["depth"][:], f"{path.parent.name}_{path.stem}"
        else:  # MATLAB's order of axes is the reverse
            rgb, depth, name = file["images"][index].T, file["depths"][index].T, f"{index + 1:05}"
    rgb = cv2.resize(np.ascontiguousarray(rgb), (320, 240), interpolation=cv2.INTER_AREA)[TOP:-TOP, LEFT:-LEFT]
    truth = np.ascontiguousarray(depth[::2, ::2][TOP:-TOP, LEFT:-LEFT], np.float32)
    K = cropped_intrinsics(resized_intrinsics(FULL_K, 0.5, 0.5), LEFT, TOP)
    return Frame(rgb, np.zeros_like(truth), K, truth, name=name)
