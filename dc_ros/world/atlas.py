"""A whole drive's map: the world's own store and rules, fed with published depth, and never evicted."""

import cv2
import numpy as np

from dc_ros.geometry.points import transformed
from dc_ros.geometry.projection import unproject
from dc_ros.geometry.rigid import apply
from dc_ros.kernels import F
from dc_ros.world.beams import beams_of, no_field
from dc_ros.world.surfaces import FINE, Elements, Grain, Surfaces

GRAIN = Grain(side_m=0.05, finest_within_m=np.inf, averaging=True)
RANGE_M = 25.0  # farther depth is too coarse for these cells, and the robot will mostly come nearer
SAMPLES_PER_RADIAN = 400
SURE_M = 0.1  # a surface is kept once its observations together have this sigma
RIM_RAD = 0.008  # depth spills this far over a silhouette where no return lies behind it


class Atlas:
    """Its memory follows the surface that it holds, however often that is seen."""

    def __init__(self) -> None:
        self._surfaces = Surfaces(GRAIN)
        self._left: list[tuple[np.ndarray, np.ndarray]] = []  # places and colours, beyond the camera's range

    def add(
        self,
        camera: str,
        time_s: float,
        depth: np.ndarray,
        sparse: np.ndarray,
        sigma: np.ndarray,
        rgb: np.ndarray,
        K: np.ndarray,
        world_from_level: np.ndarray,
        level_from_camera: np.ndarray,
    ) -> None:
        """`depth` has NaN where it is unknown. The level frame is at the camera."""
        known, step = (depth > 0).view(np.uint8), max(int(K[0, 0] / SAMPLES_PER_RADIAN + 0.5), 1)
        v, u = (step * axis for axis in np.nonzero(known[::step, ::step]))
        points = transformed(level_from_camera, unproject(u, v, depth[v, u], K))
        beams, spans = beams_of(points, no_field(), np.eye(4))
        surfaces, places = self._surfaces, self._surfaces.places_in(world_from_level)
        surfaces.judge(camera, time_s, beams, places)

        new = Elements.at(points, spans.down_up)
        movers, new.traits["provisional"] = surfaces.novelty(camera, time_s, beams, world_from_level, points, spans)
        new.traits["height"] = 1  # the map knows no ground
        new.traits["weight"], new.traits["colour"] = sigma[v, u] ** F(-2), rgb[v, u] @ (1 << np.array([0, 8, 16]))
        inner = cv2.erode(known, np.ones((2 * round(K[0, 0] * RIM_RAD) + 1,) * 2, np.uint8)) | (sparse > 0)
        near = np.einsum("ij,ij->i", places, places) < (2 * RANGE_M) ** 2
        self._leave(np.flatnonzero(~near))
        mapped = (inner[v, u] > 0) & (depth[v, u] < RANGE_M) & ~movers.hold(points)
        surfaces.add(new, world_from_level, (np.uint8(FINE) * mapped, np.uint8(FINE) * near))

    def cloud(self) -> tuple[np.ndarray, np.ndarray]:
        """Float64 points in the world, and their uint8 colours."""
        points, colours = _one_a_cell([*self._left, self._sure(self._surfaces.elements)])
        return points, colours.view(np.uint8).reshape(-1, 4)[:, :3]

    def _leave(self, indices: np.ndarray) -> None:
        self._left.append(self._sure(self._surfaces.elements.only(indices)))
        if sum(len(points) for points, _ in self._left) > 2 * len(self._left[0][0]):
            self._left = [_one_a_cell(self._left)]

    def _sure(self, elements: Elements) -> tuple[np.ndarray, np.ndarray]:
        places, _, traits = elements
        sure = (traits["weight"] >= SURE_M**-2) & ~traits["provisional"] & (traits["strikes"] == 0)
        return apply(self._surfaces.world_from_own, places[sure].astype(np.float64)), traits["colour"][sure]


def _one_a_cell(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """A place that the robot has come back to is in several."""
    points, colours = map(np.concatenate, zip(*parts, strict=True))
    first = np.unique(np.floor(points / GRAIN.side_m).astype(np.int64) @ [1, 1 << 23, 1 << 46], return_index=True)[1]
    return points[first], colours[first]
