"""One camera's last few images, whole, for parallax."""

from typing import NamedTuple

import numpy as np

from dc_ros.completion.frame import Previous
from dc_ros.geometry.rigid import invert

# A shorter gap shows too little parallax. Over a longer one, too much has moved.
SOONEST_NS, LATEST_NS = 60_000_000, 350_000_000


class Shot(NamedTuple):
    stamp_ns: int
    rgb: np.ndarray
    K: np.ndarray
    world_from_camera: np.ndarray
    started_ns: int  # names the world


class RecentImages:
    def __init__(self) -> None:
        self._shots: list[Shot] = []  # the oldest first

    def add(self, new: Shot, tracked_since_ns: int) -> Previous | None:
        """The image to compare the new one with, if there is one whose pose can be trusted."""
        alike = [
            shot
            for shot in self._shots
            if max(tracked_since_ns - SOONEST_NS, new.stamp_ns - LATEST_NS) <= shot.stamp_ns < new.stamp_ns
            and (shot.started_ns, shot.rgb.shape) == (new.started_ns, new.rgb.shape)
            and np.array_equal(shot.K, new.K)
        ]
        old_enough = sum(shot.stamp_ns <= new.stamp_ns - SOONEST_NS for shot in alike)
        self._shots = [*alike[max(old_enough - 1, 0) :], new]
        if not old_enough:
            return None
        chosen = self._shots[0]
        return Previous(chosen.rgb, invert(chosen.world_from_camera) @ new.world_from_camera)
