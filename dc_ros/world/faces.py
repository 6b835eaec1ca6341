"""The faces of obstacles that have left the LiDAR's field, as a coarse image."""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.kernels import F, kernel

BINS_PER_RADIAN = 115  # half degrees
GAPS = (9, 5)  # the rows and columns of bins that a face may have empty, between rings and between beams
AROUND, LEAST_RETURNS, LEAST_UNCHANGED = (9, 13), 6, 0.5  # columns and rows; of the returns in them
BEHIND = F(1.25)  # as a ratio of depths
SIGMA = F(0.03)  # as a share of depth


class Faces(NamedTuple):
    nearness: np.ndarray  # [row, column] of bins: inverse depth, or 0
    side: int  # of a bin, in pixels
    width: int  # of the image

    @staticmethod
    def of(
        pixels: np.ndarray, depth: np.ndarray, unchanged: np.ndarray, K: np.ndarray, shape: tuple[int, ...]
    ) -> "Faces | None":
        """A return may keep its colour by chance, so most of those around it must have kept theirs too."""
        if unchanged.sum() < LEAST_RETURNS:
            return None
        side = max(round(K[0, 0] / BINS_PER_RADIAN), 1)
        faces = Faces(np.zeros((-(-shape[0] // side), -(-shape[1] // side)), F), side, shape[1])
        bins, flat = faces._bins(pixels), faces.nearness.reshape(-1)
        good, every = (
            cv2.boxFilter(
                np.bincount(bins, counted, len(flat)).astype(F).reshape(faces.nearness.shape),
                -1,
                AROUND,
                normalize=False,
            ).flat[bins]
            for counted in (unchanged, None)
        )
        sure = (good >= LEAST_RETURNS) & (good > np.where(unchanged, LEAST_UNCHANGED, 0.7) * every)
        if not sure.any():
            return None
        order = np.argsort(-depth[sure])  # the nearest is written last
        flat[bins[sure][order]] = 1 / depth[sure][order]
        closed = cv2.morphologyEx(faces.nearness, cv2.MORPH_CLOSE, np.ones(GAPS))
        return faces._replace(nearness=closed)

    def hide(self, pixels: np.ndarray, depth: np.ndarray) -> np.ndarray:
        return depth * self.nearness.flat[self._bins(pixels)] > BEHIND

    def paint(self, sparse: np.ndarray) -> None:
        """Removes the returns that the LiDAR has from behind the faces, and puts in returns on them."""
        _paint(sparse, self.nearness, self.side)

    def fill(self, depth: np.ndarray, sigma: np.ndarray, trusted: np.ndarray) -> None:
        """Where a model doubts a face, or sees through it, what was measured stands."""
        _fill(depth, sigma, trusted, cv2.erode(self.nearness, np.ones((3, 3))), self.side)

    def _bins(self, pixels: np.ndarray) -> np.ndarray:
        v, u = np.divmod(pixels, self.width)
        return v // self.side * self.nearness.shape[1] + u // self.side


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
