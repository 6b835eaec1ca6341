"""What the depth around a cell, and the image, add to the network's sigma or take from it."""

import cv2
import numpy as np

from dc_ros.completion.features import NEWEST, SINGLE
from dc_ros.completion.inputs import Prepared
from dc_ros.completion.returns import colour_at, colour_gap
from dc_ros.kernels import F, fast_exp, inline, kernel

DOUBTED = F(0.05)  # a sigma beyond the default limit of trust
CONFIRMED = F(0.7)  # a factor on sigma
AGREEMENT = F(0.06)  # in log depth, between the ground with its past and without
# What lies this much behind a cell so close to it may as well be a part of that nearer thing.
STEP, BESIDE = F(1.2), np.ones((5, 5), np.uint8)
RIM = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
STRIDE, SHORTEST = 8, 6  # columns of cells between samples; and the samples in a row that make a bar
CONTRAST = 90  # summed over the square roots of red, green and blue, in 255ths
FLATTEST_WALL, STEEPEST_GROUND = F(0.7), F(1.5)  # as changes of log depth per radian of elevation


def weigh_doubts(log_ratio: np.ndarray, sigma: np.ndarray, prepared: Prepared) -> None:
    grid, newest, has_past = prepared
    nearness, focal = _nearness(log_ratio, grid.reference), grid.camera[0]
    if has_past:
        _confirm_ground(log_ratio, sigma, nearness, grid.history[NEWEST - SINGLE], focal)
    inner = cv2.erode(nearness, RIM)
    _doubt_edges(sigma, nearness, cv2.dilate(nearness, BESIDE), inner, cv2.dilate(inner, RIM))
    _doubt_bars(sigma, nearness, grid.image, grid.top, focal, round(newest.spacing))


@kernel
def _nearness(log_ratio: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Inverse depth."""
    nearness = np.empty_like(reference)
    for y in range(reference.shape[0]):
        for x in range(reference.shape[1]):
            nearness[y, x] = fast_exp(min(-log_ratio[y, x], F(5))) / reference[y, x]
    return nearness


@kernel
def _confirm_ground(
    log_ratio: np.ndarray, sigma: np.ndarray, nearness: np.ndarray, newest: np.ndarray, focal: float
) -> None:
    """Where the past leaves the ground or a ceiling as the newest sweep alone has it, two measurements agree."""
    least_rise = F(1) + F(6) * STEEPEST_GROUND / focal
    for y in range(3, sigma.shape[0] - 3):
        for x in range(sigma.shape[1]):
            below, above = nearness[y + 3, x], nearness[y - 3, x]
            level = max(below, above) > least_rise * min(below, above)
            agrees = (abs(log_ratio[y, x] - newest[y, x]) < AGREEMENT) & (sigma[y, x] != DOUBTED)
            sigma[y, x] *= CONFIRMED if level & agrees else F(1)


@kernel
def _doubt_edges(
    sigma: np.ndarray, nearness: np.ndarray, nearest_around: np.ndarray, inner: np.ndarray, solid: np.ndarray
) -> None:
    """An edge's place is known only to a cell or two. On its near side, a thing that is all rim stays."""
    for y in range(sigma.shape[0]):
        for x in range(sigma.shape[1]):
            own = nearness[y, x]
            rim = (STEP * inner[y, x] < own) & (STEP * solid[y, x] > own)
            sigma[y, x] = max(sigma[y, x], DOUBTED * F(rim | (nearest_around[y, x] > STEP * own)))


@kernel
def _doubt_bars(
    sigma: np.ndarray, nearness: np.ndarray, image: np.ndarray, top: int, focal: float, spacing: int
) -> None:
    """Raises sigma on long, level stripes that are thinner than the rings' `spacing` and lie on an upright surface.

    A barrier's arm can lie between two rings, so that every beam reports the wall behind it. One frame cannot tell it
    from a stripe painted on that wall. On floors, such stripes are shadows and road markings.
    """
    rows, columns = sigma.shape
    colours = np.empty((rows, columns // STRIDE), np.int32)
    for y in range(rows):
        for i in range(colours.shape[1]):
            colours[y, i] = colour_at(image, i * STRIDE + STRIDE // 2, top + y)
    striped = np.zeros(colours.shape[1] + 1, np.bool_)  # the last ends every run
    for y in range(spacing, rows - spacing):
        above, own, below = colours[y - spacing], colours[y], colours[y + spacing]
        for i in range(len(own)):
            contrast = min(colour_gap(own[i], above[i]), colour_gap(own[i], below[i]))
            striped[i] = contrast > CONTRAST + colour_gap(above[i], below[i])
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
