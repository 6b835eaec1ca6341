"""Corners, and the patches by which they are known again (Shi and Tomasi, 1994).

From frame to frame a corner drifts. Each is therefore matched to the patch that it first showed, under an affine warp.
What is left of the difference tells a patch on one surface from one that straddles two, or is covered or blurred.
"""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.kernels import F, U, inline, kernel
from dc_ros.vision.triangulation import invert_in_place

RADIUS = 5
SIDE = 2 * RADIUS + 1
AREA = SIDE * SIDE
PADDED = 128  # AREA, as whole vectors
MARGIN = 10  # pixels at the rim in which no corner is looked for
FAINTEST = 4e-5  # in cornerMinEigenVal's units: a corner of about six grey levels
STIFFNESS = 0.2  # of the warp, against the image's evidence
STEPS = 4
WORST_STRETCH = 0.3  # beyond it, a patch is cut anew
ROUNDNESS = 0.07  # the determinant of the slopes' moments over their squared trace: 0 on an edge, and 0.25 at most


class Patches(NamedTuple):
    """A row for each track. The functions here take the rows in use."""

    pixels: np.ndarray
    looks: np.ndarray  # the grey levels, with a rim for their slopes
    warps: np.ndarray  # 2x2, from there to the present image

    @staticmethod
    def blank(count: int) -> "Patches":
        return Patches(np.zeros((count, 2)), np.zeros((count, SIDE + 2, SIDE + 2), F), np.zeros((count, 2, 2)))

    def begin(self, rows: np.ndarray, pixels: np.ndarray, grey: np.ndarray) -> None:
        self.pixels[rows], self.warps[rows] = pixels, 0  # which counts as stretched
        renew(self, rows, grey)


def find_corners(grey: np.ndarray, half: np.ndarray, taken: np.ndarray, cell: int, most: int) -> np.ndarray:
    """The best corner of each cell of `half` that holds none of `taken`. They are pixels of `grey`."""
    found = _best_of_cells(cv2.cornerMinEigenVal(half, 3), taken / 2, cell)
    return _tips(grey, 2 * found[np.argsort(-found[:, 2], kind="stable")[:most], :2])


@inline
def _moments(slopes: np.ndarray, top: int, left: int, side: int) -> tuple[float, float]:
    """Their determinant and trace, over a square."""
    xx = xy = yy = F(0)
    for y in range(side):
        for x in range(side):
            across, down = slopes[0, U(top + y), U(left + x)], slopes[1, U(top + y), U(left + x)]
            xx, xy, yy = xx + across * across, xy + across * down, yy + down * down
    return xx * yy - xy * xy, xx + yy


@kernel
def _tips(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """A corner is found a few pixels beside its tip, where it would give its depth to what lies behind.

    Those that turn out to be edges are left out.
    """
    slopes, count = np.empty((2, 9, 9), F), 0
    for i in range(len(pixels)):
        left, top = int(pixels[i, 0]) - 4, int(pixels[i, 1]) - 4
        for y in range(9):
            for x in range(9):
                v, u = U(top + y), U(left + x)
                slopes[0, y, x] = F(grey[v, u + U(1)]) - F(grey[v, u - U(1)])
                slopes[1, y, x] = F(grey[v + U(1), u]) - F(grey[v - U(1), u])
        determinant, trace = _moments(slopes, 0, 0, 9)
        if determinant <= ROUNDNESS * trace**2:
            continue
        most = -np.inf
        for y in range(7):
            for x in range(7):
                own = _moments(slopes, y, x, 3)[0]
                if own > most:
                    most, pixels[count, 0], pixels[count, 1] = own, left + x + 1, top + y + 1
        count += 1
    return pixels[:count]


@kernel
def _best_of_cells(strength: np.ndarray, taken: np.ndarray, cell: int) -> np.ndarray:
    height, width = strength.shape
    best = np.zeros((height // cell + 1, width // cell + 1, 3))
    full, apart = np.zeros(best.shape[:2], np.bool_), min(cell // 2, 3)
    for i in range(len(taken)):
        u, v = min(max(int(taken[i, 0] + 0.5), 0), width - 1), min(max(int(taken[i, 1] + 0.5), 0), height - 1)
        full[v // cell, u // cell] = True
        for y in range(max(v - apart, 0), min(v + apart + 1, height)):
            for x in range(max(u - apart, 0), min(u + apart + 1, width)):
                strength[y, x] = np.inf  # so its neighbours are no peaks
    found, count, margin = best.reshape(-1, 3), 0, MARGIN // 2
    for row in range(full.shape[0]):
        for column in range(full.shape[1]):
            if full[row, column]:
                continue
            most, u, v = FAINTEST, 0, 0
            for y in range(max(row * cell, margin), min((row + 1) * cell, height - margin)):
                for x in range(max(column * cell, margin), min((column + 1) * cell, width - margin)):
                    own = strength[y, x]
                    if not most < own < np.inf:
                        continue
                    if own >= max(strength[y, x - 1], strength[y, x + 1], strength[y - 1, x], strength[y + 1, x]):
                        most, u, v = own, x, y
            if u:
                found[count, 0], found[count, 1], found[count, 2] = u, v, most
                count += 1
    return found[:count]


@inline
def _sample(grey: np.ndarray, u: float, v: float) -> float:
    x, y = U(u), U(v)
    across, down = u - F(x), v - F(y)
    a, b, c, d = F(grey[y, x]), F(grey[y, x + U(1)]), F(grey[y + U(1), x]), F(grey[y + U(1), x + U(1)])
    upper, lower = a + across * (b - a), c + across * (d - c)
    return upper + down * (lower - upper)


@inline
def _inside(grey: np.ndarray, u: float, v: float, reach_u: float, reach_v: float) -> bool:
    return reach_u < u < grey.shape[1] - 1.01 - reach_u and reach_v < v < grey.shape[0] - 1.01 - reach_v


@kernel
def renew(patches: Patches, rows: np.ndarray, grey: np.ndarray) -> None:
    """Cuts anew those that are stretched too far to be matched well."""
    for row in rows:
        u, v, stretch = patches.pixels[row, 0], patches.pixels[row, 1], 0.0
        for j in range(2):
            for k in range(2):
                stretch = max(stretch, abs(patches.warps[row, j, k] - (j == k)))
        if stretch > WORST_STRETCH and _inside(grey, u, v, RADIUS + 1, RADIUS + 1):
            patches.warps[row, 0, 0] = patches.warps[row, 1, 1] = 1
            patches.warps[row, 0, 1] = patches.warps[row, 1, 0] = 0
            for y in range(SIDE + 2):
                for x in range(SIDE + 2):
                    patches.looks[row, y, x] = _sample(grey, F(u + (x - RADIUS - 1)), F(v + (y - RADIUS - 1)))


@inline
def _dot(first: np.ndarray, j: int, second: np.ndarray, k: int) -> float:
    total = F(0)
    for at in range(PADDED):
        total += first[j, at] * second[k, at]
    return total


@inline
def _centre(terms: np.ndarray, j: int) -> None:
    mean = F(0)
    for at in range(AREA):
        mean += terms[j, at]
    mean /= F(AREA)
    for at in range(AREA):
        terms[j, at] -= mean


@inline
def _linearise(looks: np.ndarray, row: int, terms: np.ndarray) -> None:
    """Terms 0 to 5 are how the patch changes with its shift and its warp, and term 6 is the patch."""
    for y in range(SIDE):
        for x in range(SIDE):
            at, right, down = U(y * SIDE + x), F(x - RADIUS), F(y - RADIUS)
            along_u = F(0.5) * (looks[row, y + 1, x + 2] - looks[row, y + 1, x])
            along_v = F(0.5) * (looks[row, y + 2, x + 1] - looks[row, y, x + 1])
            terms[0, at], terms[2, at], terms[3, at] = along_u, along_u * right, along_u * down
            terms[1, at], terms[4, at], terms[5, at] = along_v, along_v * right, along_v * down
            terms[6, at] = looks[row, y + 1, x + 1]
    for j in range(7):
        _centre(terms, j)


@kernel
def match(
    patches: Patches, rows: np.ndarray, grey: np.ndarray, starts: np.ndarray, growth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Moves and warps each patch to where it fits, by inverse compositional Gauss-Newton (Baker and Matthews, 2004).

    Gives what is left of the difference, as a share of the patch's contrast, and the xx, xy and yy of the position's
    covariance. Exposure may have changed. A patch that has left the image has an infinite misfit.
    """
    misfit, spread, warps = np.full(len(rows), np.inf), np.zeros((len(rows), 3)), patches.warps
    terms, seen = np.zeros((7, PADDED), F), np.zeros((1, PADDED), F)
    inverse, pull, step, bent = np.empty((6, 6)), np.empty(6), np.empty(6), np.empty(6)
    for i, row in enumerate(rows):
        _linearise(patches.looks, row, terms)
        contrast = _dot(terms, 6, terms, 6)
        if contrast < 1:
            continue
        stiffness = STIFFNESS * contrast
        for j in range(6):
            for k in range(j + 1):
                inverse[j, k] = inverse[k, j] = _dot(terms, j, terms, k)
            inverse[j, j] += stiffness if j >= 2 else 1e-3
            bent[j] = 0
        invert_in_place(inverse, 6)
        u, v = starts[i, 0], starts[i, 1]
        a, b = growth[i] * warps[row, 0, 0], growth[i] * warps[row, 0, 1]
        c, d = growth[i] * warps[row, 1, 0], growth[i] * warps[row, 1, 1]
        left = np.inf
        for _ in range(STEPS):
            if not _inside(grey, u, v, RADIUS * (abs(a) + abs(b)), RADIUS * (abs(c) + abs(d))):
                left = np.inf
                break
            for y in range(SIDE):
                first_u, first_v = F(u + b * (y - RADIUS) - a * RADIUS), F(v + d * (y - RADIUS) - c * RADIUS)
                for x in range(SIDE):
                    seen[0, U(y * SIDE + x)] = _sample(grey, first_u + F(a) * F(x), first_v + F(c) * F(x))
            _centre(seen, 0)
            gain = F(np.sqrt(contrast / (_dot(seen, 0, seen, 0) + 1e-3)))
            for at in range(PADDED):
                seen[0, at] = gain * seen[0, at] - terms[6, at]
            left = _dot(seen, 0, seen, 0) if 0.5 < gain < 2 else np.inf
            for j in range(6):
                pull[j] = _dot(terms, j, seen, 0) - stiffness * bent[j]
            for j in range(6):
                step[j] = 0
                for k in range(6):
                    step[j] += inverse[j, k] * pull[k]
                left -= step[j] * pull[j]
                bent[j] += step[j] if j >= 2 else 0
            u, v = u - a * step[0] - b * step[1], v - c * step[0] - d * step[1]
            a, b = a - a * step[2] - b * step[4], b - a * step[3] - b * step[5]
            c, d = c - c * step[2] - d * step[4], d - c * step[3] - d * step[5]
            if step[0] ** 2 + step[1] ** 2 < 0.1**2:
                break
        if left < np.inf:
            noise = max(left, 0) / AREA
            misfit[i] = np.sqrt(noise * AREA / contrast)
            spread[i, 0], spread[i, 1], spread[i, 2] = (
                noise * inverse[0, 0],
                noise * inverse[0, 1],
                noise * inverse[1, 1],
            )
            patches.pixels[row, 0], patches.pixels[row, 1] = u, v
            warps[row, 0, 0], warps[row, 0, 1], warps[row, 1, 0], warps[row, 1, 1] = a, b, c, d
    return misfit, spread
