"""A classical fill with no image and no weights, after the idea of IP-Basic (Ku et al., 2018)."""

import cv2
import numpy as np


def fill(sparse: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Inverse depth everywhere. Dilating it lets near surfaces win; holes close from small to large."""
    inverse = np.zeros_like(sparse)
    inverse.flat[where] = 1 / sparse.flat[where]
    inverse = cv2.dilate(inverse, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    inverse = cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    return cv2.GaussianBlur(cv2.medianBlur(_grow(inverse), 5), (5, 5), 0)


def _grow(inverse: np.ndarray) -> np.ndarray:
    if not inverse.all():
        inverse = np.where(inverse > 0, inverse, cv2.dilate(inverse, np.ones((5, 5), np.uint8)))
    if inverse.all():
        return inverse
    coarse = _grow(np.ascontiguousarray(cv2.dilate(inverse, np.ones((3, 3), np.uint8))[::2, ::2]))
    return np.where(inverse > 0, inverse, cv2.resize(coarse, inverse.shape[::-1], interpolation=cv2.INTER_NEAREST))
