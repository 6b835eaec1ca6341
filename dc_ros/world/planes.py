"""The index that registration searches: the mean of the recent still returns in each of some coarse cells."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import moved
from dc_ros.kernels import inline, kernel
from dc_ros.world.cells import cell_of, empty_keys, key_of, level_at, slot_of

FINEST_M, FINEST_WITHIN_M, LEVELS = 0.1, 4.0, 5  # each level has cells twice the size, and reaches twice as far
COARSER = 3  # further levels that a return enters, for surfaces that the beams sample sparsely and for wide searches
SETTLED = 10  # returns, after which a cell stays put, so that a robot that stands cannot creep
SLOTS = 1 << 17
KEPT_S = 2.5
NONE = np.empty((0, 3))


class Planes(NamedTuple):
    """The surface nearest to each of some points. Where there is none, the normal is zero."""

    anchors: np.ndarray
    normals: np.ndarray
    roughness: np.ndarray  # the variance of the surface along its normal
    cell_m: np.ndarray


class PlaneIndex:
    def __init__(self) -> None:
        self._keys, self._cells = _table(np.zeros(0, np.int64), np.zeros((0, 5)))  # x, y, z, returns, when last seen
        self._count, self._now_s = 0, 0.0
        self.sweeps = 0

    def add(self, points: np.ndarray, world_from_lidar: np.ndarray, time_s: float, moving: np.ndarray = NONE) -> None:
        """Both are those of `cell_means`. What is `moving` is found only by a search of the last sweep."""
        if self._count > SLOTS // 2:
            newest = np.argpartition(np.where(self._keys, -self._cells[:, 4], np.inf), SLOTS // 4)[: SLOTS // 4]
            self._keys, self._cells, self._count = *_table(self._keys[newest], self._cells[newest]), len(newest)
        for part, sign in ((points, 1), (moving, -1)):
            room = SLOTS * 7 // 8 - self._count
            self._count += _add(self._keys, self._cells, part, world_from_lidar, time_s, sign, room)
        self._now_s, self.sweeps = time_s, self.sweeps + 1

    def planes(
        self,
        points: np.ndarray,
        world_from_lidar: np.ndarray,
        planar: bool = False,
        coarser: int = 0,
        last: bool = False,
    ) -> Planes:
        """In the LiDAR's frame, as `points` are. The search reaches one cell, and twice as far with each `coarser`.

        With `last`, it is of the last sweep alone. For a `planar` LiDAR, lines stand for upright planes.
        """
        since = self._now_s - KEPT_S * (not last), -np.inf if last else 0.0
        return Planes(*_planes(self._keys, self._cells, points, world_from_lidar, planar, coarser, since))


@kernel
def cell_means(points: np.ndarray) -> np.ndarray:
    """A sweep with one point in each cell, so that neither near things nor a dense LiDAR outweigh the rest."""
    keys = empty_keys(len(points))
    rows, sums, count = np.empty(len(keys), np.int32), np.zeros((len(points), 4)), 0
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        range_m = np.sqrt(x * x + y * y + z * z)
        if range_m < 1000:
            key = _key_of(x, y, z, _level(range_m))
            slot = slot_of(keys, key)
            if not keys[slot]:
                keys[slot], rows[slot], count = key, count, count + 1
            row = sums[rows[slot]]
            row[0], row[1], row[2], row[3] = row[0] + x, row[1] + y, row[2] + z, row[3] + 1
    return sums[:count, :3] / sums[:count, 3:]


@inline
def _level(range_m: float) -> int:
    return level_at(range_m, FINEST_WITHIN_M, LEVELS)


@inline
def _key_of(x: float, y: float, z: float, level: int) -> int:
    return key_of(cell_of(x, y, z, FINEST_M * (1 << level)), level)


@kernel
def _add(
    keys: np.ndarray, cells: np.ndarray, points: np.ndarray, pose: np.ndarray, now_s: float, sign: int, room: int
) -> int:
    """Gives the number of new cells. One that holds only moving returns counts them with a negative `sign`."""
    new = 0
    for a, b, c in points:
        (x, y, z), range_m = moved(pose, a, b, c), np.sqrt(a * a + b * b + c * c)
        for level in range(_level(0.7 * range_m), _level(range_m) + COARSER + 1):  # the robot may come nearer
            key = _key_of(x, y, z, level)
            slot = slot_of(keys, key)
            if not keys[slot]:
                if new == room:
                    return new
                keys[slot], new = key, new + 1
            cell = cells[slot]
            count = cell[3] if now_s - cell[4] <= KEPT_S * (cell[3] > 0) else 0.0
            count = max(sign * count, 0.0) if sign > 0 or count <= 0 else SETTLED
            if count < SETTLED:
                for axis, value in enumerate((x, y, z)):
                    cell[axis] = (count * cell[axis] + value) / (count + 1)
                cell[3] = sign * (count + 1)
            cell[4] = now_s
    return new


@kernel
def _table(old_keys: np.ndarray, old_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    keys, cells = np.zeros(SLOTS, np.int64), np.zeros((SLOTS, 5))
    for index, key in enumerate(old_keys):
        slot = slot_of(keys, key)
        keys[slot] = key
        for column in range(5):
            cells[slot, column] = old_cells[index, column]
    return keys, cells


@kernel
def _planes(
    keys: np.ndarray,
    cells: np.ndarray,
    points: np.ndarray,
    pose: np.ndarray,
    planar: bool,
    coarser: int,
    since: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count, around = len(points), np.empty((2 * 27, 3))
    anchors, normals, roughness, cell_m = np.zeros((count, 3)), np.zeros((count, 3)), np.zeros(count), np.ones(count)
    for index, (a, b, c) in enumerate(points):
        own = _level(np.sqrt(a * a + b * b + c * c))
        for level in range(own + coarser, own + COARSER + 1):
            found, nearest = _around(keys, cells, moved(pose, a, b, c), level, since, around)
            size_m = FINEST_M * (1 << level)
            if planar:
                found = _stand_up(around, found, (pose[0, 2], pose[1, 2], pose[2, 2]), size_m)
            if found < 5:
                continue
            normal, thin, narrow = _flatness(around[:found])
            if narrow > (0.25 * size_m) ** 2:  # or it is one line of the beams' pattern
                for axis in range(3):
                    turned = pose[0, axis], pose[1, axis], pose[2, axis]
                    anchors[index, axis] = points[index, axis] + _dot(turned, around[nearest])
                    normals[index, axis] = _dot(turned, normal)
                roughness[index], cell_m[index] = thin, size_m
                break
    return anchors, normals, roughness, cell_m


@inline
def _around(
    keys: np.ndarray, cells: np.ndarray, place: tuple, level: int, since: tuple[float, float], around: np.ndarray
) -> tuple[int, int]:
    """Fills `around` with the way to the means of the 27 cells about a place. Gives their number and the nearest."""
    (x, y, z), found, nearest, least = place, 0, 0, np.inf
    i, j, k = cell_of(x, y, z, FINEST_M * (1 << level))
    for n in range(27):
        slot = slot_of(keys, key_of((i + n // 9 - 1, j + n // 3 % 3 - 1, k + n % 3 - 1), level))
        if keys[slot] and cells[slot, 4] >= since[0] and cells[slot, 3] > since[1]:
            way = cells[slot, 0] - x, cells[slot, 1] - y, cells[slot, 2] - z
            around[found, 0], around[found, 1], around[found, 2] = way
            if _dot(way, way) < least:
                nearest, least = found, _dot(way, way)
            found += 1
    return found, nearest


@inline
def _stand_up(around: np.ndarray, found: int, up: tuple, half_m: float) -> int:
    """Makes of each point the top and the bottom of a post. Gives their number."""
    for n in range(found):
        height_m = _dot(around[n], up)
        for axis in range(3):
            middle = around[n, axis] - height_m * up[axis]
            around[n, axis], around[found + n, axis] = middle + half_m * up[axis], middle - half_m * up[axis]
    return 2 * found


@inline
def _dot(first: tuple | np.ndarray, second: tuple | np.ndarray) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@inline
def _flatness(points: np.ndarray) -> tuple[tuple[float, float, float], float, float]:
    """The direction in which they vary least, that variance, and the next. numba's eigh would need SciPy."""
    x = y = z = xx = xy = xz = yy = yz = zz = 0.0
    share = 1 / len(points)
    for a, b, c in points:
        x, y, z = x + share * a, y + share * b, z + share * c
    for a, b, c in points:
        a, b, c = a - x, b - y, c - z
        xx, xy, xz = xx + share * a * a, xy + share * a * b, xz + share * a * c
        yy, yz, zz = yy + share * b * b, yz + share * b * c, zz + share * c * c
    # The characteristic polynomial's least root, by Newton's method from 0, and then the quadratic that is left.
    trace, minors = xx + yy + zz, xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    determinant, thin = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz), 0.0
    for _ in range(4):
        thin += (determinant - thin * (minors - thin * (trace - thin))) / (
            minors - thin * (2 * trace - 3 * thin) + 1e-30
        )
    rest = (trace - thin) / 2
    narrow = rest - np.sqrt(max(rest * rest - minors + 2 * thin * rest, 0.0))
    # Each row of the adjugate is then along the normal.
    xx, yy, zz = xx - thin, yy - thin, zz - thin
    normal = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    for row in ((normal[1], xx * zz - xz * xz, xy * xz - xx * yz), (normal[2], xy * xz - xx * yz, xx * yy - xy * xy)):
        normal = row if _dot(row, row) > _dot(normal, normal) else normal
    length = np.sqrt(_dot(normal, normal)) + 1e-30
    return (normal[0] / length, normal[1] / length, normal[2] / length), max(thin, 0.0), narrow
