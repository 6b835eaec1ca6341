"""The sensors of the robot in the loop. The rigs differ only in their LiDAR."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, from_euler
from dc_ros.sim import patterns

BASE_FROM_CAMERA = from_euler((0.1, 0, 0.35)) @ BODY_FROM_OPTICAL
# No smaller than the image that the encoder is given, which would otherwise be blurred.
SIZE, K = (320, 240), np.array([[184, 0, 159.5], [0, 184, 119.5], [0, 0, 1]])


class Rig(NamedTuple):
    pattern: patterns.Pattern
    height_m: float  # the LiDAR is level, and over the robot's centre

    @property
    def base_from_lidar(self) -> np.ndarray:
        return from_euler((0, 0, self.height_m))

    @property
    def planar(self) -> bool:
        return not self.pattern(0).beams.elevation.any()

    @property
    def lowest_slope(self) -> float:
        """How far the lowest beam rises in a metre."""
        return float(np.tan(self.pattern(0).beams.elevation.min()))


RIGS = {
    "rings": Rig(patterns.spinning(np.linspace(-15, 15, 16), 0.4), 0.45),
    "dome": Rig(patterns.dome(), 0.45),
    "scan": Rig(patterns.spinning(np.zeros(1), 0.5), 0.18),
}
