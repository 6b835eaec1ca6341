"""Corners, and the patches by which they are known again (Shi and Tomasi, 1994).

From frame to frame a corner drifts. Each is therefore matched to the patch that it first showed, under an affine warp.
What is left of the difference tells a patch on one surface from one that straddles two, or is covered or blurred.
"""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.kernels import F, U, inline, kernel

RADIUS = 5
SIDE = 2 * RADIUS + 1
AREA = SIDE * SIDE
MARGIN = RADIUS + 3
FAINTEST = 4e-5  # in cornerMinEigenVal's units: a corner of about six grey levels
STIFFNESS = 1.0  # of the warp, against the image's evidence
STEPS = 6


class Match(NamedTuple):
    misfit: np.ndarray  # what is left of the difference, as a share of the patch's contrast. Infinite outside the image
    spread: np.ndarray  # [n, 3]: the xx, xy and yy of the position's covariance, in pixels


def find_corners(half: np.ndarray, taken: np.ndarray, cell: int, most: int) -> np.ndarray:
    """The best corner of each cell that holds none of `taken`. All are in pixels of the image twice `half`'s size."""
    found = _best_of_cells(cv2.cornerMinEigenVal(half, 3), taken / 2, cell)
    return 2 * found[np.argsort(-found[:, 2], kind="stable")[:most], :2]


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
    found, count, margin = best.reshape(-1, 3), 0, MARGIN // 2 + 1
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
def cut(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The patches around the pixels, each with a rim for its slopes. One that leaves the image is blank."""
    patches = np.zeros((len(pixels), SIDE + 2, SIDE + 2), F)
    for i in range(len(pixels)):
        if _inside(grey, pixels[i, 0], pixels[i, 1], RADIUS + 1, RADIUS + 1):
            left, top = F(pixels[i, 0] - RADIUS - 1), F(pixels[i, 1] - RADIUS - 1)
            for y in range(SIDE + 2):
                for x in range(SIDE + 2):
                    patches[i, y, x] = _sample(grey, left + F(x), top + F(y))
    return patches


def match(grey: np.ndarray, patches: np.ndarray, pixels: np.ndarray, warps: np.ndarray) -> Match:
    """Moves `pixels` and the 2x2 `warps` to where the patches fit best. Exposure may have changed."""
    found = Match(np.full(len(pixels), np.inf), np.zeros((len(pixels), 3)))
    _match(grey, patches, pixels, warps, *found)
    return found


@inline
def _dot(first: np.ndarray, j: int, second: np.ndarray, k: int) -> float:
    total = F(0)
    for at in range(first.shape[1]):
        total += first[j, at] * second[k, at]
    return total


@inline
def _centre(rows: np.ndarray, j: int) -> None:
    mean = F(0)
    for at in range(AREA):
        mean += rows[j, at]
    mean /= F(AREA)
    for at in range(AREA):
        rows[j, at] -= mean


@inline
def _invert(matrix: np.ndarray) -> None:
    """In place. It is positive definite, so no pivot need be chosen."""
    for k in range(6):
        pivot = 1 / matrix[k, k]
        matrix[k, k] = 1
        for j in range(6):
            matrix[k, j] *= pivot
        for i in range(6):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0
                for j in range(6):
                    matrix[i, j] -= factor * matrix[k, j]


@inline
def _linearise(patches: np.ndarray, i: int, rows: np.ndarray) -> None:
    """Rows 0 to 5 are how the patch changes with its shift and its warp, and row 6 is the patch."""
    for y in range(SIDE):
        for x in range(SIDE):
            at, right, down = U(y * SIDE + x), F(x - RADIUS), F(y - RADIUS)
            along_u = F(0.5) * (patches[i, y + 1, x + 2] - patches[i, y + 1, x])
            along_v = F(0.5) * (patches[i, y + 2, x + 1] - patches[i, y, x + 1])
            rows[0, at], rows[2, at], rows[3, at] = along_u, along_u * right, along_u * down
            rows[1, at], rows[4, at], rows[5, at] = along_v, along_v * right, along_v * down
            rows[6, at] = patches[i, y + 1, x + 1]
    for j in range(7):
        _centre(rows, j)


@kernel
def _match(
    grey: np.ndarray, patches: np.ndarray, pixels: np.ndarray, warps: np.ndarray, misfit: np.ndarray, spread: np.ndarray
) -> None:
    """Inverse compositional Gauss-Newton (Baker and Matthews, 2004)."""
    rows, seen = np.zeros((7, 128), F), np.zeros((1, 128), F)  # padded, to vectorise
    inverse, pull, step, bent = np.empty((6, 6)), np.empty(6), np.empty(6), np.empty(6)
    for i in range(len(pixels)):
        _linearise(patches, i, rows)
        contrast = _dot(rows, 6, rows, 6)
        if contrast < 1:
            continue
        stiffness = STIFFNESS * contrast
        for j in range(6):
            for k in range(j + 1):
                inverse[j, k] = inverse[k, j] = _dot(rows, j, rows, k)
            inverse[j, j] += stiffness if j >= 2 else 1e-3
            bent[j] = 0
        _invert(inverse)
        u, v = pixels[i, 0], pixels[i, 1]
        a, b, c, d = warps[i, 0, 0], warps[i, 0, 1], warps[i, 1, 0], warps[i, 1, 1]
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
            for at in range(128):
                seen[0, at] = gain * seen[0, at] - rows[6, at]
            left = _dot(seen, 0, seen, 0) if 0.5 < gain < 2 else np.inf
            for j in range(6):
                pull[j] = _dot(rows, j, seen, 0) - stiffness * bent[j]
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
            pixels[i, 0], pixels[i, 1] = u, v
            warps[i, 0, 0], warps[i, 0, 1], warps[i, 1, 0], warps[i, 1, 1] = a, b, c, d
