"""A classical fill with no image and no weights, after the idea of IP-Basic (Ku et al., 2018), on the grid of cells."""

import cv2
import numpy as np

from dc_ros.completion.features import HIT, QUADRANTS
from dc_ros.completion.inputs import Reader
from dc_ros.completion.network import Estimate, Network
from dc_ros.completion.prefill import Grid

ONES, SQUARE = np.ones(3, np.float32), np.ones((3, 3), np.uint8)


class Morphological(Network):
    reader = Reader(cells_per_radian=260)

    def __call__(self, grid: Grid) -> Estimate:
        """The smallest holes take the mean around them. Larger ones close by dilation, so near surfaces win."""
        hit = grid.features[HIT]
        inverse = hit * np.exp(-grid.features[QUADRANTS]) / grid.reference
        around = cv2.sepFilter2D(inverse, -1, ONES, ONES) / np.maximum(cv2.sepFilter2D(hit, -1, ONES, ONES), 1)
        filled = _grown(_dilated_into_holes(_or_else(inverse, around)))
        return Estimate(-np.log(grid.reference * cv2.GaussianBlur(filled, (3, 3), 0)))


def _or_else(inverse: np.ndarray, other: np.ndarray) -> np.ndarray:
    """With no branch, which is several times as fast as np.where among scattered holes."""
    return inverse + (inverse == 0) * other


def _dilated_into_holes(inverse: np.ndarray) -> np.ndarray:
    return _or_else(inverse, cv2.dilate(inverse, SQUARE))


def _grown(inverse: np.ndarray) -> np.ndarray:
    """What a dilation leaves open is filled at half the size."""
    inverse = _dilated_into_holes(inverse)
    if inverse.all() or inverse.size == 1:
        return inverse
    coarse = _grown(np.ascontiguousarray(cv2.dilate(inverse, SQUARE)[::2, ::2]))
    return _or_else(inverse, cv2.resize(coarse, inverse.shape[::-1], interpolation=cv2.INTER_NEAREST))
