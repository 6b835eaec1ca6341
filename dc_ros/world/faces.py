"""Obstacles as a coarse image: what they hide, and the faces of those that no beam now hits."""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.kernels import F, U, kernel

BINS_PER_RADIAN = 115  # half degrees
GAPS = (9, 5)  # the rows and columns of bins that a face may have empty, between rings and between beams
AROUND, LEAST_RETURNS, LEAST_UNCHANGED = (9, 13), 6, 0.5  # columns and rows; of the returns in them
WIDEST = 10  # bins that one surface covers on each side, at most
# The nearer a face, the more bins lie between its elements. These are its least and greatest depth, and that factor.
LAYERS = (1.6, np.inf, 1), (0.8, 1.8, 2), (0.4, 0.9, 4), (0, 0.45, 7)
BEHIND = F(1.25)  # as a ratio of depths
SIGMA = F(0.03)  # as a share of depth


class Faces(NamedTuple):
    nearness: np.ndarray  # [row, column] of bins: inverse depth, or 0
    side: int  # of a bin, in pixels
    width: int  # of the image

    @staticmethod
    def blank(K: np.ndarray, shape: tuple[int, ...]) -> "Faces":
        side = max(round(K[0, 0] / BINS_PER_RADIAN), 1)
        return Faces(np.zeros((-(-shape[0] // side), -(-shape[1] // side)), F), side, shape[1])

    @staticmethod
    def of(
        pixels: np.ndarray, depth: np.ndarray, unchanged: np.ndarray, K: np.ndarray, shape: tuple[int, ...]
    ) -> "Faces | None":
        faces = Faces.blank(K, shape)
        for nearest_m, farthest_m, scale in LAYERS:
            chosen = np.flatnonzero((depth >= nearest_m) & (depth < farthest_m))
            if unchanged[chosen].sum() >= LEAST_RETURNS:
                layer = _layer(
                    faces._bins(pixels[chosen]), depth[chosen], unchanged[chosen], faces.nearness.shape, scale
                )
                np.maximum(faces.nearness, layer, out=faces.nearness)
        return faces if faces.nearness.any() else None

    def paint(self, sparse: np.ndarray) -> None:
        """Removes the returns that the LiDAR has from behind the faces, and puts in returns on them."""
        _paint(sparse, self.nearness, self.side)

    def fill(self, depth: np.ndarray, sigma: np.ndarray, trusted: np.ndarray) -> None:
        """Where a model doubts a face, or sees through it, what was measured stands."""
        _fill(depth, sigma, trusted, cv2.erode(self.nearness, np.ones((3, 3))), self.side)

    def _bins(self, pixels: np.ndarray) -> np.ndarray:
        v, u = np.divmod(pixels, self.width)
        return v // self.side * self.nearness.shape[1] + u // self.side


def _layer(
    bins: np.ndarray, depth: np.ndarray, unchanged: np.ndarray, shape: tuple[int, ...], scale: int
) -> np.ndarray:
    """A return may keep its colour by chance, so most of those around it must have kept theirs too."""
    nearness, around = np.zeros(shape, F), [side * scale for side in AROUND]
    counts = (np.bincount(bins, counted, nearness.size).astype(F).reshape(shape) for counted in (unchanged, None))
    good, every = (cv2.boxFilter(each, -1, around, normalize=False).flat[bins] for each in counts)
    sure = (good >= LEAST_RETURNS) & (good > np.where(unchanged, LEAST_UNCHANGED, 0.7) * every)
    order = np.argsort(-depth[sure])  # the nearest is written last
    nearness.flat[bins[sure][order]] = 1 / depth[sure][order]
    return cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, np.ones([max(gap, 5 * scale | 1) for gap in GAPS]))


@kernel
def hidden(pixels: np.ndarray, depth: np.ndarray, solid: np.ndarray, blank: Faces, radius_px_m: float) -> np.ndarray:
    """Which surfaces lie behind a `solid` one, each of which covers a square. `radius_px_m` is its half side at 1 m."""
    (nearness, side, width), behind = blank, np.empty(len(pixels), np.bool_)
    rows, columns = np.empty(len(pixels), np.int32), np.empty(len(pixels), np.int32)
    for i in range(len(pixels)):
        v = int((pixels[i] + 0.5) * (1 / width))
        rows[i], columns[i] = (v + 0.5) * (1 / side), (pixels[i] - v * width + 0.5) * (1 / side)
        if solid[i]:
            own = F(1) / depth[i]
            reach = min(int(radius_px_m * own / side + 0.5), WIDEST)
            for y in range(max(rows[i] - reach, 0), min(rows[i] + reach + 1, nearness.shape[0])):
                for x in range(max(columns[i] - reach, 0), min(columns[i] + reach + 1, nearness.shape[1])):
                    nearness[U(y), U(x)] = max(nearness[U(y), U(x)], own)
    for i in range(len(pixels)):
        behind[i] = depth[i] * nearness[U(rows[i]), U(columns[i])] > BEHIND
    return behind


@kernel
def _paint(sparse: np.ndarray, nearness: np.ndarray, side: int) -> None:
    height, width = sparse.shape
    for y in range(nearness.shape[0]):
        for x in range(nearness.shape[1]):
            if nearness[y, x] > 0:
                for v in range(y * side, min((y + 1) * side, height)):
                    for u in range(x * side, min((x + 1) * side, width)):
                        sparse[v, u] *= sparse[v, u] * nearness[y, x] <= BEHIND
                v, u = min(y * side + side // 2, height - 1), min(x * side + side // 2, width - 1)
                if y % 2 == 0 and sparse[v, u] == 0:  # as rings a degree apart
                    sparse[v, u] = F(1) / nearness[y, x]


@kernel
def _fill(depth: np.ndarray, sigma: np.ndarray, trusted: np.ndarray, nearness: np.ndarray, side: int) -> None:
    height, width = depth.shape
    for y in range(nearness.shape[0]):
        for x in range(nearness.shape[1]):
            if nearness[y, x] > 0:
                for v in range(y * side, min((y + 1) * side, height)):
                    for u in range(x * side, min((x + 1) * side, width)):
                        if not trusted[v, u] or depth[v, u] * nearness[y, x] > BEHIND:
                            depth[v, u], sigma[v, u], trusted[v, u] = (
                                F(1) / nearness[y, x],
                                SIGMA / nearness[y, x],
                                True,
                            )
