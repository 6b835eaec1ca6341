"""First hits of rays on a scene's solids, through a bounding volume hierarchy."""

from copy import copy
from typing import NamedTuple

import numpy as np

from dc_ros.kernels import F, inline, kernel
from dc_ros.sim.scene import (
    AXES,
    BOX,
    CENTRE,
    CYLINDER,
    DENSITY,
    ELLIPSOID,
    LEAF,
    SHAPE,
    STARTS,
    STOPS,
    VELOCITY,
    Scene,
)

Triple = tuple[float, float, float]
MISS = F(1e9)
ONE = F(1)


class Hits(NamedTuple):
    distance: np.ndarray  # in lengths of the direction; MISS where nothing is hit
    solid: np.ndarray  # row of the table, or -1


class World:
    """A finished scene, ready for rays."""

    def __init__(self, scene: Scene) -> None:
        self.indoors, self.ceiling_m, self.exact = scene.indoors, scene.ceiling_m, scene.exact
        self.solids = np.array(scene.rows, np.float32)
        self._reach = np.abs(np.linalg.inv(self.solids[:, AXES : AXES + 9].reshape(-1, 3, 3))).sum(axis=2)
        centre = self.solids[:, CENTRE : CENTRE + 3]
        self._bounds, self._links = _build(np.hstack([centre - self._reach, centre + self._reach]))
        self._movers = np.flatnonzero(self.solids[:, VELOCITY : VELOCITY + 3].any(axis=1))

    def at(self, seconds: float) -> "World":
        """The world that much later, with its clock set back to 0."""
        if not len(self._movers):
            return self
        later = copy(self)
        later.solids = self.solids.copy()
        later.solids[:, CENTRE : CENTRE + 3] = self._centres(seconds)
        later.solids[:, [STARTS, STOPS]] -= seconds
        return later

    def is_moving(self, solid: np.ndarray) -> np.ndarray:
        """At time 0. Row -1, the sky, stands still."""
        under_way = (self.solids[:, STARTS] <= 0) & (self.solids[:, STOPS] > 0)
        return np.isin(solid, self._movers[under_way[self._movers]])

    def cast(
        self, origins: np.ndarray, directions: np.ndarray, limit: float = 1000.0, seconds: np.ndarray | float = 0.0
    ) -> Hits:
        """`origins` and `seconds` are one for all rays, or one a ray."""
        shape, bounds = directions.shape[:-1], self._bounds
        starts, rays = (np.ascontiguousarray(part, np.float32).reshape(-1, 3) for part in (origins, directions))
        times = np.array(seconds, np.float32).reshape(-1)
        if len(self._movers) and len(times):
            first, last = self._centres(float(times.min())), self._centres(float(times.max()))
            boxes = np.hstack([np.minimum(first, last) - self._reach, np.maximum(first, last) + self._reach])
            bounds = _refit(self._links, boxes)
        distance, solid = _cast(self.solids, bounds, self._links, starts, rays, times, float(limit))
        return Hits(distance.reshape(shape), solid.reshape(shape))

    def _centres(self, seconds: float) -> np.ndarray:
        span = self.solids[:, STARTS], self.solids[:, STOPS]
        moved_s = np.clip(F(seconds), *span) - np.clip(F(0), *span)
        return self.solids[:, CENTRE : CENTRE + 3] + moved_s[:, None] * self.solids[:, VELOCITY : VELOCITY + 3]


@inline
def noise(x: int, y: int, z: int) -> float:
    """A fixed pseudo-random number from 0 to 1 for each cell of space."""
    mixed = ((x * 73856093) ^ (y * 19349663) ^ (z * 83492791)) & 0x7FFFFFFF
    mixed = ((mixed ^ (mixed >> 13)) * 1274126177) & 0x7FFFFFFF
    return ((mixed ^ (mixed >> 15)) & 0xFFFF) / 65536


@inline
def into_solid(solids: np.ndarray, i: int, x: float, y: float, z: float) -> Triple:
    return (
        solids[i, AXES] * x + solids[i, AXES + 1] * y + solids[i, AXES + 2] * z,
        solids[i, AXES + 3] * x + solids[i, AXES + 4] * y + solids[i, AXES + 5] * z,
        solids[i, AXES + 6] * x + solids[i, AXES + 7] * y + solids[i, AXES + 8] * z,
    )


@kernel
def _running_area(boxes: np.ndarray) -> np.ndarray:
    hull, areas = boxes[0].copy(), np.empty(len(boxes))
    for i in range(len(boxes)):
        for axis in range(3):
            hull[axis] = min(hull[axis], boxes[i, axis])
            hull[axis + 3] = max(hull[axis + 3], boxes[i, axis + 3])
        x, y, z = hull[3] - hull[0], hull[4] - hull[1], hull[5] - hull[2]
        areas[i] = x * y + y * z + z * x
    return areas


@kernel
def _build(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A node's link is its first child, whose sibling follows it, or -1 - solid for a leaf."""
    bounds, links = np.empty((2 * len(boxes), 6), np.float32), np.empty(2 * len(boxes), np.int32)
    todo, used = [(0, np.arange(len(boxes)))], 1
    while todo:
        node, members = todo.pop()
        own = boxes[members]
        for axis in range(3):
            bounds[node, axis], bounds[node, axis + 3] = own[:, axis].min(), own[:, axis + 3].max()
        if len(members) == 1:
            links[node] = -1 - members[0]
            continue
        best, best_order, split = np.inf, members, 1
        for axis in range(4):  # the fourth order is by size, which sets ground and walls apart
            key = own[:, axis] + own[:, axis + 3] if axis < 3 else (own[:, 3:] - own[:, :3]).sum(axis=1)
            order = members[np.argsort(key)]
            before, after = _running_area(boxes[order]), _running_area(boxes[order[::-1]])
            for count in range(1, len(order)):
                cost = before[count - 1] * count + after[len(order) - count - 1] * (len(order) - count)
                if cost < best:
                    best, best_order, split = cost, order, count
        links[node] = used
        todo.append((used, best_order[:split].copy()))
        todo.append((used + 1, best_order[split:].copy()))
        used += 2
    return bounds, links


@kernel
def _refit(links: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The hierarchy's bounds for solids that have moved. Children come after their parent."""
    bounds = np.empty((len(links), 6), np.float32)
    for node in range(2 * len(boxes) - 2, -1, -1):
        link = links[node]
        for side in range(6):
            if link < 0:
                bounds[node, side] = boxes[-1 - link, side]
            else:
                first, second = bounds[link, side], bounds[link + 1, side]
                bounds[node, side] = min(first, second) if side < 3 else max(first, second)
    return bounds


@inline
def _slab(low: float, high: float, origin: float, inverse: float) -> tuple[float, float]:
    a, b = (low - origin) * inverse, (high - origin) * inverse
    return min(a, b), max(a, b)


@inline
def _enter_bounds(bounds: np.ndarray, node: int, origin: Triple, inverse: Triple) -> float:
    x0, x1 = _slab(bounds[node, 0], bounds[node, 3], origin[0], inverse[0])
    y0, y1 = _slab(bounds[node, 1], bounds[node, 4], origin[1], inverse[1])
    z0, z1 = _slab(bounds[node, 2], bounds[node, 5], origin[2], inverse[2])
    enter, leave = max(x0, y0, z0), min(x1, y1, z1)
    return enter if leave >= enter and leave > 0 else MISS


@inline
def _enter_solid(solids: np.ndarray, i: int, origin: Triple, direction: Triple, seconds: float) -> float:
    x, y, z = origin[0] - solids[i, CENTRE], origin[1] - solids[i, CENTRE + 1], origin[2] - solids[i, CENTRE + 2]
    if seconds != 0:
        starts, stops = solids[i, STARTS], solids[i, STOPS]
        moved_s = min(max(seconds, starts), stops) - min(max(F(0), starts), stops)
        x -= moved_s * solids[i, VELOCITY]
        y -= moved_s * solids[i, VELOCITY + 1]
        z -= moved_s * solids[i, VELOCITY + 2]
    ox, oy, oz = into_solid(solids, i, x, y, z)
    dx, dy, dz = into_solid(solids, i, direction[0], direction[1], direction[2])
    shape = solids[i, SHAPE]
    enter, leave = _slab(-ONE, ONE, oz, ONE / dz)
    if shape == BOX:
        x0, x1 = _slab(-ONE, ONE, ox, ONE / dx)
        y0, y1 = _slab(-ONE, ONE, oy, ONE / dy)
        enter, leave = max(enter, x0, y0), min(leave, x1, y1)
    else:
        flat = F(shape != CYLINDER)
        a = dx * dx + dy * dy + flat * dz * dz
        closest = -(ox * dx + oy * dy + flat * oz * dz) / a
        px, py, pz = ox + closest * dx, oy + closest * dy, flat * (oz + closest * dz)
        inside = ONE - px * px - py * py - pz * pz
        if not inside > 0:
            return MISS
        enter, leave = max(enter, closest - np.sqrt(inside / a)), min(leave, closest + np.sqrt(inside / a))
    if not leave >= enter:
        return MISS
    leaf = solids[i, LEAF]
    if leaf == 0:
        return enter if enter > 0 else MISS
    t = max(enter, leaf)
    for _ in range(24):
        if t >= leave:
            break
        a, b = int((x + t * direction[0]) / leaf + 4096), int((y + t * direction[1]) / leaf + 4096)
        c = int((z + t * direction[2]) / leaf + 4096)
        clump = 2 * noise(a >> 2, b >> 2, c >> 2) ** 2 if shape == ELLIPSOID else 1.0
        if noise(a, b, c) < solids[i, DENSITY] * clump:
            return t
        t += leaf
    return MISS


@kernel
def _cast(
    solids: np.ndarray,
    bounds: np.ndarray,
    links: np.ndarray,
    origins: np.ndarray,
    rays: np.ndarray,
    times: np.ndarray,
    limit: float,
) -> tuple[np.ndarray, np.ndarray]:
    distance, hit = np.empty(len(rays), np.float32), np.empty(len(rays), np.int32)
    nodes, entries = np.empty(len(links), np.int32), np.empty(len(links), np.float32)
    tiny = F(1e-12)
    for ray in range(len(rays)):
        start = min(ray, len(origins) - 1)
        origin = (origins[start, 0], origins[start, 1], origins[start, 2])
        direction = (rays[ray, 0] + tiny, rays[ray, 1] + tiny, rays[ray, 2] + tiny)
        inverse = (ONE / direction[0], ONE / direction[1], ONE / direction[2])
        best, solid, waiting = F(limit), -1, 1
        nodes[0], entries[0] = 0, 0
        while waiting:
            waiting -= 1
            if entries[waiting] >= best:
                continue
            link = links[nodes[waiting]]
            if link < 0:
                t = _enter_solid(solids, -1 - link, origin, direction, times[min(ray, len(times) - 1)])
                if t < best:
                    best, solid = t, -1 - link
                continue
            first = _enter_bounds(bounds, link, origin, inverse)
            second = _enter_bounds(bounds, link + 1, origin, inverse)
            if max(first, second) < best:
                nodes[waiting], entries[waiting] = link + (first < second), max(first, second)
                waiting += 1
            if min(first, second) < best:
                nodes[waiting], entries[waiting] = link + (first >= second), min(first, second)
                waiting += 1
        distance[ray], hit[ray] = best if solid >= 0 else MISS, solid
    return distance, hit
