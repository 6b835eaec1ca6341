"""VOID's release: one density's folder, such as void_1500."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from dc_ros.completion.frame import Frame
from dc_ros.recordings import pngs

SCORED_M = (0.2, 5.0)


def find(path: Path, split: str) -> list[Callable[[], Frame]]:
    listing = path / f"{'train' if split == 'train' else 'test'}_image.txt"
    if not listing.is_file():
        return []
    # The listed paths start from wherever the release was unpacked; their ends are enough.
    lines = listing.read_text("utf-8-sig").split()
    return [partial(_read, path.joinpath("data", *Path(line).parts[-3:])) for line in lines]


def _read(image: Path) -> Frame:
    sequence = image.parents[1]
    sparse, truth = (pngs.read_depth(sequence / kind / image.name) for kind in ("sparse_depth", "ground_truth"))
    truth = np.where((truth > SCORED_M[0]) & (truth < SCORED_M[1]), truth, 0)
    K = pngs.read_intrinsics(sequence / "K.txt")
    return Frame(pngs.read_rgb(image), sparse, K, truth, name=f"{sequence.name}_{image.stem}")
