"""How well the previous image bears out each candidate: warped by the right depth, it looks like this one.

That is guidance which does not depend on how things look. It is nil when standing, and misleads on things that move.
"""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.completion.alignment import refined
from dc_ros.completion.features import COMPARED
from dc_ros.completion.frame import Previous
from dc_ros.completion.prefill import Grid, shrunk
from dc_ros.geometry.projection import resized_intrinsics
from dc_ros.kernels import F, U, fast_exp, fast_log, kernel, share_rows

MOST_POINTS = 1400  # that refine the pose
WINDOW = (3, 3)  # cells
LEVELS = 4  # differences are counted in quarters of a grey level, so a byte caps them at 64 levels
NOISE = F(2 * LEVELS)


class Pair(NamedTuple):
    """The image and the one before, in grey and a pixel a cell."""

    now: np.ndarray
    earlier: np.ndarray
    warp: np.ndarray  # 3x4, from (column, row, 1, inverse depth) now to homogeneous pixels earlier

    @staticmethod
    def of(
        image: np.ndarray,
        previous: Previous,
        K: np.ndarray,
        sparse: np.ndarray,
        where: np.ndarray,
        cell: int,
        threads: int = 1,
    ) -> "Pair":
        """`image` is shrunk already. The returns at the pixels `where` refine the pose."""
        now, earlier = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (image, shrunk(previous.rgb, cell, threads)))
        K, where = resized_intrinsics(K, 1 / cell, 1 / cell), where[:: len(where) // MOST_POINTS + 1]
        v, u = np.divmod(where, sparse.shape[1])
        points = np.column_stack([u // cell, v // cell, sparse.take(where)]).astype(F)
        moved = K @ refined(now, earlier, K, points, previous.previous_from_camera)[:3]
        return Pair(now, earlier, np.column_stack([moved[:, :3] @ np.linalg.inv(K), moved[:, 3]]).astype(F))


def compare(pair: Pair, grid: Grid, out: np.ndarray, threads: int) -> None:
    """Writes the COSTS and then MISMATCH to `out`."""
    rows, columns = grid.reference.shape
    now, earlier, warp = pair
    band = now[min(grid.top, len(now) - 1) : grid.top + rows]
    band = cv2.copyMakeBorder(band, 0, rows - len(band), 0, columns - band.shape[1], cv2.BORDER_REPLICATE)
    warped, in_view = np.empty((1 + len(COMPARED), rows, columns), np.uint8), np.empty((rows, columns), np.bool_)
    share_rows(_warp, threads, rows, _corners(earlier), warp, grid.top, grid.reference, grid.features, warped, in_view)

    exposure = (cv2.mean(warped[0])[0] + 1) / (cv2.mean(band)[0] + 1)
    band = cv2.convertScaleAbs(band, alpha=exposure)
    texture = cv2.morphologyEx(band, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    errors = np.empty((len(warped) + 1, rows, columns), np.uint8)
    for error, difference in zip(errors, [*(cv2.absdiff(each, band) for each in warped), texture], strict=True):
        cv2.blur(cv2.convertScaleAbs(difference, alpha=LEVELS), WINDOW, error)
    _log_ratios(errors, in_view, out)


def _corners(grey: np.ndarray) -> np.ndarray:
    """Each pixel in one word with its neighbours to the right and below, so that a bilinear sample is one read."""
    padded = cv2.copyMakeBorder(grey, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    return cv2.merge([padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]]).view(np.int32)[..., 0]


@kernel
def _warp(
    first: int,
    last: int,
    corners: np.ndarray,
    warp: np.ndarray,
    top: int,
    reference: np.ndarray,
    features: np.ndarray,
    warped: np.ndarray,
    in_view: np.ndarray,
) -> None:
    """The previous image at the reference, and at each of the COMPARED. Only the reading is not vectorised."""
    (height, width), columns, flat = corners.shape, reference.shape[1], corners.reshape(-1)
    inverse, across, down = np.empty(columns, F), np.empty(columns, F), np.empty(columns, F)
    index, words = np.empty(columns, U), np.empty(columns, np.int32)
    (ux, uy, u1, ud), (vx, vy, v1, vd), (wx, wy, w1, wd) = warp[0], warp[1], warp[2]
    for y in range(first, last):
        row, depth, inside = F(top + y), reference[y], in_view[y]
        for k in range(len(warped) - 1, -1, -1):  # the reference comes last, and so decides what is in view
            log_ratio, sample = features[COMPARED[max(k - 1, 0)], y], warped[k, y]
            for x in range(columns):
                inverse[x] = fast_exp(-log_ratio[x] * F(k > 0)) / depth[x]
            for x in range(columns):
                column, d = F(np.int32(x)), inverse[x]
                w = max(wx * column + wy * row + w1 + wd * d, F(1e-3))
                u, v = (ux * column + uy * row + u1 + ud * d) / w, (vx * column + vy * row + v1 + vd * d) / w
                inside[x] = (u > F(-1)) & (u < F(width)) & (v > F(-1)) & (v < F(height))
                u, v = min(u if u > 0 else F(0), F(width - 1)), min(v if v > 0 else F(0), F(height - 1))
                left, upper = np.int32(u), np.int32(v)
                index[x], across[x], down[x] = upper * np.int32(width) + left, u - F(left), v - F(upper)
            for x in range(columns):
                words[x] = flat[index[x]]
            for x in range(columns):
                a, b = F(np.int32(words[x] & 255)), F(np.int32(words[x] >> 8 & 255))
                c, d = F(np.int32(words[x] >> 16 & 255)), F(np.int32(words[x] >> 24 & 255))
                above, below = a + across[x] * (b - a), c + across[x] * (d - c)
                sample[x] = np.int32(above + down[x] * (below - above) + F(0.5))


@kernel
def _log_ratios(errors: np.ndarray, in_view: np.ndarray, out: np.ndarray) -> None:
    """`errors` holds the reference's, each compared candidate's, and the texture."""
    known = in_view.reshape(-1)
    for k in range(len(out)):
        over, under = (k + 1, 0) if k < len(COMPARED) else (0, k + 1)
        numerator, denominator, ratio = errors[over].reshape(-1), errors[under].reshape(-1), out[k].reshape(-1)
        for i in range(len(ratio)):
            ratio[i] = F(known[i]) * fast_log((F(numerator[i]) + NOISE) / (F(denominator[i]) + NOISE))
