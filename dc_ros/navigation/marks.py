"""The obstacles around a camera: present returns, completed depth, the edges of drops, and what the world holds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.points import transformed
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, kernel
from dc_ros.world.cells import cell_of, empty_keys, key_of, slot_of
from dc_ros.world.ground import UNKNOWN
from dc_ros.world.placed import Placed
from dc_ros.world.retention import HELD_M
from dc_ros.world.surfaces import CERTAIN, is_held

DEPTH_ERROR, HEIGHT_ERROR_M = F(0.04), F(0.03)  # completed ground that is off by this much is still no mark
DROP_ABOVE_M = 0.2  # a drop's marks float this far above the least height, so that consumers' height limits pass them
HELD_CELL_M, CELLS = 0.05, 640
DENSE_WITHIN_M = 4.5  # of the LiDAR; nearer, a return lies beside all that is there
BESIDE_M = F(3)  # what the camera has faced stays marked this near, when it has left the view


class Marks(NamedTuple):
    points: np.ndarray  # float32 [n, 3], in the level frame of the leading sweep
    heights: np.ndarray  # above the ground
    spacing_m: np.ndarray  # how far each stands for its surface, across; 0 for a return

    @staticmethod
    def of(points: np.ndarray, heights: np.ndarray | float, spacing_m: float = 0.0) -> "Marks":
        return Marks(points, np.broadcast_to(F(heights), len(points)), np.full(len(points), spacing_m, F))

    @staticmethod
    def joined(parts: Sequence["Marks"]) -> "Marks":
        return Marks(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, chosen: np.ndarray) -> "Marks":
        indices = np.flatnonzero(chosen)
        return Marks(*(part.take(indices, axis=0) for part in self))


def measured_marks(present: Sequence[Placed], step_m: float) -> Marks:
    """Of the present sweeps, all around. The lead's comes first."""
    parts, level_from_world = [], invert(present[0].world_from_level)
    for placed in present:
        survey = placed.survey
        assert survey
        pose, drops = level_from_world @ placed.world_from_level, np.concatenate([survey.brinks, survey.edges])
        raised = np.flatnonzero(survey.heights)
        parts.append(Marks.of(transformed(pose, survey.returns.take(raised, axis=0)), survey.heights[raised]))
        parts.append(_floating(transformed(pose, drops), step_m))
    return Marks.joined(parts)


def held_marks(
    traits: np.ndarray, places: np.ndarray, lead: Placed, step_m: float, max_height_m: float
) -> tuple[Marks, np.ndarray]:
    """All around; and which of them a camera has faced, near the robot."""
    assert lead.survey
    indices = _held(traits, places, F(max_height_m))
    points, brink = places.take(indices, axis=0), traits["brink"][indices]
    # What seemed raised from afar may have turned out to be a ramp.
    heights, _, known = lead.survey.ground.heights(points)
    kept = brink | (known == UNKNOWN) | (heights >= 0.8 * step_m)
    unsure = traits["passed"][indices] & (traits["hits"][indices] < CERTAIN)
    kept &= ~unsure | (_company(points, points, 2) > 1)  # or it is a scrap of something that left
    faced = (traits["colour"][indices] > 0) & (np.hypot(points[:, 0], points[:, 1]) < BESIDE_M)
    things = Marks.of(points, traits["height"][indices], HELD_CELL_M).only(kept & ~brink)
    return Marks.joined([things, _floating(points[brink], step_m)]), np.r_[faced[kept & ~brink], faced[brink]]


def completed_marks(
    points: np.ndarray, trusted: np.ndarray, camera_z: float, spacing_m: float, lead: Placed, returns: np.ndarray
) -> Marks:
    """`points` are of the completed depth, and `returns` the measured marks. Depth alone may be a flying pixel."""
    assert lead.survey
    heights, least, _ = lead.survey.ground.heights(points)
    raised = heights >= least + HEIGHT_ERROR_M + DEPTH_ERROR * np.abs(points[:, 2] - F(camera_z))
    marks = Marks.of(points, heights, spacing_m).only(raised)
    far = np.hypot(marks.points[:, 0], marks.points[:, 1]) > DENSE_WITHIN_M
    return marks.only((trusted[raised] & far) | (_company(marks.points, returns, 1) > 0))


def _floating(drops: np.ndarray, step_m: float) -> Marks:
    return Marks.of(drops + np.array([0, 0, step_m + DROP_ABOVE_M], F), step_m + DROP_ABOVE_M, HELD_CELL_M)


@kernel
def _held(traits: np.ndarray, places: np.ndarray, max_height_m: float) -> np.ndarray:
    """The indices of the newest held obstacle in each cell, of which there are few in a column."""
    keys, chosen, count = empty_keys(min(len(traits), 100_000)), np.empty(min(len(traits), 100_000), np.int64), 0
    for i in range(len(traits)):
        own, x, y = traits[i], places[i, 0], places[i, 1]
        if (0 < own.height <= max_height_m or own.brink) and x * x + y * y < HELD_M**2 and is_held(traits, i):
            key = key_of(cell_of(x, y, own.height / F(8), HELD_CELL_M), int(own.brink))
            slot = slot_of(keys, key)
            if not keys[slot] and count < len(chosen):
                keys[slot], chosen[count] = key, i
                count += 1
    return chosen[:count]


@kernel
def _company(points: np.ndarray, others: np.ndarray, cells: int) -> np.ndarray:
    """How many of the others are beside each point, seen from above: within so many cells, and more far off."""
    counts, company = np.zeros((CELLS, CELLS), np.uint8), np.zeros(len(points), np.int32)
    for n in range(len(others)):
        i, j = int(others[n, 0] / HELD_CELL_M + CELLS / 2), int(others[n, 1] / HELD_CELL_M + CELLS / 2)
        if min(i, j) >= 0 and max(i, j) < CELLS:
            counts[i, j] = min(counts[i, j] + 1, 255)
    for n in range(len(points)):
        i, j = int(points[n, 0] / HELD_CELL_M + CELLS / 2), int(points[n, 1] / HELD_CELL_M + CELLS / 2)
        reach = cells if np.hypot(points[n, 0], points[n, 1]) < DENSE_WITHIN_M else 4
        for row in range(max(i - reach, 0), min(i + reach + 1, CELLS)):
            for column in range(max(j - reach, 0), min(j + reach + 1, CELLS)):
                company[n] += counts[row, column]
    return company
