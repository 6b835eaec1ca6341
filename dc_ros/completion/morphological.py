"""A classical fill with no image and no weights, after the idea of IP-Basic (Ku et al., 2018), on the grid of cells."""

import cv2
import numpy as np

from dc_ros.completion.features import HIT, QUADRANTS
from dc_ros.completion.network import Estimate, Network
from dc_ros.completion.prefill import Grid


class Morphological(Network):
    cells_per_radian = 260

    def __call__(self, grid: Grid) -> Estimate:
        """Dilating inverse depth lets near surfaces win. Holes close from small to large."""
        inverse = grid.features[HIT] * np.exp(-grid.features[QUADRANTS]) / grid.reference
        inverse = cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        return Estimate(-np.log(grid.reference * cv2.medianBlur(_grow(inverse), 3)))


def _grow(inverse: np.ndarray) -> np.ndarray:
    if not inverse.all():
        inverse = np.where(inverse > 0, inverse, cv2.dilate(inverse, np.ones((3, 3), np.uint8)))
    if inverse.all() or inverse.size == 1:
        return inverse
    coarse = _grow(np.ascontiguousarray(cv2.dilate(inverse, np.ones((3, 3), np.uint8))[::2, ::2]))
    return np.where(inverse > 0, inverse, cv2.resize(coarse, inverse.shape[::-1], interpolation=cv2.INTER_NEAREST))
