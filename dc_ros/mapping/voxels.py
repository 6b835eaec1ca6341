"""A drive's depth fused into one coloured cloud: a point a voxel, weighted by sigma, without what moved."""

from collections import defaultdict, deque
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.motion import moved
from dc_ros.geometry.projection import unproject
from dc_ros.geometry.rigid import apply, invert, rigid
from dc_ros.kernels import F, kernel

VOXEL_M, TILE_VOXELS = 0.05, 256
TILE_M = VOXEL_M * TILE_VOXELS
RANGE_M = 25.0  # farther depth is too coarse for these voxels, and the robot will mostly come nearer
SAMPLES_PER_RADIAN = 400
SURE_M = 0.1  # a voxel is kept once its observations together have this sigma
WITNESSES, WITNESS_GAP_NS = 6, 300_000_000  # earlier frames, which may have seen through a new voxel
MARGIN_M, MARGIN_SHARE, AIM_RAD = F(0.05), F(0.02), 0.007  # for the errors of depth and of poses

# Columns of a tile's table. Place and colour are sums, weighted by 1 / sigma^2.
PLACE, COLOUR, WEIGHT, SEEN, SEEN_THROUGH, COLUMNS = 0, 3, 6, 7, 8, 9


class _Witness(NamedTuple):
    stamp_ns: int
    free_m: np.ndarray  # how far each pixel is surely empty; 0 where unknown
    K: np.ndarray
    camera_from_map: np.ndarray

    def judge(self, table: np.ndarray, corner: np.ndarray) -> None:
        projection = self.K @ (self.camera_from_map @ rigid(np.eye(3), corner))[:3]
        _count_seen_through(table, projection.astype(F), self.free_m)


class _Tile:
    """Places count from the tile's corner, so float32 holds them anywhere."""

    def __init__(self) -> None:
        self.keys, self.table = np.empty(0, np.int32), np.empty((0, COLUMNS), F)

    def add(self, keys: np.ndarray, rows: np.ndarray, corner: np.ndarray, witnesses: deque[_Witness]) -> None:
        """`keys` are unique and ascend."""
        places = np.searchsorted(self.keys, keys)
        known = np.append(self.keys, -1)[places] == keys
        self.table[places[known]] += rows[known]
        fresh = rows[~known]
        for witness in witnesses:
            witness.judge(fresh, corner)
        self.keys = np.insert(self.keys, places[~known], keys[~known])
        self.table = np.insert(self.table, places[~known], fresh, axis=0)


class VoxelMap:
    """Its memory follows the surface that it holds, however often that is seen."""

    def __init__(self) -> None:
        self._tiles: dict[tuple[int, ...], _Tile] = defaultdict(_Tile)
        self._witnesses: deque[_Witness] = deque(maxlen=WITNESSES)

    def add(
        self,
        stamp_ns: int,
        depth: np.ndarray,
        sigma: np.ndarray,
        rgb: np.ndarray,
        K: np.ndarray,
        map_from_camera: np.ndarray,
    ) -> None:
        """`depth` has NaN where it is unknown."""
        # The least depth around each pixel, so that edges and far ground are not seen through by a hair.
        around = np.ones((2 * round(K[0, 0] * AIM_RAD) + 1,) * 2, np.uint8)
        free_m = cv2.erode(np.nan_to_num(depth, nan=1e4), around) * (depth > 0)
        witness = _Witness(stamp_ns, free_m, K, invert(map_from_camera))
        own = np.floor(map_from_camera[:3, 3] / TILE_M).astype(int)
        reach = int(np.ceil(RANGE_M / TILE_M))
        for offset in np.ndindex(*[2 * reach + 1] * 3):
            if (index := tuple((own + offset - reach).tolist())) in self._tiles:
                witness.judge(self._tiles[index].table, TILE_M * np.array(index))

        step = max(int(K[0, 0] / SAMPLES_PER_RADIAN + 0.5), 1)
        v, u = (step * axis for axis in np.nonzero(depth[::step, ::step] < RANGE_M))
        self._fuse(apply(map_from_camera, unproject(u, v, depth[v, u], K)), rgb[v, u], sigma[v, u])
        if not self._witnesses or abs(stamp_ns - self._witnesses[-1].stamp_ns) >= WITNESS_GAP_NS:
            self._witnesses.append(witness)

    def cloud(self) -> tuple[np.ndarray, np.ndarray]:
        """Float64 points, and their uint8 colours."""
        points, colours = [np.empty((0, 3))], [np.empty((0, 3), np.uint8)]
        for index, tile in self._tiles.items():
            table = tile.table
            table = table[(table[:, WEIGHT] >= SURE_M**-2) & (3 * table[:, SEEN_THROUGH] < table[:, SEEN])]
            means = table[:, :WEIGHT] / table[:, WEIGHT, None]
            points.append(means[:, PLACE:COLOUR] + TILE_M * np.array(index))
            colours.append(np.rint(means[:, COLOUR:]).astype(np.uint8))
        return np.concatenate(points), np.concatenate(colours)

    def _fuse(self, points: np.ndarray, colours: np.ndarray, sigma: np.ndarray) -> None:
        if not len(points):
            return
        tiles, voxels = np.divmod(np.floor(points / VOXEL_M).astype(np.int64), TILE_VOXELS)
        first = tiles.min(axis=0)
        keys = (tiles - first) @ [1 << 48, 1 << 36, 1 << 24] + voxels @ [TILE_VOXELS**2, TILE_VOXELS, 1]
        keys, example, which = np.unique(keys, return_index=True, return_inverse=True)
        weights, rows = sigma.astype(np.float64) ** -2, np.zeros((len(keys), COLUMNS), F)
        for column, values in enumerate([*(points - TILE_M * tiles).T, *colours.T, 1]):
            rows[:, column] = np.bincount(which, weights * values)
        rows /= np.bincount(which)[:, None]  # a frame's pixels in one voxel share their errors, so they count once
        rows[:, SEEN] = 1
        for part in np.split(np.arange(len(keys)), np.flatnonzero(np.diff(keys >> 24)) + 1):
            index = tiles[example[part[0]]]
            own_keys = (keys[part] & (1 << 24) - 1).astype(np.int32)
            self._tiles[tuple(index.tolist())].add(own_keys, rows[part], TILE_M * index, self._witnesses)


@kernel
def _count_seen_through(table: np.ndarray, projection: np.ndarray, free_m: np.ndarray) -> None:
    height, width = free_m.shape
    for row in table:
        scale = F(1) / row[WEIGHT]
        a, b, z = moved(projection, scale * row[PLACE], scale * row[PLACE + 1], scale * row[PLACE + 2])
        u, v = a / z + F(0.5), b / z + F(0.5)
        if 0 < z < RANGE_M and 0 <= u < width and 0 <= v < height:
            row[SEEN_THROUGH] += z + MARGIN_M + MARGIN_SHARE * z < free_m[int(v), int(u)]
