"""What the camera has measured in one image: the floor, and the depth of what stands on it."""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.points import transformed
from dc_ros.geometry.projection import unproject
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, kernel
from dc_ros.vision.cues import RETURNS, cues_of, sinking
from dc_ros.vision.head import FLOOR, MUCH_NEARER, SKY, THING, Reading
from dc_ros.vision.reader import Reader
from dc_ros.vision.tracks import Tracked
from dc_ros.vision.view import View
from dc_ros.world.floor import Plane, level_frame
from dc_ros.world.sighted import Sighted, sampled

SURE, LIKELY = 0.9, 0.75  # a thing need only be likely, since it takes two looks to mark it
SUSPECTED = 0.4  # the chance of something nearer at which the LiDAR's depth is withheld
TILT_RAD, FOOT_NODES = F(0.003), F(0.3)  # the errors of the floor's plane, and of a foot's place in the image
SAME_FACE, LEAST_DOUBT = F(0.05), F(0.1)  # in log depth: between neighbouring nodes; and between the head and a foot
LEAN = F(0.15)  # how far a face may be off the upright, for each metre above its foot
PINNED, ERROR_A_NODE = 8, F(0.004)  # how many nodes around a tracked point follow it, and how well
AMID = 0.25  # the share of the nodes around that are beside a return; one line gives less
LOW_M = 0.15
CLOSE_M = 1.0  # for a nearer thing whose foot is under the image, a rough mark is better than none
PLACED_M = 0.07  # a thing whose place is known this well may be marked
AROUND = np.ones((3, 3), np.uint8)
SEEN_WITHIN_M, FLOOR_STEP_M = 5.0, 0.08


class Exposure(NamedTuple):
    """An image, and what the other senses add to it. All is in the camera's frame."""

    stamp_ns: int
    rgb: np.ndarray
    K: np.ndarray
    world_from_camera: np.ndarray
    floor: Plane
    returns: np.ndarray
    tracked: Tracked
    seen: np.ndarray | None = None  # the pixels that show anything, if not all do


class Keyframe(NamedTuple):
    """Its images are of the view's nodes."""

    stamp_ns: int
    colours: np.ndarray
    K: np.ndarray
    world_from_view: np.ndarray
    plane: Plane  # in the view's frame
    floor: np.ndarray  # the chances
    thing: np.ndarray
    sky: np.ndarray
    depth: np.ndarray  # rough
    error: np.ndarray  # its mean, as a share of it
    pinned: np.ndarray  # where a tracked point gave the depth
    measured: np.ndarray  # where that or a foot did, or returns lie all around
    withheld_m: np.ndarray  # depth beyond this may well be hidden by something that no beam hit

    @staticmethod
    def read(reader: Reader, exposure: Exposure) -> "Keyframe | None":
        """None if the image shows nothing."""
        view = View.of(exposure.rgb, exposure.K, exposure.floor.up)
        if view.is_blank:
            return None
        plane, pose = exposure.floor.seen_from(view.view_from_camera), view.view_from_camera
        points = (transformed(pose, each) for each in (exposure.returns, exposure.tracked.points))
        cues = cues_of(view.K, view.shape, plane, *points)
        return Keyframe.of(exposure, view, cues, reader.head(reader.features(view), view.rgb, cues))

    @staticmethod
    def of(exposure: Exposure, view: View, cues: np.ndarray, reading: Reading) -> "Keyframe":
        kinds, depth, error, nearer = reading
        plane, pose = exposure.floor.seen_from(view.view_from_camera), view.view_from_camera
        if exposure.seen is not None:
            kinds *= View.of(exposure.seen.view(np.uint8), exposure.K, exposure.floor.up).colours()
        down = sinking(plane.up, view.K, view.shape)
        # A node on an edge may hang between two surfaces.
        error = np.maximum(error, cv2.morphologyEx(np.log(depth), cv2.MORPH_GRADIENT, AROUND) / 4)
        unaided = error.copy()
        if plane.height_m:
            kinds[FLOOR] *= down > 0.005
            _stand(depth, error, kinds[FLOOR], kinds[THING], down, F(plane.height_m))
        else:
            kinds[FLOOR] = 0
        pixels = transformed(view.K @ pose[:3], exposure.tracked.points)
        untracked = error.copy()
        _pin(depth, error, kinds[THING], pixels, exposure.tracked.sigma)
        suspect = (nearer > SUSPECTED) & (cues[RETURNS + 2] > 0)
        withheld_m = cv2.erode(np.where(suspect, MUCH_NEARER * np.exp(cues[RETURNS]), F(1e9)), AROUND)
        amid_returns = cv2.blur((cues[RETURNS + 1] > 0.9).astype(F), (21, 21)) > AMID
        placed = exposure.stamp_ns, view.colours(), view.K, exposure.world_from_camera @ invert(pose), plane
        return Keyframe(
            *placed,
            kinds[FLOOR],
            kinds[THING],
            kinds[SKY],
            depth,
            error,
            error < untracked,
            (error < unaided) | amid_returns,
            withheld_m,
        )

    def sighted(self) -> Sighted:
        """As evidence for the world."""
        assert self.plane.height_m
        view_from_level = level_frame(self.plane.up, np.array([0.0, 0, 1]), np.array([0.0, -1, 0]))
        pixel_from_level, floor_z = self.K @ view_from_level[:3], F(-self.plane.height_m)
        close = (self.depth < CLOSE_M) & np.logical_and.accumulate(self.floor[::-1] < 0.5)[::-1]
        placed = self.error * self.depth < np.where(close, 2 * PLACED_M, PLACED_M)
        v, u = np.nonzero(placed & (self.thing > LIKELY) & (self.depth < SEEN_WITHIN_M))
        things = transformed(invert(view_from_level), unproject(u, v, self.depth[v, u], self.K).astype(F))
        heights = things[:, 2] - floor_z - self.depth[v, u] / F(self.K[1, 1])  # its outline is good to a node
        # A depth that is a little off must not lift the floor. And only tracked points can show that a thing
        # hangs over floor that is in view.
        afloat = self._on_floor(things * F([1.02, 1.02, 0]) + F([0, 0, floor_z]), pixel_from_level)
        afloat &= (heights < LOW_M) | ~self.pinned[v, u]
        kept = (heights > 2 * self.error[v, u] * np.abs(things[:, 2])) & ~afloat

        side = np.arange(-SEEN_WITHIN_M, SEEN_WITHIN_M, FLOOR_STEP_M, dtype=F)
        x, y = (each.ravel() for each in np.meshgrid(side[side > -1], side))
        floor = np.column_stack([x, y, np.full_like(x, floor_z)])[np.hypot(x, y) < SEEN_WITHIN_M]
        at_least_m = cv2.erode(self.depth / (1 + 3 * self.error) * (self.floor + self.thing > SURE), AROUND)
        found = things[kept], heights[kept], floor[self._on_floor(floor, pixel_from_level)]
        return Sighted(self.world_from_view @ view_from_level, *found, pixel_from_level, at_least_m)

    def _on_floor(self, points: np.ndarray, pixel_from_own: np.ndarray) -> np.ndarray:
        return sampled(self.floor, transformed(pixel_from_own, points)) > SURE


@kernel
def _pin(depth: np.ndarray, error: np.ndarray, thing: np.ndarray, points: np.ndarray, sigma: np.ndarray) -> None:
    """A tracked point places its node, and the face around it. `points` are in homogeneous nodes."""
    (rows, columns), rough = depth.shape, depth.copy()
    for i in range(len(points)):
        z = points[i, 2]
        x, y = int(points[i, 0] / z + F(0.5)), int(points[i, 1] / z + F(0.5))
        if not (0 <= x < columns and 0 <= y < rows) or thing[y, x] < 0.5:
            continue
        thing[y, x], reach = 1, PINNED * (abs(np.log(rough[y, x] / z)) < 3 * LEAST_DOUBT)
        for v in range(max(y - reach, 0), min(y + reach + 1, rows)):
            for u in range(max(x - reach, 0), min(x + reach + 1, columns)):
                own = sigma[i] + ERROR_A_NODE * np.hypot(u - x, v - y) + abs(np.log(rough[v, u] / rough[y, x])) / 2
                if own < error[v, u] and thing[v, u] > SURE:
                    depth[v, u], error[v, u] = rough[v, u] * z / rough[y, x], own


@kernel
def _stand(
    depth: np.ndarray, error: np.ndarray, floor: np.ndarray, thing: np.ndarray, down: np.ndarray, height_m: float
) -> None:
    """The floor takes its plane's depth. So does the foot of a thing, and the face above it follows.

    Where a thing only hides the floor, as a table's edge does, the head has it much nearer, and it is no foot.
    """
    for u in range(depth.shape[1]):
        scale = foot_error = foot_rough = last = F(0)
        foot_v = 0
        for v in range(len(depth) - 1, -1, -1):
            own = depth[v, u]
            if floor[v, u] > 0.5:
                depth[v, u], error[v, u], scale = height_m / down[v, u], TILT_RAD / down[v, u], F(0)
                continue
            if 1 < v < len(depth) - 3 and floor[v + 1, u] > 0.5:
                share = (F(0.5) - floor[v, u]) / (floor[v + 1, u] - floor[v, u])
                step = down[v + 1, u] - down[v, u]
                foot_down, above = down[v, u] + share * step, min(depth[v - 1, u], depth[v - 2, u])
                below, over = max(floor[v + 2, u], floor[v + 3, u]), max(thing[v - 1, u], thing[v - 2, u])
                sharp = min(below, over) > LIKELY and foot_down > 0
                if sharp and abs(np.log(height_m / foot_down / above)) < max(LEAST_DOUBT, 3 * error[v - 1, u]):
                    scale, foot_v, foot_rough = height_m / foot_down / above, v, above
                    foot_error = (TILT_RAD + FOOT_NODES * abs(step)) / foot_down
            if scale and (foot_v - v <= 2 or abs(np.log(own / last)) < min(max(SAME_FACE, error[v, u]), LEAST_DOUBT)):
                own = foot_rough if foot_v - v <= 2 else own  # the nodes at the foot are blends
                risen_m = max(height_m - down[v, u] * own * scale, F(0))
                anchored = foot_error + LEAN * risen_m / (own * scale)
                if anchored < error[v, u]:
                    depth[v, u], error[v, u] = own * scale, anchored
            else:
                scale = F(0)
            last = own
