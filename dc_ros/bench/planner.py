"""The cheapest path through a costmap, and the command that follows it."""

import math
from functools import cache
from itertools import product

import cv2
import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from dc_ros.bench.costmap import RESOLUTION_M, SHAPE, cells_of, centres_of
from dc_ros.geometry.rigid import apply, invert

KEEP_OFF_M = 0.35  # from a lethal cell's centre: the robot's radius and a cell
INFLATION_M = 0.7  # nearer cells cost more
TOLERANCE_M = 0.5  # a path may end this far from a goal that is blocked, as NavFn's may
SPEED, TURN = 0.5, 0.8  # the most, in m/s and rad/s
LOOK_AHEAD = 4  # cells
DRIVES_WITHIN_RAD = 0.6  # of the way to go; beyond that it turns on the spot
CENTRES = centres_of(np.indices(SHAPE).reshape(2, -1)[::-1].T)  # of every cell, row by row


def plan(lethal: np.ndarray, place: np.ndarray, goal: np.ndarray) -> np.ndarray | None:
    """[n, 2] from the robot's cell to the goal, or None if there is no way."""
    room = RESOLUTION_M * cv2.distanceTransform((~lethal).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    cost = 1 + 10 * (1 - room / INFLATION_M).clip(min=0) ** 2
    column, row = cells_of(place)
    allowed = room >= KEEP_OFF_M
    # A robot that finds itself too near to something may leave, but not go nearer.
    around = np.s_[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
    allowed[around] |= room[around] >= max(room[row, column], RESOLUTION_M)

    graph = _neighbours().copy()
    graph.data *= np.where(allowed, cost, np.inf).ravel()[graph.indices]
    costs, previous = dijkstra(graph, indices=row * SHAPE[1] + column, return_predecessors=True)
    short_m = np.where(np.isfinite(costs), np.linalg.norm(CENTRES - goal[:2], axis=1), np.inf)
    if short_m.min() > TOLERANCE_M:
        return None
    path = [short_m.argmin()]
    while previous[path[-1]] >= 0:  # the robot's own cell has none
        path.append(previous[path[-1]])
    return CENTRES[path[::-1]]


def follow(path: np.ndarray | None, odom_from_base: np.ndarray) -> tuple[float, float]:
    """A speed and a turn rate. With no path it turns on the spot, so that its sensors may find one."""
    if path is None:
        return 0.0, TURN
    x, y, _ = apply(invert(odom_from_base), np.append(path[min(LOOK_AHEAD, len(path) - 1)], 0))
    bearing = math.atan2(y, x)
    return SPEED * max(1 - (bearing / DRIVES_WITHIN_RAD) ** 2, 0), float(np.clip(2 * bearing, -TURN, TURN))


@cache
def _neighbours() -> csr_matrix:
    """The distance from each cell to the eight around it."""
    cells = np.arange(math.prod(SHAPE)).reshape(SHAPE)
    steps = [step for step in product((-1, 0, 1), repeat=2) if any(step)]
    inner = cells[1:-1, 1:-1].ravel()
    ends = np.concatenate([inner + down * SHAPE[1] + across for down, across in steps])
    lengths = np.repeat(np.linalg.norm(steps, axis=1), len(inner))
    return csr_matrix((lengths, (np.tile(inner, len(steps)), ends)), shape=(cells.size, cells.size))
