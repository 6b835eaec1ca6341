"""Space in cubes whose side doubles with their level, as keys of a hash."""

import numpy as np

from dc_ros.kernels import inline


@inline
def level_at(range_m: float, finest_within_m: float, levels: int) -> int:
    """Each level reaches twice as far as the one before."""
    level = 0
    while level < levels - 1 and range_m >= finest_within_m * (1 << level):
        level += 1
    return level


@inline
def cell_of(x: float, y: float, z: float, side_m: float) -> tuple[int, int, int]:
    per_m = 1 / side_m
    return int(np.floor(x * per_m)), int(np.floor(y * per_m)), int(np.floor(z * per_m))


@inline
def key_of(cell: tuple[int, int, int], level: int) -> int:
    """Never 0. Places half a million cells apart share one, and by then the first is long gone."""
    return 1 + (level << 57 | (cell[0] & 0x7FFFF) << 38 | (cell[1] & 0x7FFFF) << 19 | (cell[2] & 0x7FFFF))


@inline
def slot_of(keys: np.ndarray, key: int) -> int:
    """Where the key is, or would go. The table's length is a power of two."""
    slot = ((key ^ key >> 29) * 0x61C8864680B583EB >> 36) & (len(keys) - 1)
    while keys[slot] and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@inline
def empty_keys(count: int) -> np.ndarray:
    return np.zeros(2 << int(np.log2(1.4 * count + 1)), np.int64)
