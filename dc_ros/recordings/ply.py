"""Coloured clouds as binary PLY files."""

from pathlib import Path

import numpy as np

from dc_ros.files import replacing

FAR_M = 10_000.0  # from here on float32 is coarser than a millimetre


def write_ply(path: Path, points: np.ndarray, colours: np.ndarray, comment: str = "") -> None:
    kind, size = ("double", 8) if np.abs(points).max(initial=0) > FAR_M else ("float", 4)
    rows = np.empty(len(points), [("xyz", f"<f{size}", 3), ("rgb", "u1", 3)])
    rows["xyz"], rows["rgb"] = points, colours
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *([f"comment {comment}"] if comment else []),
        f"element vertex {len(rows)}",
        *(f"property {kind} {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "end_header\n",
    ]
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write("\n".join(header).encode())
        file.write(rows.data)
