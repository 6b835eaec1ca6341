"""A LiDAR's sweep, whatever message it came in."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

import numpy as np

from dc_ros.geometry.motion import BLIND_M
from dc_ros.kernels import kernel

LEAST_REPEATS = 4  # a multi-return LiDAR may give one point three times
FILLER_WITHIN_M = 5.0  # of the frame's origin, for it to be the LiDAR's place
FAR_FROM_ORIGIN_M = 1000.0
LEAST_ON_SHELL, SHELL_SHARE = 8, 2e-5  # points, and the shell's thickness as a share of its squared range


class Timing(Enum):
    """Where a sweep's point times come from. The values are what users are told."""

    MEASURED = "point times are read from the cloud"
    KITTI = "point times follow from azimuth, as KITTI's do"
    OWN_CLOCK = "point times are on another clock than the header, whose stamp is assumed to be the first point's"
    FRACTION = "point times run from 0 to 1, and are assumed to span one sweep from the stamp"
    AZIMUTH = "the cloud has no usable point times, so they are assumed from azimuth and order"
    PARTS = "the cloud comes in parts without point times, so each part is assumed to be taken at its stamp"
    MISSING = "the cloud has no point times, so all of it is assumed to be taken at its stamp"
    UNUSABLE = "the cloud's time field spans no sweep in any unit, so all of it is assumed to be taken at its stamp"
    DESKEWED = "the cloud is already deskewed or was taken in an instant, so point times are not used"


@dataclass(frozen=True)
class Sweep:
    stamp_ns: int
    frame: str
    points: np.ndarray  # float32 [n, 3]: the returns alone, in the driver's order, from `origin`
    times_s: np.ndarray | None = None  # float32 [n], after the stamp
    timing: Timing = Timing.MISSING
    rings: np.ndarray | None = None  # [n]: the driver's own numbers
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))  # in the frame: the LiDAR, where the cloud shows it
    planar: bool = False  # a 2D LiDAR's

    def seconds_after(self, stamp_ns: int) -> np.ndarray:
        """Of each point, or one number where they have no times."""
        return np.asarray((self.stamp_ns - stamp_ns) / 1e9 + (0 if self.times_s is None else self.times_s), np.float32)

    @property
    def nbytes(self) -> int:
        return self.points.nbytes

    @cached_property
    def middle_ns(self) -> int:
        if self.times_s is None or not len(self.times_s):
            return self.stamp_ns
        return self.stamp_ns + int(float(self.times_s.min() + self.times_s.max()) * 5e8)


def is_planar(points: np.ndarray) -> bool:
    """Whether a cloud is a scan that was turned into one."""
    heights = points[:: len(points) // 500 + 1, 2]
    return len(heights) >= 20 and bool(np.abs(heights).max() < 1e-4)


def returns_of(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points that are returns, their indices, and the origin that they are given from. `xyz` is used up.

    Drivers write a missing return as zeros. Once a cloud is moved into another frame, those zeros
    are one point that repeats, at the LiDAR's place. Some simulators put it at the greatest range instead.
    """
    sample = xyz[:: len(xyz) // 256 + 1]
    sample = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)]
    origin = np.zeros(3)
    if len(sample) and np.abs(sample).max(axis=1).min() > FAR_FROM_ORIGIN_M:  # as in UTM
        origin = np.median(sample, axis=0).astype(np.float64)
        if (step := np.spacing(np.abs(origin).max().astype(xyz.dtype))) > 0.02:
            raise ValueError(
                f"the cloud lies {np.abs(origin).max():.0f} m from its frame's origin, where its numbers hold "
                f"only steps of {step:.2f} m. Publish it in the LiDAR's frame"
            )
        xyz[~xyz.any(axis=1)] = np.nan
        xyz -= origin
    with np.errstate(over="ignore"):
        points = xyz.astype(np.float32, copy=False)
    filler = _most_repeated(points, len(points) // 200_000 + 1)
    shift = filler if origin.any() or np.linalg.norm(filler) < FILLER_WITHIN_M else np.zeros(3, np.float32)
    kept = _compact(points, filler, shift)
    points = points[: len(kept)]
    if shell := _shell(points):
        within = np.flatnonzero(np.einsum("ij,ij->i", points, points) < shell)
        points, kept = points.take(within, axis=0), kept[within]
    return points, kept, origin + shift


@kernel
def _shell(points: np.ndarray) -> float:
    """The squared range from which points are misses, or 0. No surface is a sphere about the LiDAR, behind all else."""
    inner, outer, count, lowest, highest = 0.0, 0.0, 0, 0.0, 0.0
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        square = x * x + y * y + z * z
        if square > outer:
            inner, outer, count, lowest, highest = square * (1 - SHELL_SHARE), square * (1 + SHELL_SHARE), 1, z, z
        elif square >= inner:
            count, lowest, highest = count + 1, min(lowest, z), max(highest, z)
    level_ring = highest - lowest < 0.01 < abs(lowest)  # as a noise-free floor or ceiling gives
    return inner if count >= LEAST_ON_SHELL and not level_ring else 0.0


@kernel
def _most_repeated(points: np.ndarray, stride: int) -> np.ndarray:
    """Zeros if no point comes LEAST_REPEATS times. A slot of the hash table holds its last point until one repeats."""
    bits, most, found = points.view(np.uint32), LEAST_REPEATS - 1, np.zeros(3, np.float32)
    keys, counts = np.zeros(4096, np.int64), np.zeros(4096, np.int32)
    for i in range(0, len(points), stride):
        key = (np.int64(bits[i, 0]) << 31 ^ np.int64(bits[i, 1]) << 15 ^ np.int64(bits[i, 2])) * 0x61C8864680B583EB
        slot = key >> 52 & 4095
        if keys[slot] == key:
            counts[slot] += 1
            if counts[slot] > most and abs(points[i, 0] + points[i, 1] + points[i, 2]) < np.inf:
                most, found[0], found[1], found[2] = counts[slot], points[i, 0], points[i, 1], points[i, 2]
        elif counts[slot] < LEAST_REPEATS:
            keys[slot], counts[slot] = key, 1
    return found


@kernel
def _compact(points: np.ndarray, filler: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Moves the returns to the front, less `shift`, and gives the indices that they had."""
    kept, count, blind = np.empty(len(points), np.int32), np.uint32(0), np.float32(BLIND_M**2)
    (a, b, c), (dx, dy, dz) = filler, shift
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        square = x * x + y * y + z * z
        points[count, 0], points[count, 1], points[count, 2], kept[count] = x - dx, y - dy, z - dz, i
        count += (blind <= square) & (square < np.inf) & ((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2 >= blind)
    return kept[:count]
