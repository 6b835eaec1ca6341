"""The ground, followed outward from the robot in each direction.

Points are in the floor's frame: z is up, and the origin is on the floor beneath the LiDAR. A change of level is ground
if it is less than an obstacle's least height, or if the slope before it or after it accounts for it. Any other rise is
an obstacle, and any other fall is a drop.
"""

from typing import NamedTuple

import numpy as np

from dc_ros.kernels import F, inline, kernel
from dc_ros.world.beams import sector_of

SECTORS, BINS = 180, 256  # of about 2 degrees; and from 0.1 m deep at 1 m to 1 m deep at 120 m
BINS_PER_ROOT_M = F(22)
BEHIND = 62  # the bin at 8 m
STEEPEST = 0.27  # 15 degrees
RAMP, FLAT = 0.2, 0.05  # 11 and 3 degrees
UPRIGHT = F(0.6)  # the slope from which two returns lie on one face
ROUGH_M, BEND = 0.05, 0.025  # how far ground may be from where it is expected, and how much more for each metre unseen
BASELINE_M = 0.4  # a slope over less than this is noise
DROP_WITHIN = 11.0  # LiDAR heights; from farther, any gentle descent hides behind its crest
DROP_BAND_M, DROP_STEP_M = 0.5, 0.05
PATCH_M, PATCHES = 0.25, 96  # the side of a patch of remembered ground, and how many there are across


class Ground(NamedTuple):
    level: np.ndarray  # [sector, bin]: its z
    reachable: np.ndarray  # [n, 3]: returns on ground that joins the robot's floor
    brinks: np.ndarray  # [n, 3]: where a beam found no ground at the level before a drop
    edges: np.ndarray  # [n, 3]: the strips before those, in which the edge lies

    def heights(self, points: np.ndarray) -> np.ndarray:
        return _heights(points, self.level)


def find_ground(returns: np.ndarray, lidar_m: float, step_m: float, known: np.ndarray) -> Ground:
    """`lidar_m` is the LiDAR's height, `step_m` the least height of an obstacle, and `known` earlier `reachable`."""
    lowest, upright = _lowest(returns)
    level, reachable, drops = _follow(lowest, upright, _patches(known), lidar_m, step_m)
    found = (drops[:, 1] > 0) & ~_paved(drops, known)
    # From a ramp, the level ground past its crest is hidden too. The ground behind then seems to rise.
    found &= (drops[:, 4] > 0) | (np.roll(level[:, BEHIND], SECTORS // 2) < step_m)
    found &= np.roll(found, 1) | np.roll(found, -1)  # one sector alone is a reflection
    return Ground(level, lowest[reachable][:, :3], *_drop_marks(drops, found))


def level_ground(z: float) -> Ground:
    nothing = np.empty((0, 3), F)
    return Ground(np.full((SECTORS, BINS), z, F), nothing, nothing, nothing)


def one_a_patch(points: np.ndarray) -> np.ndarray:
    """Of the points in each patch around the robot, the last."""
    chosen = _last_in_patch(points)
    return points[chosen[chosen >= 0]]


@inline
def _direction(sector: float) -> tuple[float, float]:
    turn = sector * 4 / SECTORS % 4
    y = turn - 1 if turn < 2 else 3 - turn
    x = 1 - abs(y) if turn < 2 else abs(y) - 1
    return x / np.hypot(x, y), y / np.hypot(x, y)


@inline
def _cell(x: float, y: float) -> tuple[int, int, float]:
    distance = np.sqrt(x * x + y * y)
    return sector_of(x, y, SECTORS), max(int(min(np.sqrt(distance) * BINS_PER_ROOT_M, F(BINS - 1))), 0), distance


@inline
def _patch(x: float, y: float) -> int:
    """Its flat index, or -1."""
    i, j = x / PATCH_M + PATCHES / 2, y / PATCH_M + PATCHES / 2
    inside = min(i, j) >= 0 and max(i, j) < PATCHES
    return int(i) * PATCHES + int(j) if inside else -1


@kernel
def _last_in_patch(points: np.ndarray) -> np.ndarray:
    chosen = np.full(PATCHES * PATCHES, -1, np.int64)
    for i in range(len(points)):
        patch = _patch(points[i, 0], points[i, 1])
        if patch >= 0:
            chosen[patch] = i
    return chosen


def _patches(known: np.ndarray) -> np.ndarray:
    """The z of each patch, or NaN."""
    return np.append(known[:, 2], F(np.nan))[_last_in_patch(known)]


@kernel
def _heights(points: np.ndarray, level: np.ndarray) -> np.ndarray:
    heights = np.empty(len(points), F)
    for i in range(len(points)):
        sector, ring, _ = _cell(points[i, 0], points[i, 1])
        heights[i] = points[i, 2] - level[sector, ring]
    return heights


@kernel
def _lowest(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's lowest return as x, y, z and distance, which is 0 for none; and whether another stands over it."""
    lowest, upright = np.zeros((SECTORS, BINS, 4), F), np.zeros((SECTORS, BINS), np.bool_)
    sectors, bins, distances = (
        np.empty(len(points), np.int32),
        np.empty(len(points), np.int32),
        np.empty(len(points), F),
    )
    for i in range(len(points)):
        sectors[i], bins[i], distances[i] = _cell(points[i, 0], points[i, 1])
    for i in range(len(points)):
        s, b = sectors[i], bins[i]
        if lowest[s, b, 3] == 0 or points[i, 2] < lowest[s, b, 2]:
            lowest[s, b, 0], lowest[s, b, 1], lowest[s, b, 2] = points[i, 0], points[i, 1], points[i, 2]
            lowest[s, b, 3] = distances[i]
    for i in range(len(points)):
        s, next_ring_m = sectors[i], F(0.2) + F(0.07) * distances[i]  # anything higher hangs over it
        for b in range(max(bins[i] - 1, 0), min(bins[i] + 2, BINS)):
            rise, run = points[i, 2] - lowest[s, b, 2], abs(distances[i] - lowest[s, b, 3])
            upright[s, b] |= (rise > max(F(ROUGH_M) + F(0.004) * distances[i], UPRIGHT * run)) & (rise < next_ring_m)
    return lowest, upright


@kernel
def _follow(
    lowest: np.ndarray, upright: np.ndarray, patches: np.ndarray, lidar_m: float, step_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ground's z in each cell, the cells of reachable ground, and each sector's first drop as `_walk` gives it."""
    level, reachable = np.zeros((SECTORS, BINS), F), np.zeros((SECTORS, BINS), np.bool_)
    drops, middles = np.zeros((SECTORS, 5)), ((np.arange(BINS) + 0.5) / BINS_PER_ROOT_M) ** 2
    for s in range(SECTORS):
        bins = np.flatnonzero(lowest[s, :, 3])
        if not len(bins):
            continue
        r, z = lowest[s, :, 3][bins].astype(np.float64), lowest[s, :, 2][bins].astype(np.float64)
        known_r, known_z = _known_ground(patches, s, r[0], step_m)
        unseen = r[0] - known_r
        joined = abs(z[0] - known_z) < ROUGH_M + STEEPEST * unseen and unseen < 3 * PATCH_M
        # At the crest of a ramp that was seen to lead down, the lowest beam overshoots it.
        joined |= known_z < -step_m and known_z - ROUGH_M - RAMP * unseen < z[0] < 0
        knots, count, nearest, drops[s] = _walk(r, z, upright[s][bins], joined, lidar_m, step_m)
        for i in range(len(bins)):
            reachable[s, bins[i]] = nearest[i]
        k = 1
        for b in range(BINS):
            while k < count - 1 and knots[k, 0] < middles[b]:
                k += 1
            share = min((middles[b] - knots[k - 1, 0]) / (knots[k, 0] - knots[k - 1, 0] + 1e-6), 1.0)
            level[s, b] = knots[k - 1, 1] + share * (knots[k, 1] - knots[k - 1, 1])
    return level, reachable, drops


@kernel
def _known_ground(patches: np.ndarray, sector: int, until_m: float, step_m: float) -> tuple[float, float]:
    """How far remembered ground leads from the robot without a step, and its z there."""
    x, y = _direction(sector + 0.5)
    known_r, known_z = 0.0, 0.0
    for r in np.arange(0, min(until_m, PATCH_M * PATCHES / 2), PATCH_M / 2):
        patch = _patch(r * x, r * y)
        if patch >= 0 and not np.isnan(patches[patch]):
            if abs(patches[patch] - known_z) > max(step_m, STEEPEST * min(r - known_r + PATCH_M, 3 * PATCH_M)):
                break
            known_r, known_z = r, patches[patch]
    return known_r, known_z


@kernel
def _walk(
    r: np.ndarray, z: np.ndarray, upright: np.ndarray, joined: bool, lidar_m: float, step_m: float
) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    """Along one sector's lowest returns. `joined` says that remembered ground leads up to the first.

    Gives the ground's profile as rows of distance and z, their count, which returns are reachable ground, and the first
    drop: the distance of the last ground before it, that at which a beam found none, the ground's z, the
    distance at which that beam ended, and 1 if it ended on a level floor or fell more steeply than a ramp.
    """
    knots, count = np.zeros((2 * len(r) + 2, 2)), 1
    reachable, drop = np.zeros(len(r), np.bool_), np.zeros(5)
    last_r, last_z, slope, blocked, dropped = 0.0, 0.0, 0.0, False, False
    for i in range(len(r)):
        run, rise = r[i] - last_r, z[i] - last_z
        slack = min(ROUGH_M, step_m / 2) + BEND * run
        deep = step_m + BEND * run
        ahead = slope * min(run, 3.0)
        after = _slope_after(r, z, upright, i)
        onward = abs(after) < STEEPEST
        fits = min(ahead, 0.0) - slack <= rise <= max(ahead, 0.0) + slack
        surprise = not fits
        fits |= joined and i == 0
        if not fits and onward:
            # Behind an obstacle, what slopes is more likely its top than ground.
            behind = after * run * (rise < 0 or not blocked)
            fits = min(behind - slack, -deep) <= rise <= max(behind + slack, step_m)
            fits &= rise < 0 or not _overhangs(r, z, i, lidar_m)
        fits |= dropped and abs(z[i] - drop[2]) < 2 * ROUGH_M  # the far side of a pit

        if not fits and rise < min(ahead, 0.0) - deep:
            brink = r[i] * (lidar_m - last_z) / (lidar_m - z[i])
            if not dropped and not blocked and last_r - 0.1 < brink < DROP_WITHIN * lidar_m:
                drop[0], drop[1], drop[2], drop[3] = last_r if count > 1 else brink, brink, last_z, r[i]
                drop[4], dropped = abs(after) < FLAT or rise < -RAMP * run, True
            if onward and not upright[i]:  # a lower floor, on which things may stand
                knots[count, 0], knots[count, 1] = r[i] - 0.01, last_z
                count, fits = count + 1, True
        if fits and not upright[i]:
            knots[count, 0], knots[count, 1] = r[i], z[i]
            slope, count = _slope_before(knots, count), count + 1
            if onward and (surprise or after < slope < -BEND):  # the way here led over a crest, or through a dip
                slope = after
            last_r, last_z, blocked = r[i], z[i], False
            reachable[i] = not dropped and not (joined and i == 0 and surprise and rise > 0)  # or it could creep up
        else:
            blocked |= rise > step_m
    knots[count, 0], knots[count, 1] = last_r + 2, last_z + 2 * slope
    return knots, count + 1, reachable, drop


@inline
def _slope_after(r: np.ndarray, z: np.ndarray, upright: np.ndarray, i: int) -> float:
    """Infinite where no ground follows."""
    for j in range(i + 1, len(r)):
        if upright[j] and z[j] > z[i] - ROUGH_M - FLAT * (r[j] - r[i]):
            break
        if r[j] - r[i] > BASELINE_M:
            return (z[j] - z[i]) / (r[j] - r[i])
    return np.inf


@inline
def _slope_before(knots: np.ndarray, k: int) -> float:
    j = k - 1
    while j > 0 and knots[k, 0] - knots[j, 0] < 2 * BASELINE_M:
        j -= 1
    slope = (knots[k, 1] - knots[j, 1]) / max(knots[k, 0] - knots[j, 0], 2 * BASELINE_M)
    return slope if abs(slope) < 1.5 * STEEPEST else 0.0


@inline
def _overhangs(r: np.ndarray, z: np.ndarray, i: int, lidar_m: float) -> bool:
    """Whether a beam passed beneath the return, as beneath a table."""
    for j in range(i + 1, len(r)):  # noqa: SIM110
        if lidar_m + (z[j] - lidar_m) * r[i] / r[j] < z[i] - 2 * ROUGH_M:
            return True
    return False


@kernel
def _paved(drops: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The narrow drops in which ground was seen before: a beam that glances off the robot ends too low.

    A wide one is believed, as a hatch may have opened.
    """
    paved = np.zeros(SECTORS, np.bool_)
    for i in range(len(known)):
        s, _, r = _cell(known[i, 0], known[i, 1])
        brink_r, z, end_r = drops[s, 1], drops[s, 2], drops[s, 3]
        paved[s] |= brink_r + ROUGH_M < r < end_r - ROUGH_M < brink_r + 1 and abs(known[i, 2] - z) < 2 * ROUGH_M
    return paved


@kernel
def _drop_marks(drops: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    across = np.where(found, np.minimum(drops[:, 1], 20) * 8 / SECTORS / DROP_STEP_M + 1, 0).astype(np.int64)
    deep = round(DROP_BAND_M / DROP_STEP_M)
    brinks, edges, count, edge_count = np.empty((across.sum(), 3), F), np.empty((across.sum() * deep, 3), F), 0, 0
    for s in range(SECTORS):
        ground_r, brink_r, z = drops[s, 0], drops[s, 1], drops[s, 2]
        for part in range(across[s]):
            x, y = _direction(s + (part + 0.5) / across[s])
            brinks[count, 0], brinks[count, 1], brinks[count, 2] = brink_r * x, brink_r * y, z
            count += 1
            for step in range(min(int((brink_r - ground_r) / DROP_STEP_M), deep)):
                r = brink_r - (step + 1) * DROP_STEP_M
                edges[edge_count, 0], edges[edge_count, 1], edges[edge_count, 2] = r * x, r * y, z
                edge_count += 1
    return brinks, edges[:edge_count]
