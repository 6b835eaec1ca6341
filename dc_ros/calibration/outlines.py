"""What one image and one sweep show: a mounting that is plainly mistaken, since another fits the outlines of things.

Each outline is ranked against the other places in the image where a turn of the LiDAR about its axis would put it.
Windows and stripes then count for little, as they match in many places.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from dc_ros.calibration.mountings import RIGHT_ANGLES
from dc_ros.geometry.rigid import from_euler, invert, rotation_vector
from dc_ros.kernels import kernel

YAWS = 1800  # in a whole turn
JUMP, SOLID = 1.25, 0.03  # the ratio of ranges that makes an outline, and the most that the near side may vary
BESIDE, LEVEL, OUTLINE = np.radians(0.7), np.radians(0.15), np.radians(1.5)  # neighbours, and one outline's width
FOCAL = 400
# Minus log10 of the odds of a chance fit: for a usual mistake, for any other turn, and for the given mounting's excuse.
USUAL, UNUSUAL, EXCUSED = 5.0, 9.0, 2.5
LEAST_TURN = np.radians(3)


def plainly_better(
    grey: np.ndarray,
    K: np.ndarray,
    points: np.ndarray,
    camera_from_lidar: np.ndarray,
    others: Sequence[np.ndarray] = (),
) -> np.ndarray | None:
    """A mounting far from the given one that fits beyond chance, where that does not. `points` are the LiDAR's."""
    edges = _depth_edges(points)
    if not len(edges):
        return None
    outlines = np.unique(np.arctan2(edges[:, 1], edges[:, 0]) // OUTLINE, return_inverse=True)[1]
    slopes = _image_slopes(grey, K)
    surprises = _surprises(edges, outlines, slopes, K, camera_from_lidar)
    if np.roll(surprises, 5)[:11].max() > EXCUSED:
        return None
    upright = {tuple(turn[:3, 2]): camera_from_lidar @ turn for turn in reversed(RIGHT_ANGLES)}  # one for each axis
    off_square = np.abs((np.arange(YAWS) + YAWS / 8) % (YAWS / 4) - YAWS / 8)
    best, most = None, 0.0
    for pose in (*others, invert(camera_from_lidar), *upright.values()):
        margins = _surprises(edges, outlines, slopes, K, pose) - np.where(off_square <= 1, USUAL, UNUSUAL)
        turned = pose @ from_euler((0, 0, 0), yaw=2 * np.pi * margins.argmax() / YAWS)
        if margins.max() > most:
            best, most = turned, margins.max() + 0.5  # the earlier of two that are alike is the likelier
    far = best is not None and np.linalg.norm(rotation_vector(best @ invert(camera_from_lidar))) > LEAST_TURN
    return best if far else None


def _image_slopes(grey: np.ndarray, K: np.ndarray) -> np.ndarray:
    """[2, rows, columns]: across and down."""
    blur = max(K[0, 0] / FOCAL, 0.5)
    smooth = cv2.GaussianBlur(np.sqrt(grey.astype(np.float32)), (0, 0), blur)
    return np.abs([cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)])


def _depth_edges(points: np.ndarray) -> np.ndarray:
    """Points on the sides of solid things, halfway between the last beam that hits one and the first that passes it."""
    azimuth = np.arctan2(points[:, 1], points[:, 0])
    points, azimuth = points[np.argsort(azimuth)].astype(np.float64), np.sort(azimuth).astype(np.float64)
    ranges = np.linalg.norm(points, axis=1)
    rays, found = points / ranges[:, None], []
    sides = _neighbours(azimuth, np.arcsin(rays[:, 2].clip(-1, 1)))
    for beyond, behind in (sides, sides[::-1]):
        edge = (beyond >= 0) & (behind >= 0) & (ranges[beyond] > JUMP * ranges)
        edge &= np.abs(ranges[behind] / ranges - 1) < SOLID
        found.append((rays + rays[beyond])[edge] / 2 * ranges[edge, None])
    edges = np.vstack(found)
    return edges[:: len(edges) // 1500 + 1]


@kernel
def _neighbours(azimuth: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    """[2, n]: the next return at the same height on either side, or -1. `azimuth` rises."""
    found = np.full((2, len(azimuth)), -1)
    for i in range(len(azimuth)):
        for j in range(i + 1, len(azimuth)):
            if azimuth[j] - azimuth[i] > BESIDE:
                break
            if abs(elevation[j] - elevation[i]) < LEVEL and azimuth[j] - azimuth[i] > 1e-4:
                found[0, i], found[1, j] = j, i
                break
    return found


def _surprises(
    edges: np.ndarray, outlines: np.ndarray, slopes: np.ndarray, K: np.ndarray, pose: np.ndarray
) -> np.ndarray:
    """For each yaw of the LiDAR, minus log10 of the odds that its outlines fit so well by chance (Fisher's method)."""
    upright = abs(pose[1, 2]) > abs(pose[0, 2])
    strengths = _strengths(edges, outlines, slopes[0 if upright else 1], K, np.ascontiguousarray(pose))
    total, count = np.zeros(YAWS), np.zeros(YAWS, int)
    for strength in strengths:
        seen = strength >= 0
        weaker = np.searchsorted(np.sort(strength[seen]), strength[seen])
        total[seen] -= np.log(1 - weaker / max(seen.sum(), 1))
        count += seen
    orders = np.arange(max(count.max(), 1))
    terms = orders * np.log(total + 1e-9)[:, None] - np.log(np.maximum(orders, 1)).cumsum()
    tails = np.logaddexp.accumulate(terms, axis=1)[np.arange(YAWS), np.maximum(count - 1, 0)]
    return (total - tails) / np.log(10)


@kernel
def _strengths(
    edges: np.ndarray, outlines: np.ndarray, slopes: np.ndarray, K: np.ndarray, pose: np.ndarray
) -> np.ndarray:
    """[outlines, YAWS]: the image's mean slope under each, or -1 where it is out of view."""
    sums, counts = np.zeros((outlines.max() + 1, YAWS)), np.zeros((outlines.max() + 1, YAWS))
    for yaw in range(YAWS):
        cosine, sine = np.cos(2 * np.pi * yaw / YAWS), np.sin(2 * np.pi * yaw / YAWS)
        for i in range(len(edges)):
            x, y, z = cosine * edges[i, 0] - sine * edges[i, 1], sine * edges[i, 0] + cosine * edges[i, 1], edges[i, 2]
            depth = pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3]
            u = K[0, 0] * (pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3]) / depth + K[0, 2] + 0.5
            v = K[1, 1] * (pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3]) / depth + K[1, 2] + 0.5
            if depth > 0.1 and 0 <= u < slopes.shape[1] and 0 <= v < slopes.shape[0]:
                sums[outlines[i], yaw] += np.sqrt(slopes[int(v), int(u)])
                counts[outlines[i], yaw] += 1
    return np.where(counts > 0, sums / np.maximum(counts, 1), -1.0)
