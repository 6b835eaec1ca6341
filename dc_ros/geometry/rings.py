"""Which ring each return is on, so that whole rings can be held out."""

import cv2
import numpy as np

BIN_DEG = 0.04


def find_rings(points: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray | None:
    """Rings numbered from the top, or None for a pattern without any.

    `points` are valid returns in the LiDAR's frame and order; `labels` is the driver's ring field.
    """
    elevation = np.degrees(np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1])))
    if labels is None:
        labels = _by_order(points)
    if labels is None:
        labels = _by_elevation(elevation, np.linalg.norm(points, axis=1))
    if labels is None:
        return None
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.bincount(labels, elevation) / counts
    if len(means) < 2 or np.median(np.abs(elevation - means[labels])) > 0.25 * np.ptp(means):
        return None
    return np.argsort(np.argsort(-means))[labels]


def _by_order(points: np.ndarray) -> np.ndarray | None:
    """KITTI stores ring after ring, each anticlockwise from straight ahead. Its elevations overlap."""
    azimuth = np.arctan2(points[:, 1], points[:, 0])
    starts = np.flatnonzero((azimuth[:-1] < 0) & (azimuth[1:] >= 0) & (np.diff(azimuth) < np.pi)) + 1
    starts = starts[np.diff(starts, prepend=0) > 20]
    if not 40 <= len(starts) <= 66 or np.mean(np.diff(azimuth) > 0) < 0.97:
        return None
    return np.searchsorted(starts, np.arange(len(points)), "right")


def _by_elevation(elevation: np.ndarray, distance: np.ndarray) -> np.ndarray | None:
    far = distance >= min(np.median(distance), 3)  # near returns are smeared by the lasers' offsets
    counts = np.histogram(elevation[far], round(180 / BIN_DEG), (-90, 90))[0].astype(np.float32)[:, None]
    best, least_misfit = None, 0.36
    for blur in (1, 2, 4, 6):
        smooth = cv2.GaussianBlur(counts, (1, 0), 0, sigmaY=blur)
        window = np.ones((6 * blur + 1, 1), np.uint8)
        clear = (smooth == cv2.dilate(smooth, window)) & (smooth > 1.6 * cv2.erode(smooth, window))
        peaks = np.flatnonzero(clear & (smooth > 0.03 * smooth.max()))
        peaks = peaks[np.diff(peaks, prepend=-9) > 1]
        centres = (peaks + 0.5) * BIN_DEG - 90
        if len(centres) >= 2:
            labels = np.searchsorted((centres[1:] + centres[:-1]) / 2, elevation)
            misfit = np.percentile(np.abs(elevation - centres[labels])[far], 90) / np.median(np.diff(centres))
            if misfit < least_misfit:
                best, least_misfit = labels, misfit
    return best
