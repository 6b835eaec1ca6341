"""The ground, followed outward from the robot in each direction.

Points are in a level frame at the LiDAR. A change of level is ground if a slope leads to it that the robot can take.
Any other rise is an obstacle, and any other fall is a drop.
"""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.points import heading_of, sector_of
from dc_ros.kernels import F, U, inline, kernel

SECTORS, BINS = 180, 256  # of about 2 degrees; and from 0.1 m deep at 1 m to 1 m deep at 120 m
BINS_PER_ROOT_M = F(22)
PATCH = (6, 8)  # the sectors and bins that share a roughness
BEND = 0.015  # how far ground may leave its course, for each metre unseen
FLAT = 0.05  # 3 degrees
WIDEST_DIP_M = 3.0
BASELINE_M = 0.5  # a slope over less than this is noise
COARSE_SHARE, COARSEST_M = F(0.01), F(0.2)  # of the distance: a cell's ground is no more even than this
UNKNOWN, BRIDGED, SEEN = range(3)  # a cell's ground. What is bridged lies between ground that was seen
REACH, Z, UPRIGHT = range(3)  # of a cell's lowest point


class Limits(NamedTuple):
    step_m: float  # the least height of an obstacle on a smooth floor
    slope: float  # the steepest ground's


class Ground(NamedTuple):
    level: np.ndarray  # [sector, bin]: its z in the middle of each cell
    known: np.ndarray  # [sector, bin]
    least: np.ndarray  # [patch of sectors, of bins]: the least height of an obstacle
    falls: np.ndarray  # [sector, 2]: the reach and z of the last ground before the first fall. The reach is -1 for none

    @staticmethod
    def flat(z: float, least: np.ndarray) -> "Ground":
        shape = SECTORS, BINS
        return Ground(np.full(shape, z, F), np.zeros(shape, np.uint8), least, np.full((SECTORS, 2), -1, F))

    def heights(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each point: its height, the least that would make it an obstacle, and how well its ground is known."""
        return _heights(points, self)

    def raised(self, points: np.ndarray) -> np.ndarray:
        """Each point's height if it is an obstacle, and else 0."""
        heights, least, _ = self.heights(points)
        return np.where(heights >= least, heights, F(0))


@inline
def polar_cell(x: float, y: float) -> tuple[int, int, float]:
    """Sector, bin and reach."""
    reach = np.sqrt(x * x + y * y)
    return sector_of(x, y, SECTORS), max(int(np.int32(min(np.sqrt(reach) * BINS_PER_ROOT_M, F(BINS - 1)))), 0), reach


@kernel
def polar_cells(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """It is a loop of its own so that it vectorises."""
    count, flat = len(points), points.reshape(-1)
    sectors, bins, reaches = np.empty(count, U), np.empty(count, U), np.empty(count, F)
    for i in range(count):
        sectors[i], bins[i], reaches[i] = polar_cell(flat[3 * i], flat[3 * i + 1])
    return sectors, bins, reaches


@inline
def middle_m(index: int) -> float:
    return ((F(index) + F(0.5)) / BINS_PER_ROOT_M) ** 2


@inline
def ground_at(level: np.ndarray, least: np.ndarray, sector: int, index: int, reach: float) -> tuple[float, float]:
    """Its z, and the least height of an obstacle."""
    share = min(np.sqrt(reach) * BINS_PER_ROOT_M - F(index) - F(0.5), F(0.5))
    beside = U(min(max(np.int32(index) + (1 if share > 0 else -1), 0), BINS - 1))
    z = level[sector, index] + abs(share) * (level[sector, beside] - level[sector, index])
    return z, max(least[U(sector // PATCH[0]), U(index // PATCH[1])], min(COARSE_SHARE * reach, COARSEST_M))


@kernel
def _heights(points: np.ndarray, ground: Ground) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (sectors, bins, reaches), (level, cells_known, patches_least, _) = polar_cells(points), ground
    heights, least, known = np.empty(len(points), F), np.empty(len(points), F), np.empty(len(points), np.uint8)
    for i in range(len(points)):
        z, least[i] = ground_at(level, patches_least, sectors[i], bins[i], reaches[i])
        heights[i], known[i] = points[i, 2] - z, cells_known[sectors[i], bins[i]]
    return heights, least, known


def no_lowest() -> np.ndarray:
    return np.zeros((SECTORS, BINS, 3), F)


@kernel
def add_lowest(lowest: np.ndarray, points: np.ndarray, down_up: np.ndarray, used: np.ndarray) -> None:
    """Keeps each cell's lowest point, and whether that lies on an upright face."""
    sectors, bins, reaches = polar_cells(points)
    for i in range(len(points)):
        s, b = sectors[i], bins[i]
        if used[i] and (lowest[s, b, REACH] == 0 or points[i, 2] < lowest[s, b, Z]):
            lowest[s, b, REACH], lowest[s, b, Z] = reaches[i], points[i, 2]
            lowest[s, b, UPRIGHT] = down_up[i, 1] > 0


@kernel
def find_ground(lowest: np.ndarray, least: np.ndarray, floor: np.ndarray, limits: Limits) -> Ground:
    """`floor` is the plane that the robot stands on: its z, and its slopes along x and y."""
    level, known = np.empty((SECTORS, BINS), F), np.zeros((SECTORS, BINS), np.uint8)
    falls, cells, knots = np.full((SECTORS, 2), -1, F), np.empty((BINS, 5)), np.empty((3 * BINS + 2, 3))
    for s in range(SECTORS):
        count = 0
        for b in range(BINS):
            if lowest[s, b, REACH] > 0:
                cells[count, 0], cells[count, 1], cells[count, 2] = lowest[s, b, 0], lowest[s, b, 1], lowest[s, b, 2]
                cells[count, 3], cells[count, 4] = least[s // PATCH[0], b // PATCH[1]], b
                count += 1
        x, y = heading_of(s + 0.5, SECTORS)
        # A body that only leans must not hide what stands before it, so no rise is taken from it.
        start = floor[0], min(floor[1] * x + floor[2] * y, 0.0)
        count, k = _walk(cells[:count], start, limits.slope, knots, known[s], falls[s]), 1
        for b in range(BINS):
            while k < count - 1 and knots[k, REACH] < middle_m(b):
                k += 1
            share = min((middle_m(b) - knots[k - 1, REACH]) / (knots[k, REACH] - knots[k - 1, REACH] + 1e-6), 1.0)
            level[s, b] = knots[k - 1, Z] + share * (knots[k, Z] - knots[k - 1, Z])
            known[s, b] = max(known[s, b], BRIDGED * int(knots[k, 2]))
    return Ground(level, known, least, falls)


@kernel
def _walk(
    cells: np.ndarray,
    start: tuple[float, float],
    steepest: float,
    knots: np.ndarray,
    known: np.ndarray,
    fall: np.ndarray,
) -> int:
    """Along one sector's lowest points, each with its least height and its bin. Gives the number of knots.

    Those are the ground's profile: reach, z, and whether the stretch up to there is unbroken.
    """
    knots[0, REACH], knots[0, Z], count = 0.0, start[0], 1
    slope, back, blocked, upper_z = start[1], 0, False, np.nan
    brim_m, brim_z = 0.0, start[0]  # where the ground last began to sink
    for i in range(len(cells)):
        reach, z, step_m = cells[i, REACH], cells[i, Z], cells[i, 3]
        last_z, run = knots[count - 1, Z], reach - knots[count - 1, REACH]
        rise, onward = z - last_z, slope * min(run, 3.0)
        slack, deep = step_m / 2 + BEND * run, step_m + BEND * run
        while back < count - 1 and reach - knots[back + 1, REACH] >= BASELINE_M:
            back += 1
        baseline = max(reach - knots[back, REACH], BASELINE_M)
        after = _slope_after(cells, i, step_m / 2, rise > 0)

        # It keeps its course or levels out, and does not climb by many small steps.
        fits = min(onward, 0.0) - deep <= rise <= max(onward, 0.0) + slack or abs(rise - slope * run) < slack
        fits &= z - knots[back, Z] < steepest * baseline + step_m / 2 and not steepest < after < np.inf
        # Or it has bent since the last point. Behind an obstacle, what is level and higher is more likely its top.
        bent = not fits and abs(after) <= steepest and not (blocked and rise > 0 and after < FLAT)
        bent &= min(after * run, 0.0) - deep <= rise <= max(after * run, 0.0) + slack + step_m / 2 * (after > BEND)
        # Or it is on the far side of a pit or a dip.
        resumes = abs(z - upper_z) < step_m
        resumes |= abs(z - brim_z) < min(step_m, brim_z - last_z) / 2 and reach - brim_m < WIDEST_DIP_M

        falls = not (fits or bent or resumes) and rise < min(onward, 0.0) - deep
        if falls and fall[REACH] < 0 and not blocked:
            fall[REACH], fall[Z], upper_z = knots[count - 1, REACH], last_z, last_z
        blocked |= rise > max(onward, 0.0) + step_m
        if cells[i, UPRIGHT] or not (fits or bent or resumes or (falls and abs(after) <= steepest)):
            continue
        if not (fits or bent):  # another floor, on which things may stand
            for side_z in (last_z, z):
                knots[count, REACH], knots[count, Z] = reach - (run / 2 if rise > 0 else 0.01), side_z
                knots[count, 2], count = 0, count + 1
            back = count
        knots[count, REACH], knots[count, Z] = reach, z
        knots[count, 2] = (fits or bent) and not (blocked and fits) and fall[REACH] < knots[count - 1, REACH]
        # It steepens only as far as the ground both before and after this point does.
        before, most = (z - knots[back, Z]) / baseline, max(abs(slope), abs(after) if abs(after) <= steepest else 0.0)
        slope, known[int(cells[i, 4])] = after if bent else min(max(before, -most), most), SEEN
        count, blocked = count + 1, False
        sunk_z = brim_z - BEND * (reach - brim_m)
        if z > sunk_z - step_m / 8:
            brim_m, brim_z = reach, max(z, sunk_z)
        elif reach - brim_m > WIDEST_DIP_M and abs(slope) < FLAT:
            brim_m, brim_z = reach, z
    knots[count, REACH], knots[count, Z] = knots[count - 1, REACH] + 2, knots[count - 1, Z] + 2 * slope
    knots[count, 2] = 0
    return count + 1


@inline
def _slope_after(cells: np.ndarray, first: int, slack_m: float, rising: bool) -> float:
    """Of the straight stretch that starts at a point. Infinite where there is none.

    Any two points are in line, such as a pallet's face and its top, so a rise takes three.
    """
    for last in range(first + 1, len(cells)):
        run = cells[last, REACH] - cells[first, REACH]
        if cells[last, UPRIGHT] and cells[last, Z] > cells[first, Z] - slack_m:
            break
        if run > BASELINE_M and (last > first + 1 or not rising):
            slope = (cells[last, Z] - cells[first, Z]) / run
            for i in range(first + 1, last):
                off_m = cells[i, Z] - cells[first, Z] - slope * (cells[i, REACH] - cells[first, REACH])
                if abs(off_m) > slack_m + BEND * run / 2:
                    return np.inf
            return slope
    return np.inf
