"""Daytime sky: bright, smooth, white or blue, open to the top of the image, and no part of a measured surface."""

import cv2
import numpy as np

OUTDOORS_M = 15.0  # where nothing measured is as far as this, white overhead is a ceiling
ROUGHEST = 22  # grey levels between neighbours
WALL_GROWTH = 2  # a bright wall goes on for so many times its measured height
LEAST_SKY = 0.005  # of the image; less is a lamp
LIKE_SKY = 30  # summed over red, green and blue


def find_sky(colours: np.ndarray, depth: np.ndarray, known: np.ndarray) -> np.ndarray:
    red, green, blue = (plane.astype(np.int16) for plane in cv2.split(colours))
    azure = (blue > red + 25) & (blue > green)
    white = (blue > red - 8) & (blue > green - 8) & (np.percentile(depth[known], 98) > OUTDOORS_M)
    bright = (azure | white) & (blue > max(0.6 * np.percentile(blue[::2, ::2], 99), 70))
    steps = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    smooth = bright & (np.maximum.reduce(cv2.split(steps)) < ROUGHEST)

    count, regions = cv2.connectedComponents(smooth.view(np.uint8), connectivity=4)
    sizes, measured = (np.bincount(each, minlength=count) for each in (regions.ravel(), regions[known]))
    is_open = (
        (np.bincount(regions[:2].ravel(), minlength=count) > 0)
        & (measured < 0.1 * sizes)
        & (sizes > LEAST_SKY * regions.size)
    )
    is_open[0] = False
    wall = _over(known & smooth, smooth)
    sky = is_open[regions] & ~wall
    if not sky.any():
        return sky
    # Its rim is not smooth, and neither are the gaps in a tree. Both have the colour of the open sky near them.
    rim = _near_in_colour(colours, sky)
    return sky | (rim & bright & ~known & ~wall)


def _over(seeds: np.ndarray, within: np.ndarray) -> np.ndarray:
    """What a column reaches from its seeds, going up `within`. A tall wall reaches far, and a wire hardly at all."""
    reached, left = np.zeros_like(seeds), np.zeros(seeds.shape[1], np.int32)
    for y in range(len(seeds) - 1, -1, -1):
        left = (left + np.where(seeds[y], WALL_GROWTH, -1)).clip(min=0) * within[y]
        reached[y] = left > WALL_GROWTH
    return reached


def _near_in_colour(colours: np.ndarray, sky: np.ndarray, window: tuple[int, int] = (15, 15)) -> np.ndarray:
    share = cv2.blur(sky.astype(np.float32), window)
    around = cv2.blur(cv2.copyTo(colours, sky.view(np.uint8)).astype(np.float32), window) / (share[..., None] + 1e-6)
    gap = cv2.transform(np.abs(around - colours), np.ones((1, 3)))
    return ((share > 0.02) & (gap < LIKE_SKY)) | ((share > 0.3) & (gap < 4 * LIKE_SKY))  # the latter for clouds
