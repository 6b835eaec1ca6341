"""A frame's dense picture, from its completion and from what its camera has seen."""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.completion.completer import Completion, DepthCompleter
from dc_ros.completion.frame import Past, Previous
from dc_ros.geometry.projection import project
from dc_ros.stream.eyesight import Glance
from dc_ros.stream.projected import Projected
from dc_ros.vision.picture import draw

LEAST_TRACKED = 100  # points above the LiDAR's field; fewer are not worth a second completion
TRACKED_WITHIN_M = 80.0  # beyond, most are on traffic that moves with the robot
BETWEEN_BEAMS = np.ones((5, 25), np.uint8)


class Picture(NamedTuple):
    projected: Projected
    completion: Completion
    glance: Glance | None
    previous: Previous | None
    past: Past | None
    completer: DepthCompleter

    def draw(self) -> np.ndarray:
        projected, outlook = self.projected, self.glance.for_picture() if self.glance else None
        if projected.planar and not outlook:
            return self.completion.depth.copy()
        sparse, completion = (projected.sparse, self.completion) if projected.planar else self._with_tracks()
        return draw(projected.rgb, sparse, projected.K, completion, projected.floor, outlook)

    def _with_tracks(self) -> tuple[np.ndarray, Completion]:
        """The tracked points above the LiDAR's field are completed as if they were its returns."""
        projected, own, sparse = self.projected, self.completion, self.projected.sparse
        if self.glance is None or len(tracked := self.glance.tracked.points) < LEAST_TRACKED:
            return sparse, own
        above = project(tracked[tracked[:, 2] < TRACKED_WITHIN_M], projected.K, sparse.shape)
        above *= ~np.logical_or.accumulate(cv2.dilate((sparse > 0).view(np.uint8), BETWEEN_BEAMS) > 0)
        if np.count_nonzero(above) < LEAST_TRACKED:
            return sparse, own
        visible, origin = projected.visible(None)
        depth, sigma, _ = self.completer.complete(
            projected.rgb, visible + above, projected.K, origin, self.past, self.previous
        )
        return sparse + above, Completion(np.where(own.trusted, own.depth, depth), sigma, own.trusted)
