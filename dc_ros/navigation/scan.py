"""Marks and free space as 2D scans from the camera."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.points import sector_of, transformed
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, kernel
from dc_ros.navigation.marks import Marks
from dc_ros.world.beams import COLUMNS
from dc_ros.world.placed import Placed
from dc_ros.world.terrain import free_reach

STEP_RAD = math.radians(0.5)
SHORT_OF_M = F(0.1)  # the free way ends so far before a mark, so that clearing spares its cell
NEAR_M, PAST_FREE_M = F(4), F(1)  # a mark beyond both is left out of the scan: its range would call the way free
TOLD_M = F(3)  # farther off, a camera cannot tell a low thing from the floor
SAMPLES_M = np.geomspace(1, 201, 256, dtype=F) - F(1)  # along a ray, from 2 cm apart


class Free(NamedTuple):
    """Where one sweep has shown the way to be free."""

    reach: np.ndarray  # [column, 2]: from where its lowest beam is low, and until where it is free
    own_from_level: np.ndarray  # its level frame, from the lead's

    @staticmethod
    def of(placed: Placed, lead: Placed) -> "Free":
        assert placed.survey
        reach = free_reach(placed.survey.beams, placed.survey.ground)
        # A column alone may lack a beam by chance, or slip through a gap.
        reach = np.column_stack([cv2.medianBlur(np.pad(part, 2, "wrap")[:, None], 5)[2:-2, 0] for part in reach.T])
        return Free(reach, invert(placed.world_from_level) @ lead.world_from_level)


class Scan(NamedTuple):
    first_rad: float
    step_rad: float
    ranges: np.ndarray  # to the nearest mark; +inf where the way is free for `obstacles.range`, and else NaN
    clear: np.ndarray  # how far the way is known to be free; NaN for not at all


def scan_of(
    marks: Marks,
    frees: Sequence[Free],
    floor_reach: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None,
    scan_from_level: np.ndarray,
    corners: np.ndarray,
    far_m: float,
) -> Scan:
    """`corners` are the directions of the image's, in the scan's frame.

    `floor_reach` gives how far the camera sees floor at each angle, and how far it sees no thing, if it looks.
    """
    bearings = np.clip(np.arctan2(corners[:, 1], corners[:, 0]), -np.pi / 2, np.pi / 2) / STEP_RAD
    first, last = math.floor(bearings.min()), math.ceil(bearings.max())
    angles, level_from_scan = STEP_RAD * np.arange(first, last + 1), invert(scan_from_level)
    nearest = _nearest(transformed(scan_from_level, marks.points), marks.spacing_m, first, len(angles))
    free, open_m = floor_reach(angles) if floor_reach else (np.zeros(len(angles), F), np.inf)
    for each in frees:
        blind, reached = _free_m(each.reach, (each.own_from_level @ level_from_scan).astype(F), angles)
        # Beams pass over what is in the blind zone, so the camera must have seen nothing there.
        free = np.maximum(free, reached * (open_m >= np.minimum(blind, TOLD_M)))
    ranges = np.where(
        nearest <= np.maximum(free + PAST_FREE_M, NEAR_M), nearest, np.where(free >= far_m, np.inf, np.nan)
    )
    clear = np.minimum(free, nearest - SHORT_OF_M)
    return Scan(first * STEP_RAD, STEP_RAD, ranges.astype(F), np.where(clear > 0, clear, F(np.nan)))


@kernel
def _nearest(points: np.ndarray, spacing_m: np.ndarray, first: int, count: int) -> np.ndarray:
    ranges = np.full(count, np.inf, F)
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        if x > 0:
            distance, step = np.sqrt(x * x + y * y), math.atan(y / x) / STEP_RAD - first
            half = spacing_m[i] / 2 / max(distance, spacing_m[i]) / STEP_RAD
            for k in range(max(round(step - half), 0), min(round(step + half) + 1, count)):
                ranges[k] = min(ranges[k], distance)
    return ranges


@kernel
def _free_m(reach: np.ndarray, own_from_scan: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each ray passes under the lowest beam, and stays within the sweep's free space.

    Beside the LiDAR, it may be outside the field.
    """
    blind = np.zeros(len(angles), F)
    free, (start_x, start_y) = np.zeros(len(angles), F), own_from_scan[:2, 3]
    beside_m = np.hypot(start_x, start_y) + F(0.1)
    for k in range(len(angles)):
        cosine, sine = F(np.cos(angles[k])), F(np.sin(angles[k]))
        way_x = own_from_scan[0, 0] * cosine + own_from_scan[0, 1] * sine
        way_y = own_from_scan[1, 0] * cosine + own_from_scan[1, 1] * sine
        for distance in SAMPLES_M:
            x, y = start_x + distance * way_x, start_y + distance * way_y
            low_m, free_m = reach[sector_of(x, y, COLUMNS)]
            if x * x + y * y <= free_m**2:
                blind[k], free[k] = distance if x * x + y * y < low_m**2 else blind[k], distance
            elif x * x + y * y > beside_m**2:
                break
    return blind, free
