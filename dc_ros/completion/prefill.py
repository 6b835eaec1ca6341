"""The pre-fill: a reference depth for every cell, and the network's input. Training uses it too.

A cell is a square of pixels about 0.15 degrees wide, whatever the camera. Only the band of rows
that has returns is filled. No feature holds an absolute depth, so the scene's scale cannot matter.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from dc_ros.completion.features import (
    CANDIDATES,
    COLOUR_GAPS,
    DISTANCES,
    ELEVATION,
    FAR,
    FROM_ABOVE,
    FROM_BELOW,
    HIT,
    NEAR,
    QUADRANTS,
    RGB,
    SINGLE,
    STEP,
    WIDE,
    ZERO,
)
from dc_ros.completion.returns import (
    DOWN_LEFT,
    DOWN_RIGHT,
    INDEX_BITS,
    NONE,
    UP_LEFT,
    UP_RIGHT,
    colour_at,
    inverse_of,
    keys_hold,
    source,
    survey,
)
from dc_ros.geometry.projection import pixels_with_depth
from dc_ros.geometry.visibility import hidden
from dc_ros.kernels import F, U, fast_log, inline, kernel, share_rows

CELLS_PER_RADIAN = 400  # at most
SAME_COLOUR = F(0.85)  # as COLOUR_GAPS
DARKEST = F(-1.5)  # summed over the RGB features: at 16 of 255, darkness makes all things look alike
WIDEST_GAP = F(0.12)  # radians from the nearest return, and sideways from each of the four
MOST_CELLS, MOST_COLUMNS = 160_000, 1304  # so a frame's cost is bounded, whatever the camera

# A row of cells, while it is worked on. Its fields have a fixed length and place, which lets the compiler vectorise.
Row = Any
ROW = np.dtype(
    [
        ("sources", U, (4, MOST_COLUMNS)),  # each quadrant's return, as its index in the table
        ("above", U, MOST_COLUMNS),  # the nearer of the upper two
        ("below", U, MOST_COLUMNS),
        ("nearest", np.int32, MOST_COLUMNS),  # the key of the nearest return
        ("between", np.int32, MOST_COLUMNS),  # whether there are returns both above and below
        ("spacing", F, MOST_COLUMNS),  # of the rings at the nearest return
        ("dx", F, (4, MOST_COLUMNS)),  # the sources' columns and, after _interpolate, their offsets from the cell
        ("dy", F, (4, MOST_COLUMNS)),
        ("colours", np.int32, (6, MOST_COLUMNS)),  # at the four sources, then at the NEAR and FAR candidates
        ("own_colour", np.int32, MOST_COLUMNS),
        ("reference", F, MOST_COLUMNS),  # inverse depth
        ("features", F, (SINGLE, MOST_COLUMNS)),
    ],
    align=True,
)
NEAR_COLOUR, FAR_COLOUR = 4, 5


class Grid(NamedTuple):
    features: np.ndarray  # [SINGLE, rows, columns] float32; where coded, the CANDIDATES alone
    codes: np.ndarray  # [rows / 2, columns / 2, 4 * SINGLE] bytes, in blocks of 2x2 cells; empty unless coded
    reference: np.ndarray  # [rows, columns] metres: the returns interpolated in inverse depth
    supported: np.ndarray  # [rows, columns] whether a return is within reach, given the ring spacing
    between: np.ndarray  # [rows, columns] whether there are returns both above and below
    image: np.ndarray  # RGB, a pixel a cell, from the image's first row
    camera: np.ndarray  # focal length and principal point, in cells of the band
    cell: int  # pixels to a cell's side
    top: int  # the band's first row of cells
    where: np.ndarray  # flat indices of the pixels with a return
    farthest: np.float32  # metres
    spacing: float  # the mean gap between rings, in cells
    history: np.ndarray  # the features from SINGLE on, as float32; empty where they are all 0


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
    image: np.ndarray | None = None,
) -> Grid:
    """`sparse` is contiguous float32; anything in it but a positive, finite depth is no return.

    `least` is the fewest rows and columns to fill, both even. With `lidar_origin`, returns that the camera cannot see
    are left out. `coded` gives the features as bytes. `image` is that of an earlier grid of this frame.
    """
    where = pixels_with_depth(sparse, threads)
    if lidar_origin is not None:
        where = where[~hidden(sparse, where, K, lidar_origin, threads)]
    if not len(where):
        raise ValueError("the sparse depth has no return: no pixel holds a positive, finite depth")
    height, width = sparse.shape
    cell = cell_size(K, height, width, cells_per_radian)
    rows, columns = max(_round_up(height / cell, 8), least[0]), max(_round_up(width / cell, 8), least[1])
    assert columns <= MOST_COLUMNS and keys_hold(rows, columns), f"{rows}x{columns} cells are too many"
    image = shrunk(rgb, cell, threads) if image is None else image
    unit = sparse.flat[where[0]]
    table, keys = survey(sparse, where, unit, image, cell, rows, columns, threads)

    spacing = float(table["spacing"].mean())
    margin = int(spacing) + 2
    first, last = max(int(table["y"][0]) - margin, 0), min(int(table["y"][-1]) + 2 * margin, rows)
    band = min(max(_round_up(last - first, 8), least[0]), rows)
    top = min(first, rows - band)
    camera = np.array([K[1, 1], K[0, 2] + 0.5, K[1, 2] + 0.5], F) / F(cell) - np.array([0, 0.5, 0.5 + top], F)
    grid = Grid(
        features=np.empty((CANDIDATES if coded else SINGLE, band, columns), F),
        codes=np.empty((band // 2 if coded else 0, columns // 2, 4 * SINGLE), np.uint8),
        reference=np.empty((band, columns), F),
        supported=np.empty((band, columns), np.bool_),
        between=np.empty((band, columns), np.bool_),
        image=image,
        camera=camera,
        cell=cell,
        top=top,
        where=where,
        farthest=unit / table["inverse"].min(),
        spacing=spacing,
        history=np.empty((0, 0, 0), F),
    )
    share_rows(_fill, threads, band // 2, table, keys, image, unit, grid)
    return grid


def shrunk(rgb: np.ndarray, cell: int, threads: int = 1) -> np.ndarray:
    """A pixel a cell, from two bilinear steps: unlike a box filter's, their cost does not grow with the camera."""
    columns, rows = max(rgb.shape[1] // cell, 1), max(rgb.shape[0] // cell, 1)

    def strip(first: int, last: int) -> np.ndarray:
        part, size = rgb[first * cell : last * cell, : columns * cell], (columns, last - first)
        return cv2.resize(cv2.resize(part, (2 * size[0], 2 * size[1])) if cell > 2 else part, size)

    return np.concatenate(share_rows(strip, threads if cell > 2 else 1, rows))


def _round_up(value: float, multiple: int) -> int:
    return math.ceil(value / multiple) * multiple


@kernel
def _fill(
    first: int, last: int, table: np.ndarray, keys: np.ndarray, image: np.ndarray, unit: float, grid: Grid
) -> None:
    """Pairs of rows `first` to `last`. One scalar loop gathers from the table, and all else is vectorised."""
    width, scratch = keys.shape[2], np.empty(1, ROW)
    coded = np.empty((2, SINGLE, MOST_COLUMNS), np.uint8)
    words = np.empty((SINGLE, MOST_COLUMNS // 2), np.int32)
    for y in range(2 * first, 2 * last):
        row = scratch[0]
        _choose(keys, grid.top + y, row, width)
        _gather(table, F(grid.top + y), row, width)
        _interpolate(F(grid.top + y), row, width)
        _describe(image, grid.top + y, F(2) * (F(y) - grid.camera[2]) / grid.camera[0], row, width)
        _store(row, y, unit, grid)
        if grid.codes.size:
            _encode(row, coded[y % 2], width)
            if y % 2:
                _to_blocks(coded.view(np.uint16), words, grid.codes[y // 2].view(np.int32))


@kernel
def _choose(keys: np.ndarray, y: int, row: Row, width: int) -> None:
    """Which returns serve each cell."""
    up_left, up_right = keys[UP_LEFT, y], keys[UP_RIGHT, y]
    down_left, down_right = keys[DOWN_LEFT, y], keys[DOWN_RIGHT, y]
    for x in range(width):
        above, below = min(up_left[x], up_right[x]), min(down_left[x], down_right[x])
        row.nearest[x], row.between[x] = min(above, below), max(above, below) < NONE
        # An empty quadrant borrows from its neighbour, and an empty half from the other.
        above, below = (above if above < NONE else below), (below if below < NONE else above)
        row.above[x], row.below[x] = source(above), source(below)
        row.sources[UP_LEFT, x] = source(up_left[x] if up_left[x] < NONE else above)
        row.sources[UP_RIGHT, x] = source(up_right[x] if up_right[x] < NONE else above)
        row.sources[DOWN_LEFT, x] = source(down_left[x] if down_left[x] < NONE else below)
        row.sources[DOWN_RIGHT, x] = source(down_right[x] if down_right[x] < NONE else below)


@kernel
def _gather(table: np.ndarray, y: float, row: Row, width: int) -> None:
    """What the table holds of those returns. The candidates are inverse depths so far."""
    for x in range(width):
        near, far, wide = 0, np.iinfo(np.int64).max, F(0)
        for quadrant in range(4):
            entry = table[row.sources[quadrant, x]]
            row.features[QUADRANTS + quadrant, x], row.colours[quadrant, x] = entry.inverse, entry.colour
            row.dx[quadrant, x], row.dy[quadrant, x] = entry.x, entry.y
            # Among equal depths, the first quadrant's wins.
            near, far = max(near, entry.near | 3 - quadrant << 24), min(far, entry.far | quadrant << 24)
            wide = max(wide, entry.wide)
        row.features[NEAR, x], row.colours[NEAR_COLOUR, x] = inverse_of(near), near
        row.features[FAR, x], row.colours[FAR_COLOUR, x] = inverse_of(far), far
        row.features[WIDE, x] = wide
        upper, lower = table[row.above[x]], table[row.below[x]]
        row.features[FROM_ABOVE, x] = _continued(upper.inverse, upper.slope_up * (y - upper.y))
        row.features[FROM_BELOW, x] = _continued(lower.inverse, lower.slope_down * (y - lower.y))
        row.spacing[x] = table[source(row.nearest[x])].spacing


@inline
def _share(start: float, end: float) -> float:
    """How far zero lies from `start` to `end`."""
    return min(max(-start / (end - start), F(0)), F(1)) if end - start > F(1e-3) else F(0.5)


@inline
def _mix(a: float, b: float, share: float) -> float:
    return a + share * (b - a)


@inline
def _continued(inverse: float, change: float) -> float:
    return min(max(inverse + change, F(0.2) * inverse), F(3) * inverse)


@kernel
def _interpolate(y: float, row: Row, width: int) -> None:
    """Along the pair above, along the pair below, then between them: exact on a plane."""
    dx, dy, inverse = row.dx, row.dy, row.features[QUADRANTS:]
    for x in range(width):
        for quadrant in range(4):
            dx[quadrant, x], dy[quadrant, x] = dx[quadrant, x] - F(np.int32(x)), dy[quadrant, x] - y
        s, t = _share(dx[UP_LEFT, x], dx[UP_RIGHT, x]), _share(dx[DOWN_LEFT, x], dx[DOWN_RIGHT, x])
        upper, lower = (
            _mix(inverse[UP_LEFT, x], inverse[UP_RIGHT, x], s),
            _mix(inverse[DOWN_LEFT, x], inverse[DOWN_RIGHT, x], t),
        )
        up, down = _mix(dy[UP_LEFT, x], dy[UP_RIGHT, x], s), _mix(dy[DOWN_LEFT, x], dy[DOWN_RIGHT, x], t)
        row.reference[x] = _mix(upper, lower, _share(up, down))


@inline
def _squashed(value: float, middle: float) -> float:
    """0 to infinity as 0 to 2."""
    return F(2) * abs(value) / (abs(value) + F(middle))


@inline
def _channel(colour: int, index: int) -> np.int32:
    return np.int32(np.int32(colour >> 8 * index) & 255)


@kernel
def _describe(image: np.ndarray, y: int, elevation: float, row: Row, width: int) -> None:
    """Turn what was gathered into features."""
    features, dx, dy = row.features, row.dx, row.dy
    for k in range(CANDIDATES):
        for x in range(width):
            features[k, x] = fast_log(row.reference[x] / features[k, x])
    for x in range(width):
        features[DISTANCES + 0, x] = _squashed(dy[UP_LEFT, x] + dy[UP_RIGHT, x], 16)
        features[DISTANCES + 1, x] = _squashed(dy[DOWN_LEFT, x] + dy[DOWN_RIGHT, x], 16)
        features[DISTANCES + 2, x] = _squashed(dx[UP_LEFT, x] + dx[DOWN_LEFT, x], 16)
        features[DISTANCES + 3, x] = _squashed(dx[UP_RIGHT, x] + dx[DOWN_RIGHT, x], 16)
        features[HIT, x] = F(dx[UP_LEFT, x] == 0) * F(dy[UP_LEFT, x] == 0)
        features[ELEVATION, x] = elevation
    for x in range(width):
        row.own_colour[x] = colour_at(image, x, y)
    for x in range(width):
        for index in range(3):
            features[RGB + index, x] = F(_channel(row.own_colour[x], index)) * F(2 / 255) - F(1)
    for k in range(len(row.colours)):
        for x in range(width):
            gap = F(0)
            for index in range(3):
                gap += abs(F(_channel(row.colours[k, x], index)) - F(_channel(row.own_colour[x], index)))
            features[COLOUR_GAPS + k, x] = _squashed(gap, 100)


@kernel
def _store(row: Row, y: int, unit: float, grid: Grid) -> None:
    reference, supported = grid.reference[y], grid.supported[y]
    for x in range(len(reference)):
        reference[x] = unit / row.reference[x]
    for x in range(len(reference)):
        grid.between[y, x] = row.between[x] != 0
    for x in range(len(supported)):
        reach = F(1.5) * row.spacing[x] + F(3) if row.between[x] else F(0.5) * row.spacing[x] + F(2)
        # A wider gap, as between a rosette's petals, is spanned where the image shows one surface across it.
        gaps = row.features[COLOUR_GAPS:]
        alike = max(max(gaps[0, x], gaps[1, x]), max(gaps[2, x], gaps[3, x])) < SAME_COLOUR
        lit = row.features[RGB, x] + row.features[RGB + 1, x] + row.features[RGB + 2, x] > DARKEST
        widest, across = WIDEST_GAP * grid.camera[0], F(0)
        for quadrant in range(4):
            across = max(across, abs(row.dx[quadrant, x]))
        reach = max(reach, widest) if alike & lit & (row.between[x] != 0) & (across <= widest) else reach
        supported[x] = F(np.int32(row.nearest[x] >> INDEX_BITS)) <= reach
    for k in range(len(grid.features)):
        plane = grid.features[k, y]
        for x in range(len(plane)):
            plane[x] = _as_bfloat16(row.features[k, x])


@inline
def _as_bfloat16(feature: float) -> float:
    """Training holds features in bfloat16, so a network meets the same numbers here."""
    return np.int32((F(feature).view(np.int32) + 0x8000) & -0x10000).view(F)


@kernel
def _encode(row: Row, coded: np.ndarray, width: int) -> None:
    for k in range(SINGLE):
        for x in range(width):
            coded[k, x] = np.int32(min(max(row.features[k, x] * F(1 / STEP) + F(ZERO + 0.5), F(0)), F(255)))


@kernel
def _to_blocks(halves: np.ndarray, words: np.ndarray, blocks: np.ndarray) -> None:
    """A feature's 2x2 cells make one word, which quarters the work of turning rows into channels-last."""
    for k in range(SINGLE):
        for x in range(len(blocks)):
            words[k, x] = halves[0, k, x] | halves[1, k, x] << 16
    planes, flat = words.reshape(-1), blocks.reshape(-1)
    for x in range(len(blocks)):
        for k in range(SINGLE):
            flat[np.uint64(SINGLE * x + k)] = planes[np.uint64(MOST_COLUMNS // 2 * k + x)]
