"""The dense picture: a depth for every pixel, also above and below the LiDAR's field, and infinity for the sky.

It is for people and for perception that wants no holes. Outside the trusted depth it is a guess, not a measurement.
"""

import logging

import cv2
import numpy as np

from dc_ros.completion.checks import checked_frame
from dc_ros.completion.pixels import Completion
from dc_ros.completion.prefill import CELLS_PER_RADIAN, cell_size, shrunk
from dc_ros.geometry.projection import pixels_with_depth, points_of
from dc_ros.kernels import F, U, inline, kernel
from dc_ros.vision.keyframe import Exposure, Keyframe
from dc_ros.vision.outlook import Outlook
from dc_ros.vision.reader import open_reader
from dc_ros.vision.tracks import NO_TRACKS
from dc_ros.world.album import Shot
from dc_ros.world.floor import Plane, fit_floor

REACH = (5, 13)  # rows and columns of nodes around a return that count as the LiDAR's field
CAMERA_UP = np.array([[0.0, -1, 0]])
OUTDOORS_M, SKY = 15.0, 0.6  # where next to nothing is as far as this, white overhead is a ceiling; its least chance
SAME_SURFACE = F(1.15)


def dense_picture(
    rgb: np.ndarray, sparse: np.ndarray, K: np.ndarray, completion: Completion, *, encoder: str = "auto"
) -> np.ndarray:
    """Float32 metres, for a single frame. `encoder` is as the node's parameter. Without one, no sky is found."""
    if np.shape(sparse) != completion.depth.shape:
        raise ValueError(
            f"sparse and its completion must be of one size, not {np.shape(sparse)} and {completion.depth.shape}"
        )
    rgb, sparse, K = checked_frame(rgb, sparse, K, None)
    returns = points_of(np.nan_to_num(sparse, posinf=0), K).astype(F)
    floor, shot = fit_floor(returns, CAMERA_UP) or Plane(CAMERA_UP[0], None), Shot.of(0, rgb, K, np.eye(4))
    try:
        reader = open_reader(encoder)
    except ValueError as error:
        logging.warning(f"the dense picture has no sky, as {error}")
        reader = None
    keyframe = Keyframe.read(reader, Exposure(*shot[:4], floor, returns, NO_TRACKS)) if reader else None
    return draw(rgb, sparse, K, completion, floor, keyframe and Outlook(keyframe, shot, floor))


def draw(
    rgb: np.ndarray, sparse: np.ndarray, K: np.ndarray, completion: Completion, floor: Plane, outlook: Outlook | None
) -> np.ndarray:
    """In the LiDAR's field the depth is the completion's, and elsewhere the camera's. It is worked out on 2x2 cells."""
    cell = cell_size(K, len(rgb), rgb.shape[1], CELLS_PER_RADIAN)
    side, colours = 2 * cell, shrunk(rgb, 2 * cell)
    rows, columns = colours.shape[:2]
    v, u = (
        np.minimum(np.arange(n) * side + cell, size - 1) for n, size in zip((rows, columns), rgb.shape, strict=False)
    )
    depth, trusted = (image[v][:, u] for image in (completion.depth, completion.trusted))
    measured = np.zeros((rows, columns), np.uint8)
    where = pixels_with_depth(sparse)
    y, x = np.divmod(where, sparse.shape[1])
    measured[np.minimum(y // side, rows - 1), np.minimum(x // side, columns - 1)] = 1
    near = cv2.dilate(measured, np.ones(REACH, np.uint8)).view(np.bool_)
    above, below = (~np.logical_or.accumulate(near[::step])[::step] for step in (1, -1))
    plane = _floor_nearness(floor, u, v, K)
    if outlook:
        rough, sky = outlook.rough()
        nearness, sky, level = (cv2.resize(each, (columns, rows)) for each in (1 / rough, sky, outlook.floor))
        nearness = np.where((level > 0.5) & (plane > 0), plane, np.maximum(nearness, 0.9 * plane))
        sky = (sky > SKY) & (np.sum(sparse.take(where) > OUTDOORS_M) > 0.02 * len(where))
        guessed = (above | below | (sky & ~near)) & ~trusted
        nodes = np.where(guessed, np.where(sky, F(np.inf), 1 / nearness), depth)
    else:
        guessed = below & ~above
        nodes = np.where(guessed, _downward(depth, guessed, plane), depth)
    picture = completion.depth.copy()
    _paint(picture, completion.trusted, np.ascontiguousarray(rgb), colours, nodes, guessed, side)
    return picture


def _floor_nearness(floor: Plane, u: np.ndarray, v: np.ndarray, K: np.ndarray) -> np.ndarray:
    """Its inverse depth at each node. It is not positive above the horizon, or where no floor is known."""
    if not floor.height_m or floor.height_m < 0:
        return np.zeros((len(v), len(u)), F)
    per_u, per_v, constant = (floor.up @ np.linalg.inv(K) / -floor.height_m).astype(F)
    return (per_u * u + per_v * v[:, None] + constant).astype(F)


def _downward(depth: np.ndarray, below: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Under each column's lowest known node, the ground goes on; what stands on it goes down until it meets it."""
    inverse, lowest = 1 / depth, (np.maximum((~below).sum(axis=0) - 1, 0), np.arange(depth.shape[1]))
    # Ground that lies a little off the plane keeps its offset, so that there is no step where the field ends.
    offset = inverse[lowest] - plane[lowest]
    offset = np.where(offset < 0.08 * inverse[lowest], offset, 0)
    return 1 / np.maximum(plane + offset, inverse[lowest])


@inline
def _colour_gap(rgb: np.ndarray, v: int, u: int, colours: np.ndarray, y: int, x: int) -> float:
    gap = F(0)
    for channel in range(3):
        gap += abs(F(rgb[v, u, channel]) - F(colours[y, x, channel]))
    return gap


@kernel
def _paint(
    picture: np.ndarray,
    trusted: np.ndarray,
    rgb: np.ndarray,
    colours: np.ndarray,
    nodes: np.ndarray,
    guessed: np.ndarray,
    side: int,
) -> None:
    """Between nodes on one surface a pixel is interpolated. At an edge it joins the node most like it in colour."""
    (height, width), (rows, columns) = picture.shape, nodes.shape
    for y in range(-1, rows + 1):
        y0, y1, top = U(min(max(y, 0), rows - 1)), U(min(y + 1, rows - 1)), y * side + side // 2
        for x in range(-1, columns + 1):
            x0, x1, left = U(min(max(x, 0), columns - 1)), U(min(x + 1, columns - 1)), x * side + side // 2
            if not (guessed[y0, x0] | guessed[y0, x1] | guessed[y1, x0] | guessed[y1, x1]):
                continue
            a, b, c, d = F(1) / nodes[y0, x0], F(1) / nodes[y0, x1], F(1) / nodes[y1, x0], F(1) / nodes[y1, x1]
            smooth = max(a, b, c, d) <= SAME_SURFACE * min(a, b, c, d)
            for v in range(max(top, 0), min(top + side, height)):
                down = F(v - top) / F(side)
                for u in range(max(left, 0), min(left + side, width)):
                    if trusted[v, u]:
                        continue
                    across = F(u - left) / F(side)
                    if smooth:
                        upper, lower = a + across * (b - a), c + across * (d - c)
                        picture[v, u] = F(1) / (upper + down * (lower - upper))
                        continue
                    least, row, column = F(np.inf), y0, x0
                    for j, i, apart in (
                        (y0, x0, down + across),
                        (y0, x1, down + F(1) - across),
                        (y1, x0, F(1) - down + across),
                        (y1, x1, F(2) - down - across),
                    ):
                        gap = _colour_gap(rgb, v, u, colours, j, i) + F(20) * apart
                        if gap < least:
                            least, row, column = gap, j, i
                    if guessed[row, column]:
                        picture[v, u] = nodes[row, column]
