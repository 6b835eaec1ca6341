"""The pre-fill of a frame that has a history: returns of past sweeps, and the previous image.

Past returns that the newest sweep allows are filled in with it, as if the LiDAR had more lines. Further features tell
the network what the newest sweep alone would say, so that it can fall back on that where something has moved.
"""

from collections.abc import Callable

import numpy as np

from dc_ros.completion import parallax
from dc_ros.completion.features import AGE, COSTS, FEATURES, LEEWAY, NEWEST, QUADRANTS, SINGLE
from dc_ros.completion.frame import Past, Previous
from dc_ros.completion.prefill import Grid
from dc_ros.geometry.projection import pixels_with_depth
from dc_ros.kernels import F, U, fast_exp, fast_log, inline, kernel

TOLERANCE = F(0.02)  # in log depth: noise, and the error of a pose
WARY_SPAN = F(0.25)  # of the present returns around, in log depth
LEAST_FLOW = 1.0  # cells by which the camera's shift could move a point at the usual depth
LEAST_GAIN = 0.25  # of the present returns: fewer past ones, as beside dense rings, are not worth a second pre-fill
MARGIN = 2  # cells around the map of taken places

# `prefill` with all its arguments but the sparse depth, which has no hidden returns.
Fill = Callable[[np.ndarray], Grid]


def _youngest_first(past: Past) -> Past:
    if (np.diff(past.age_s) >= 0).all():
        return past
    order = np.argsort(past.age_s, kind="stable")
    return Past(*(column[order] for column in past))


def with_past(newest: Grid, sparse: np.ndarray, past: Past, fill: Fill, wary: bool) -> Grid | None:
    """The grid with the past returns that are admitted. None if too few are.

    `newest` is the pre-fill of `sparse`. With `wary`, no past return is admitted near an edge in depth, and the
    features of a history stay 0.
    """
    past, merged = _youngest_first(past), np.zeros_like(sparse)
    merged.flat[newest.where] = sparse.take(newest.where)
    admitted = _admit(newest, pixels_with_depth(sparse), past, WARY_SPAN if wary else F(np.inf), merged)
    ages = past.pixels[admitted], past.age_s[admitted]
    if len(admitted) <= LEAST_GAIN * len(newest.where):
        return None
    grid = fill(merged)._replace(where=newest.where)
    # Beside a dense past, a mover's present returns would look too few to support it.
    first, last = max(grid.top, newest.top), min(each.top + len(each.supported) for each in (grid, newest))
    grid.supported[first - grid.top : last - grid.top] |= newest.supported[first - newest.top : last - newest.top]
    if wary:
        return grid
    grid = grid._replace(history=blank(grid))
    _describe(grid, newest)
    _mark_ages(grid, *ages, sparse.shape[1])
    return grid


def with_previous(grid: Grid, sparse: np.ndarray, K: np.ndarray, previous: Previous, threads: int) -> Grid:
    # A standing camera's images match at any depth, which the network would take for support.
    flow = np.linalg.norm(previous.previous_from_camera[:3, 3]) * grid.camera[0] / np.median(grid.reference[::8, ::8])
    if flow < LEAST_FLOW:
        return grid
    grid = grid if grid.history.size else grid._replace(history=blank(grid))
    pair = parallax.Pair.of(grid.image, previous, K, sparse, grid.where, grid.cell, threads)
    parallax.compare(pair, grid, grid.history[COSTS - SINGLE :], threads)
    return grid


def blank(grid: Grid) -> np.ndarray:
    return np.zeros((FEATURES - SINGLE, *grid.reference.shape), F)


@inline
def cell_of(pixel: int, width: int, cell: int) -> tuple[int, int]:
    v = int((pixel + 0.5) * (1 / width))
    return int((v + 0.5) * (1 / cell)), int((pixel - v * width + 0.5) * (1 / cell))


@inline
def _span(features: np.ndarray, y: int, x: int) -> tuple[float, float]:
    """The nearest and the farthest of the returns around a cell."""
    a, b = features[QUADRANTS, y, x], features[QUADRANTS + 1, y, x]
    c, d = features[QUADRANTS + 2, y, x], features[QUADRANTS + 3, y, x]
    return min(min(a, b), min(c, d)), max(max(a, b), max(c, d))


@kernel
def _admit(newest: Grid, present: np.ndarray, past: Past, widest: float, merged: np.ndarray) -> np.ndarray:
    """Writes the admitted past returns to `merged`, and gives their indices. `present` has the hidden pixels too.

    A return must lie between the present ones around it, unless they are too far off to tell. It is not needed right
    above or below a younger one, so the work is bounded, and a LiDAR that stands and repeats itself has no past.
    """
    (height, width), (rows, columns), cell = merged.shape, newest.reference.shape, newest.cell
    taken = np.zeros((height // cell + 2 * MARGIN, columns + 2 * MARGIN), np.bool_)
    flat = merged.reshape(-1)
    for pixel in present:
        y, x = cell_of(pixel, width, cell)
        for down in range(MARGIN - 1, MARGIN + 2):
            for across in range(MARGIN - 1, MARGIN + 2):
                taken[U(y + down), U(x + across)] = True
    admitted, count = np.empty_like(past.pixels), 0
    for i in range(len(past.pixels)):
        y, x = cell_of(past.pixels[i], width, cell)
        if taken[U(y + MARGIN), U(x + MARGIN)] or not F(1e-12) < past.depth[i] < F(1e12):
            continue
        row = y - newest.top
        if 0 <= row < rows and newest.supported[U(row), U(x)]:
            near, far = _span(newest.features, U(row), U(x))
            if (
                far - near > widest
                or not near - TOLERANCE < fast_log(past.depth[i] / newest.reference[U(row), U(x)]) < far + TOLERANCE
            ):
                continue
        for down in range(MARGIN - 1, MARGIN + 2):
            taken[U(y + down), U(x + MARGIN)] = True
        flat[past.pixels[i]], admitted[count] = past.depth[i], i
        count += 1
    return admitted[:count]


@kernel
def _describe(grid: Grid, newest: Grid) -> None:
    """NEWEST and LEEWAY."""
    for y in range(len(grid.reference)):
        row = y + grid.top - newest.top
        inside, row = 0 <= row < len(newest.reference), min(max(row, 0), len(newest.reference) - 1)
        own, alone, reached = grid.reference[y], newest.reference[row], newest.supported[row]
        candidate, leeway = grid.history[NEWEST - SINGLE, y], grid.history[LEEWAY - SINGLE, y]
        for x in range(len(own)):
            candidate[x] = fast_log(alone[x] / own[x])
        for x in range(len(own)):
            near, far = _span(newest.features, row, x)
            leeway[x] = F(0.25) + F(1.25) * (F(1) - fast_exp(F(4) * (near - far))) if inside & reached[x] else F(1.9)


@kernel
def _mark_ages(grid: Grid, pixels: np.ndarray, age_s: np.ndarray, width: int) -> None:
    for i in range(len(pixels)):
        y, x = cell_of(pixels[i], width, grid.cell)
        grid.history[AGE - SINGLE, y - grid.top, x] = F(0.5) + min(max(age_s[i], F(0)), F(1.5))
