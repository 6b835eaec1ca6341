"""A plain folder: image/, depth/, intrinsics.txt, and optionally sparse/. Files are matched by name.

Depth is a 16-bit PNG in millimetres, or a .npy in metres.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from dc_ros.completion.frame import Frame
from dc_ros.recordings import pngs


def find(path: Path, split: str) -> list[Callable[[], Frame]]:
    folder = path / split if (path / split / "depth").is_dir() else path
    if not (folder / "depth").is_dir():
        return []
    return [
        partial(_read, file)
        for file in sorted(folder.glob("image/*"))
        if file.suffix.lower() in (".png", ".jpg", ".jpeg")
    ]


def _read(image: Path) -> Frame:
    folder = image.parents[1]

    def depth(kind: str) -> np.ndarray:
        array = folder / kind / f"{image.stem}.npy"
        return pngs.read_depth(array if array.exists() else array.with_suffix(".png"), 1000)

    truth, K = depth("depth"), pngs.read_intrinsics(folder / "intrinsics.txt")
    sparse = depth("sparse") if (folder / "sparse").is_dir() else np.zeros_like(truth)
    return Frame(pngs.read_rgb(image), sparse, K, truth, name=image.stem)
