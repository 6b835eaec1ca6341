"""From a frame to what a model reads. Completing and training both go through here."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dc_ros.completion import history
from dc_ros.completion.features import FEATURES, SINGLE, STEP, ZERO
from dc_ros.completion.frame import Frame
from dc_ros.completion.prefill import CELLS_PER_RADIAN, MOST_COLUMNS, Grid, prefill
from dc_ros.kernels import F, inline, kernel, share_rows


class Reader(NamedTuple):
    """How a model wants its input."""

    cells_per_radian: float = CELLS_PER_RADIAN
    history: bool = False  # whether it was trained on past returns and previous images
    coded: bool = False  # whether it reads the features as bytes


class Prepared(NamedTuple):
    grid: Grid
    newest: Grid  # of the newest sweep alone
    has_past: bool


def prepare(frame: Frame, reader: Reader, least: Sequence[int] = (16, 16), threads: int = 1) -> Prepared:
    """A model that was not trained on histories gets only the past returns that can do it little harm."""
    density, coded = reader.cells_per_radian, reader.coded
    fill = partial(prefill, frame.rgb, K=frame.K, cells_per_radian=density, least=least, threads=threads, coded=coded)
    newest, with_past = fill(frame.sparse, lidar_origin=frame.lidar_origin), None
    if frame.past is not None:
        refill = partial(fill, image=newest.image)
        with_past = history.with_past(newest, frame.sparse, frame.past, refill, wary=not reader.history)
    grid = with_past or newest
    if frame.previous is not None and reader.history:
        grid = history.with_previous(grid, frame.sparse, frame.K, frame.previous, threads)
    return Prepared(grid, newest, with_past is not None)


def all_features(grid: Grid) -> np.ndarray:
    """[FEATURES, rows, columns], of a grid that is not coded."""
    return np.concatenate([grid.features, grid.history if grid.history.size else history.blank(grid)])


def all_codes(grid: Grid, threads: int) -> np.ndarray:
    """The codes of a grid with a history, with that history's after them."""
    blocks = np.empty((*grid.codes.shape[:2], FEATURES), np.int32)
    share_rows(_append, threads, len(blocks), grid.codes.view(np.int32), grid.history, blocks)
    return blocks.view(np.uint8)


@inline
def _byte(feature: float) -> np.int32:
    return np.int32(min(max(feature * F(1 / STEP) + F(ZERO + 0.5), F(0)), F(255)))


@kernel
def _append(first: int, last: int, single: np.ndarray, planes: np.ndarray, blocks: np.ndarray) -> None:
    """Rows `first` to `last` of blocks. A feature's 2x2 cells make one word."""
    count, words = blocks.shape[1], np.empty((FEATURES - SINGLE, MOST_COLUMNS // 2), np.int32)
    for y in range(first, last):
        for k in range(FEATURES - SINGLE):
            upper, lower = planes[k, 2 * y], planes[k, 2 * y + 1]
            for x in range(count):
                left = _byte(upper[2 * x]) | _byte(lower[2 * x]) << 16
                words[k, x] = left | _byte(upper[2 * x + 1]) << 8 | _byte(lower[2 * x + 1]) << 24
        source, target = single[y].reshape(-1), blocks[y].reshape(-1)
        for x in range(count):
            for k in range(SINGLE):
                target[np.uint64(FEATURES * x + k)] = source[np.uint64(SINGLE * x + k)]
            for k in range(FEATURES - SINGLE):
                target[np.uint64(FEATURES * x + SINGLE + k)] = words[k, x]
