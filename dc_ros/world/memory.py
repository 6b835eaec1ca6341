"""The memory of sweeps: bounded in time and size, and corrected by every newer sweep."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.rigid import invert
from dc_ros.kernels import kernel
from dc_ros.world.beams import SEEN_THROUGH, Ranges, ranges_of, verdicts_of, widest

SURVEYED, KEPT = 130_000, 24_000  # of a sweep's points, at most
MOST_POINTS, MOST_SWEEPS = 500_000, 200
NEVER = np.iinfo(np.int64).max


class Remembered(NamedTuple):
    lidar: str
    stamp_ns: int
    world_from_lidar: np.ndarray
    points: np.ndarray  # float32 [n, 3], deskewed, in the LiDAR's frame
    facing: np.ndarray  # [n]: on an obstacle's face
    # [n]: the stamp of the sweep that saw through each. A frame heeds only sweeps from before its own,
    # so its depth does not depend on how many more have come by the time that it is served.
    forgotten_ns: np.ndarray
    field: np.ndarray


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """At most that many rows, evenly spread."""
    return values if len(values) <= most else values.take(_spread(len(values), most), axis=0)


@kernel
def _spread(count: int, most: int) -> np.ndarray:
    """The indices are jittered, or they could all fall on the same rings."""
    indices = np.empty(most, np.intp)
    for i in range(most):
        jitter = i * 0.618034
        indices[i] = min((i + jitter - np.floor(jitter)) * (count / most), count - 1)
    return indices


class Memory:
    def __init__(self, seconds: float) -> None:
        self._span_ns = round(seconds * 1e9)
        # The newest first. It is replaced and never changed, so that frames can hold it.
        self.sweeps: tuple[Remembered, ...] = ()

    def clear(self) -> None:
        self.sweeps = ()

    def add(self, lidar: str, stamp_ns: int, points: np.ndarray, world_from_lidar: np.ndarray) -> Ranges:
        """`points` are deskewed, in the LiDAR's frame. Pass the result to `forget_seen_through` when there is time."""
        ranges, facing = ranges_of(points)
        points, facing = thinned(points, KEPT), thinned(facing, KEPT)
        new = Remembered(lidar, stamp_ns, world_from_lidar, points, facing, np.full(len(points), NEVER), ranges.field)
        recent = [new, *(sweep for sweep in self.sweeps if abs(stamp_ns - sweep.stamp_ns) <= self._span_ns)]
        fitting = np.searchsorted(np.cumsum([len(sweep.points) for sweep in recent]), MOST_POINTS, "right")
        self.sweeps = tuple(recent[: min(int(fitting), MOST_SWEEPS)])
        return ranges._replace(field=widest([sweep.field for sweep in self.sweeps if sweep.lidar == lidar]))

    def forget_seen_through(self, ranges: Ranges, stamp_ns: int, world_from_lidar: np.ndarray) -> None:
        lidar_from_world = invert(world_from_lidar)
        for sweep in (sweep for sweep in self.sweeps if sweep.stamp_ns < stamp_ns):
            pose = (lidar_from_world @ sweep.world_from_lidar).astype(np.float32)
            seen_through = np.flatnonzero(verdicts_of(ranges, pose, sweep.points) == SEEN_THROUGH)
            sweep.forgotten_ns[seen_through] = np.minimum(sweep.forgotten_ns[seen_through], stamp_ns)
