"""What the head is told beside the image: the floor's plane, the returns and the tracked points.

It works on nodes, of which a patch of the encoder has 8 by 8.
"""

import math

import cv2
import numpy as np

from dc_ros.completion.upright import complete_upright
from dc_ros.geometry.projection import project
from dc_ros.kernels import F
from dc_ros.world.floor import Plane

PATCHES, NODES = 240, 8  # of an image, and along a patch
FARTHEST_M = 100.0
# The planes of the cues. Each kind of point has the log depth of the nearest one, two measures of how near that is,
# and how far it is off the floor. The last is the log depth of the nearest low obstacles, drawn upward as walls.
PLANE, RETURNS, TRACKS, UPRIGHT, CUES = 0, 4, 8, 12, 13
LOW_M = (0.07, 1.0)


def patches_of(height: int, width: int) -> tuple[int, int]:
    """Rows and columns."""
    rows = min(max(round(math.sqrt(PATCHES * height / width)), 4), PATCHES // 4)
    return rows, round(PATCHES / rows)


def sinking(up: np.ndarray, K: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How far each pixel's ray goes down in a metre of depth."""
    per_u, per_v, constant = (-up @ np.linalg.inv(K)).astype(F)
    return per_u * np.arange(shape[1], dtype=F) + (per_v * np.arange(shape[0], dtype=F) + constant)[:, None]


def cues_of(K: np.ndarray, shape: tuple[int, int], floor: Plane, returns: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Float32 [CUES, rows, columns]. `K` is that of the nodes, and all else is in the camera's frame."""
    cues, down = np.zeros((CUES, *shape), F), sinking(floor.up, K, shape)
    if floor.height_m:
        cues[PLANE] = np.log(F(floor.height_m) / np.maximum(down, F(floor.height_m / FARTHEST_M)))
        cues[PLANE + 1], cues[PLANE + 2] = 2 * down, 1
        cues[PLANE + 3] = 2 * (np.arange(shape[1]) - K[0, 2]) / K[0, 0]
    for first, points in ((RETURNS, returns), (TRACKS, tracks)):
        sparse = project(points, K, shape)
        if (where := np.flatnonzero(sparse)).size:
            gap, labels = cv2.distanceTransformWithLabels(
                (sparse == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
            )
            depth = sparse.take(where).clip(0.05, FARTHEST_M)
            raised = np.tanh((floor.height_m - depth * down.take(where)) / 0.15) if floor.height_m else 0 * depth
            cues[first], cues[first + 3] = np.log(depth)[labels - 1], raised[labels - 1]
            cues[first + 1], cues[first + 2] = 2 / (1 + gap * gap), 2 / (1 + gap / 8)
    if floor.height_m:
        heights = returns @ floor.up.astype(F) + F(floor.height_m)
        returns = returns[(heights > LOW_M[0]) & (heights < LOW_M[1])]
    walls = complete_upright([returns], Plane(floor.up, None), K, shape).depth
    cues[UPRIGHT] = np.log(walls.clip(0.05, FARTHEST_M))
    return cues
