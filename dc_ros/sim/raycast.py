"""First hits of rays on a scene's solids, through a bounding volume hierarchy."""

from copy import copy
from typing import NamedTuple

import numpy as np

from dc_ros.kernels import F, inline, kernel
from dc_ros.sim import textures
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
    Mesh,
    Scene,
)

Triple = tuple[float, float, float]
MISS = F(1e9)
ONE = F(1)


class Hits(NamedTuple):
    distance: np.ndarray  # in lengths of the direction; MISS where nothing is hit
    solid: np.ndarray  # row of the table, or -1


class Triangles(NamedTuple):
    corners: np.ndarray  # in the world
    tints: np.ndarray
    solid: np.ndarray  # the row that each belongs to

    @staticmethod
    def of(meshes: dict[int, Mesh], from_solid: np.ndarray, centre: np.ndarray) -> "Triangles":
        parts = [(np.empty((0, 3, 3), F), np.empty((0, 3), F), np.empty(0, np.int64))]
        for row, (corners, tints, _) in meshes.items():
            placed = (corners.reshape(-1, 3) @ from_solid[row].T + centre[row]).reshape(corners.shape)
            parts.append((placed, tints, np.full(len(tints), row)))
        return Triangles(*map(np.concatenate, zip(*parts, strict=True)))


class World:
    """A finished scene, ready for rays."""

    def __init__(self, scene: Scene) -> None:
        self.indoors, self.ceiling_m, self.exact = scene.indoors, scene.ceiling_m, scene.exact
        self.solids = np.array(scene.rows, np.float32)
        self.atlas, self.polish = textures.atlas() if scene.atlas is None else scene.atlas, scene.polish
        from_solid = np.linalg.inv(self.solids[:, AXES : AXES + 9].reshape(-1, 3, 3))
        self.reach, centre = np.abs(from_solid).sum(axis=2), self.solids[:, CENTRE : CENTRE + 3]
        self.triangles = Triangles.of(scene.meshes, from_solid, centre)
        boxes = np.hstack([centre - self.reach, centre + self.reach])
        self._links = _grafted(hierarchy(boxes), scene.meshes)
        self._bounds = _refit(self._links, boxes, self.triangles.corners)
        self._owners = np.r_[np.arange(len(centre)), self.triangles.solid, -1].astype(np.int32)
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
        distance, leaf = self.trace(origins, directions, limit, seconds)
        return Hits(distance, self.solid_of(leaf))

    def solid_of(self, leaf: np.ndarray) -> np.ndarray:
        return self._owners[leaf]

    def trace(
        self, origins: np.ndarray, directions: np.ndarray, limit: float = 1000.0, seconds: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `cast`, but with the leaves that are hit. The solids are numbered first, and then the triangles."""
        corners = self.triangles.corners
        shape, bounds = directions.shape[:-1], self._bounds
        starts, rays = (np.ascontiguousarray(part, np.float32).reshape(-1, 3) for part in (origins, directions))
        times = np.array(seconds, np.float32).reshape(-1)
        if len(self._movers) and len(times):
            first, last = self._centres(float(times.min())), self._centres(float(times.max()))
            boxes = np.hstack([np.minimum(first, last) - self.reach, np.maximum(first, last) + self.reach])
            bounds = _refit(self._links, boxes, corners)
        distance, leaf = _cast(self.solids, corners, bounds, self._links, starts, rays, times, float(limit))
        return distance.reshape(shape), leaf.reshape(shape)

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
def hierarchy(boxes: np.ndarray) -> np.ndarray:
    """A node's link is its first child, whose sibling follows it, or -1 - box for a leaf."""
    links = np.empty(2 * len(boxes) - 1, np.int32)
    todo, used = [(0, np.arange(len(boxes)))], 1
    while todo:
        node, members = todo.pop()
        own = boxes[members]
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
    return links


def _grafted(links: np.ndarray, meshes: dict[int, Mesh]) -> np.ndarray:
    """Each mesh's own hierarchy takes the place of its solid's leaf."""
    parts, nodes, leaves = [links], len(links), (len(links) + 1) // 2
    for row, mesh in meshes.items():
        own = np.where(mesh.links < 0, mesh.links - leaves, mesh.links + nodes - 1)
        links[links == -1 - row] = own[0]
        parts.append(own[1:])
        nodes, leaves = nodes + len(own) - 1, leaves + len(mesh.corners)
    return np.concatenate(parts)


@kernel
def _refit(links: np.ndarray, boxes: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The hierarchy's bounds, from those of the solids and the triangles. Children come after their parent."""
    bounds = np.empty((len(links), 6), np.float32)
    for node in range(len(links) - 1, -1, -1):
        link = links[node]
        for side in range(6):
            if link >= 0:
                a, b, c = bounds[link, side], bounds[link + 1, side], bounds[link, side]
            elif -1 - link < len(boxes):
                a = b = c = boxes[-1 - link, side]
            else:
                i = -1 - link - len(boxes)
                a, b, c = corners[i, 0, side % 3], corners[i, 1, side % 3], corners[i, 2, side % 3]
            bounds[node, side] = min(a, b, c) if side < 3 else max(a, b, c)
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


@inline
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def edges_of(corners: np.ndarray, i: int) -> tuple[Triple, Triple]:
    x, y, z = corners[i, 0, 0], corners[i, 0, 1], corners[i, 0, 2]
    first = corners[i, 1, 0] - x, corners[i, 1, 1] - y, corners[i, 1, 2] - z
    return first, (corners[i, 2, 0] - x, corners[i, 2, 1] - y, corners[i, 2, 2] - z)


@inline
def _enter_triangle(corners: np.ndarray, i: int, origin: Triple, direction: Triple) -> float:
    """By Cramer's rule."""
    first, second = edges_of(corners, i)
    start = origin[0] - corners[i, 0, 0], origin[1] - corners[i, 0, 1], origin[2] - corners[i, 0, 2]
    normal, turned = cross(first, second), cross(start, direction)
    scale = -ONE / dot(direction, normal)
    a, b, t = scale * dot(second, turned), -scale * dot(first, turned), scale * dot(start, normal)
    return t if a >= 0 and b >= 0 and a + b <= 1 and t > 0 else MISS


@kernel
def _cast(
    solids: np.ndarray,
    corners: np.ndarray,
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
                if -1 - link < len(solids):
                    t = _enter_solid(solids, -1 - link, origin, direction, times[min(ray, len(times) - 1)])
                else:
                    t = _enter_triangle(corners, -1 - link - len(solids), origin, direction)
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
