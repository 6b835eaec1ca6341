"""The pre-fill: a reference depth for every cell, and the network's input. Training uses it too.

A cell is a square of pixels about 0.15 degrees wide, whatever the camera. Only the band of rows
that has returns is filled. No feature holds an absolute depth, so the scene's scale cannot matter.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.completion import returns as r
from dc_ros.completion.features import (
    CANDIDATES,
    COLOUR_GAPS,
    DISTANCES,
    ELEVATION,
    FAR,
    FEATURES,
    FROM_ABOVE,
    FROM_BELOW,
    HIT,
    NEAR,
    RGB,
    STEP,
    WIDE,
    ZERO,
)
from dc_ros.geometry.projection import pixels_with_depth
from dc_ros.geometry.visibility import hidden
from dc_ros.kernels import F, U, fast_log, inline, kernel, share_rows

CELLS_PER_RADIAN = 400  # at most
MOST_CELLS, MOST_COLUMNS = 400_000, 1304


class Grid(NamedTuple):
    features: np.ndarray  # [FEATURES, rows, columns] float32; where coded, the CANDIDATES alone
    codes: np.ndarray  # [rows / 2, columns / 2, 4 * FEATURES] bytes, in blocks of 2x2 cells; empty unless coded
    reference: np.ndarray  # [rows, columns] metres: the returns interpolated in inverse depth
    supported: np.ndarray  # [rows, columns] whether a return is within reach, given the ring spacing
    camera: np.ndarray  # focal length and principal point, in cells of the band
    cell: int  # pixels to a cell's side
    top: int  # the band's first row of cells
    where: np.ndarray  # flat indices of the pixels with a return
    farthest: np.float32  # metres


def cell_size(K: np.ndarray, height: int, width: int, cells_per_radian: float) -> int:
    by_angle = min(math.ceil(K[0, 0] / cells_per_radian), min(height, width) // 48)
    return max(
        1, by_angle, math.ceil(math.sqrt(height * width / MOST_CELLS)), math.ceil(max(height, width) / MOST_COLUMNS)
    )


def prefill(
    rgb: np.ndarray,
    sparse: np.ndarray,
    K: np.ndarray,
    cells_per_radian: float = CELLS_PER_RADIAN,
    least: Sequence[int] = (16, 16),
    threads: int = 1,
    lidar_origin: np.ndarray | None = None,
    coded: bool = False,
) -> Grid:
    """`sparse` is contiguous float32; anything in it but a positive, finite depth is no return.

    `least` is the fewest rows and columns to fill, both even. With `lidar_origin`, returns that the camera cannot see
    are left out. `coded` gives the features as bytes.
    """
    where = pixels_with_depth(sparse)
    if lidar_origin is not None:
        where = where[~hidden(sparse, where, K, lidar_origin)]
    if not len(where):
        raise ValueError("the sparse depth has no return: no pixel holds a positive, finite depth")
    height, width = sparse.shape
    cell = cell_size(K, height, width, cells_per_radian)
    rows, columns = max(_round_up(height / cell, 8), least[0]), max(_round_up(width / cell, 8), least[1])
    image = _shrunk(rgb, cell)
    unit = sparse.flat[where[0]]
    table, keys = r.survey(sparse, where, unit, image, cell, rows, columns)

    margin = int(table["spacing"].mean()) + 2
    first, last = max(int(table["y"][0]) - margin, 0), min(int(table["y"][-1]) + 2 * margin, rows)
    band = min(max(_round_up(last - first, 8), least[0]), rows)
    top = min(first, rows - band)
    camera = np.array([K[1, 1], K[0, 2] + 0.5, K[1, 2] + 0.5], F) / F(cell) - np.array([0, 0.5, 0.5 + top], F)
    grid = Grid(
        features=np.empty((CANDIDATES if coded else FEATURES, band, columns), F),
        codes=np.empty((band // 2 if coded else 0, columns // 2, 4 * FEATURES), np.uint8),
        reference=np.empty((band, columns), F),
        supported=np.empty((band, columns), np.bool_),
        camera=camera,
        cell=cell,
        top=top,
        where=where,
        farthest=unit / table["inverse"].min(),
    )
    share_rows(_fill, threads, band // 2, table, keys, image, grid)
    grid.reference[:] *= unit
    return grid


def _shrunk(rgb: np.ndarray, cell: int) -> np.ndarray:
    """A pixel a cell, from two bilinear steps: unlike a box filter's, their cost does not grow with the camera."""
    columns, rows = max(rgb.shape[1] // cell, 1), max(rgb.shape[0] // cell, 1)
    whole = rgb[: rows * cell, : columns * cell]
    return cv2.resize(cv2.resize(whole, (2 * columns, 2 * rows)) if cell > 2 else whole, (columns, rows))


def _round_up(value: float, multiple: int) -> int:
    return math.ceil(value / multiple) * multiple


@kernel
def _fill(first: int, last: int, table: np.ndarray, keys: np.ndarray, image: np.ndarray, grid: Grid) -> None:
    """Pairs of rows `first` to `last`. One scalar loop gathers from the table, and all that follows is vectorised."""
    width = keys.shape[2]
    rows, offsets = np.empty((2, FEATURES, width), F), np.empty((8, width), F)
    colours, words = np.empty((7, width), np.int32), np.empty((FEATURES, MOST_COLUMNS // 2), np.int32)
    for y in range(2 * first, 2 * last):
        row = rows[y % 2]
        _gather(table, keys, U(grid.top + y), row, offsets, colours, grid.supported[y])
        for x in range(width):
            colours[6, x] = r.colour_at(image, x, grid.top + y)
        _interpolate(row, offsets, grid.reference[y])
        _describe(row, offsets, colours, grid.reference[y])
        row[ELEVATION] = 2 * (y - grid.camera[2]) / grid.camera[0]
        for k in range(len(grid.features)):
            source, plane = row[k], grid.features[k, y]
            for x in range(width):
                plane[x] = _as_bfloat16(source[x])
        if y % 2 and grid.codes.size:
            _encode(rows, words, grid.codes[y // 2].view(np.int32))


@inline
def _as_bfloat16(feature: float) -> float:
    """Training holds features in bfloat16, so a network meets the same numbers here."""
    return np.int32((F(feature).view(np.int32) + 0x8000) & -0x10000).view(F)


@inline
def _byte(feature: float) -> np.int32:
    return np.int32(min(max(feature * F(1 / STEP) + F(ZERO + 0.5), F(0)), F(255)))


@kernel
def _encode(rows: np.ndarray, words: np.ndarray, blocks: np.ndarray) -> None:
    """A feature's 2x2 cells make one word, which quarters the work of turning rows into channels-last."""
    for k in range(FEATURES):
        upper, lower, word = rows[0, k], rows[1, k], words[k]
        for x in range(len(blocks)):
            word[x] = (
                _byte(upper[2 * x])
                | _byte(upper[2 * x + 1]) << 8
                | _byte(lower[2 * x]) << 16
                | _byte(lower[2 * x + 1]) << 24
            )
    for x in range(len(blocks)):
        for k in range(FEATURES):
            blocks[x, k] = words[k, x]


@kernel
def _gather(
    table: np.ndarray,
    keys: np.ndarray,
    y: np.uint32,
    row: np.ndarray,
    offsets: np.ndarray,
    colours: np.ndarray,
    supported: np.ndarray,
) -> None:
    """The candidates as inverse depths, and where and of what colour their sources are."""
    for x in range(keys.shape[2]):
        above, below = min(keys[0, y, x], keys[1, y, x]), min(keys[2, y, x], keys[3, y, x])
        nearest = min(above, below)
        spacing = table[r.source(nearest)].spacing
        reach = F(1.5) * spacing + F(3) if max(above, below) < r.NONE else F(0.5) * spacing + F(2)
        supported[x] = F(nearest >> r.INDEX_BITS) <= reach

        # An empty quadrant borrows from its neighbour.
        above, below = (above if above < r.NONE else below), (below if below < r.NONE else above)
        near, far, wide, near_colour, far_colour = F(0), F(np.inf), F(0), 0, 0
        for quadrant in range(4):
            key = keys[quadrant, y, x]
            entry = table[r.source(key if key < r.NONE else above if quadrant < r.DOWN_LEFT else below)]
            row[quadrant, x], colours[quadrant, x] = entry.inverse, entry.colour
            offsets[quadrant, x], offsets[4 + quadrant, x] = entry.x - F(x), entry.y - F(y)
            near_colour += (entry.near > near) * (entry.near_colour - near_colour)
            far_colour += (entry.far < far) * (entry.far_colour - far_colour)
            near, far, wide = max(near, entry.near), min(far, entry.far), max(wide, entry.wide)
        row[NEAR, x], row[FAR, x], row[WIDE, x] = near, far, wide
        colours[4, x], colours[5, x] = near_colour, far_colour
        upper, lower = table[r.source(above)], table[r.source(below)]
        row[FROM_ABOVE, x] = _continued(upper.inverse, upper.slope_up * (F(y) - upper.y))
        row[FROM_BELOW, x] = _continued(lower.inverse, lower.slope_down * (F(y) - lower.y))


@inline
def _continued(inverse: float, change: float) -> float:
    return min(max(inverse + change, F(0.2) * inverse), F(3) * inverse)


@inline
def _share(start: float, end: float) -> float:
    """How far zero lies from `start` to `end`."""
    return min(max(-start / (end - start), F(0)), F(1)) if end - start > F(1e-3) else F(0.5)


@kernel
def _interpolate(row: np.ndarray, offsets: np.ndarray, inverse: np.ndarray) -> None:
    """Along the pair above, along the pair below, then between them: exact on a plane."""
    for x in range(len(inverse)):
        s, t = _share(offsets[0, x], offsets[1, x]), _share(offsets[2, x], offsets[3, x])
        upper, lower = row[0, x] + s * (row[1, x] - row[0, x]), row[2, x] + t * (row[3, x] - row[2, x])
        up = offsets[4, x] + s * (offsets[5, x] - offsets[4, x])
        down = offsets[6, x] + t * (offsets[7, x] - offsets[6, x])
        inverse[x] = upper + _share(up, down) * (lower - upper)


@kernel
def _describe(row: np.ndarray, offsets: np.ndarray, colours: np.ndarray, reference: np.ndarray) -> None:
    """Turn the gathered row into features, and `reference` from inverse depth into depth."""
    width = len(reference)
    for candidate in range(CANDIDATES):
        for x in range(width):
            row[candidate, x] = fast_log(reference[x] / row[candidate, x])
    for x in range(width):
        reference[x] = F(1) / reference[x]
        row[HIT, x] = F(offsets[0, x] == 0) * F(offsets[4, x] == 0)
    for side, (first, second) in enumerate(((4, 5), (6, 7), (0, 2), (1, 3))):  # up, down, left, right
        for x in range(width):
            distance = abs(offsets[first, x] + offsets[second, x])
            row[DISTANCES + side, x] = F(2) * distance / (distance + F(16))
    for channel in range(3):
        for x in range(width):
            row[RGB + channel, x] = F(np.int32(colours[6, x] >> 8 * channel & 255)) * F(2 / 255) - F(1)
    for source in range(6):
        for x in range(width):
            gap = F(0)
            for shift in (0, 8, 16):
                gap += abs(F(np.int32(colours[source, x] >> shift & 255)) - F(np.int32(colours[6, x] >> shift & 255)))
            row[COLOUR_GAPS + source, x] = F(2) * gap / (gap + F(100))
