"""A barrier's arm or a rail can lie between two rings, so that every beam reports the wall behind it.

One frame cannot tell it from a stripe painted on that wall, so neither is trusted. Floors are exempt: there, such
stripes are shadows and road markings.
"""

import numpy as np

from dc_ros.completion.returns import colour_at
from dc_ros.kernels import F, inline, kernel

DOUBTED = F(0.05)  # a sigma beyond the default limit of trust
STRIDE, SHORTEST = 8, 6  # columns of cells between samples; and the samples in a row that make a bar
CONTRAST = 90  # summed over the square roots of red, green and blue, in 255ths
FLATTEST_WALL = F(0.7)  # change of log depth per radian of elevation; on a floor it is over 1


@inline
def _gap(a: int, b: int) -> int:
    return abs((a & 255) - (b & 255)) + abs((a >> 8 & 255) - (b >> 8 & 255)) + abs((a >> 16) - (b >> 16))


@kernel
def doubt_bars(
    sigma: np.ndarray, nearness: np.ndarray, image: np.ndarray, top: int, focal: float, spacing: int
) -> None:
    """Raises sigma on long, level stripes that are thinner than the rings' `spacing` and lie on an upright surface."""
    rows, columns = sigma.shape
    colours = np.empty((rows, columns // STRIDE), np.int32)
    for y in range(rows):
        for i in range(colours.shape[1]):
            colours[y, i] = colour_at(image, i * STRIDE + STRIDE // 2, top + y)
    striped = np.zeros(colours.shape[1] + 1, np.bool_)  # the last ends every run
    for y in range(spacing, rows - spacing):
        above, own, below = colours[y - spacing], colours[y], colours[y + spacing]
        for i in range(len(own)):
            striped[i] = min(_gap(own[i], above[i]), _gap(own[i], below[i])) > CONTRAST + _gap(above[i], below[i])
        run = 0
        for i in range(len(striped)):
            if striped[i] and _steepness(nearness, y, i * STRIDE + STRIDE // 2, spacing) * focal < FLATTEST_WALL:
                run += 1
                continue
            if run >= SHORTEST:
                for x in range(max((i - run) * STRIDE - STRIDE // 2, 0), min(i * STRIDE + STRIDE // 2, columns)):
                    sigma[y, x] = max(sigma[y, x], DOUBTED)
            run = 0


@inline
def _steepness(nearness: np.ndarray, y: int, x: int, spacing: int) -> float:
    """The relative change of depth per row, towards the ring above or that below."""
    own = nearness[y, x]
    return max(abs(nearness[y - spacing, x] - own), abs(nearness[y + spacing, x] - own)) / (own * F(spacing))
