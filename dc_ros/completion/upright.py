"""Depth from planar scans, without a network: their lines drawn upward as walls, which stand on the floor.

One line says nothing of what is over or under it, so only a narrow band along it is trusted.
"""

from collections.abc import Sequence

import numpy as np

from dc_ros.completion.pixels import SENSOR_SIGMA, UNSUPPORTED_SIGMA, Completion
from dc_ros.geometry.points import sector_of, transformed
from dc_ros.geometry.rigid import invert
from dc_ros.kernels import F, U, kernel
from dc_ros.world.floor import Plane, level_frame

SECTORS = 2880  # of about a pixel
BAND_M, NOISE_M = F(0.01), F(0.015)  # the first is above and below the line
WIDEST_STEP = 24  # sectors between neighbouring beams: 3 degrees
SAME_SURFACE = F(0.94)  # the least ratio of neighbours' reaches
OPEN_M = 20.0  # the guess where nothing returns


def complete_upright(scans: Sequence[np.ndarray], floor: Plane, K: np.ndarray, shape: tuple[int, ...]) -> Completion:
    """The scans' points, each in its driver's order, and the floor are in the camera's frame."""
    level_from_camera = invert(level_frame(floor.up, np.array([0.0, 0, 1]), np.array([0.0, -1, 0])))
    nearness, line_z = np.zeros(SECTORS, F), np.full(SECTORS, np.nan, F)
    for points in scans:
        _draw(transformed(level_from_camera, points), nearness, line_z)
    drawn = np.flatnonzero(nearness)
    nearness[:] = np.interp(np.arange(SECTORS), drawn, nearness[drawn], period=SECTORS) if len(drawn) else 1 / OPEN_M
    rays = (level_from_camera[:3, :3] @ np.linalg.inv(K)).astype(F)
    per_height = 1 / floor.height_m if floor.height_m and floor.height_m > 0 else 0.0
    result = Completion(*(np.empty(shape[:2], kind) for kind in (F, F, np.bool_)))
    _fill(rays, nearness, line_z, F(per_height), F(0.5 / K[1, 1]), result)
    return result


@kernel
def _draw(points: np.ndarray, nearness: np.ndarray, line_z: np.ndarray) -> None:
    """Keeps the inverse reach and the z of each sector's nearest line. Neighbours on one surface are joined."""
    last, last_near = 0, F(0)
    for x, y, z in points:
        sector, near = sector_of(x, y, SECTORS), F(1) / np.sqrt(x * x + y * y)
        if not 0 < near < np.inf:
            continue
        steps = (last - sector + SECTORS // 2) % SECTORS - SECTORS // 2
        joined = abs(steps) <= WIDEST_STEP and min(near, last_near) > SAME_SURFACE * max(near, last_near)
        for step in range(max(abs(steps), 1) if joined else 1):
            at = (sector + (step if steps > 0 else -step)) % SECTORS
            between = near + (last_near - near) * step / max(abs(steps), 1)
            if between > nearness[at]:
                nearness[at], line_z[at] = between, z
        last, last_near = sector, near


@kernel
def _fill(
    rays: np.ndarray, nearness: np.ndarray, line_z: np.ndarray, per_height: float, half_pixel: float, out: Completion
) -> None:
    """`rays` takes a pixel to its point at a depth of 1, in the level frame. `per_height` is 0 for no floor."""
    depth, sigma, trusted = out
    for v in range(depth.shape[0]):
        x0, y0, z0 = rays[0, 1] * F(v) + rays[0, 2], rays[1, 1] * F(v) + rays[1, 2], rays[2, 1] * F(v) + rays[2, 2]
        for u in range(depth.shape[1]):
            x, y, z = x0 + rays[0, 0] * F(u), y0 + rays[1, 0] * F(u), z0 + rays[2, 0] * F(u)
            sector = U(sector_of(x, y, SECTORS))
            wall = nearness[sector] * np.sqrt(x * x + y * y)
            own = F(1) / max(wall, -z * per_height, F(1e-3))
            on_line = (wall >= -z * per_height) & (abs(z * own - line_z[sector]) <= max(BAND_M, half_pixel * own))
            depth[v, u], trusted[v, u] = own, on_line
            sigma[v, u] = NOISE_M + SENSOR_SIGMA * own if on_line else UNSUPPORTED_SIGMA * own
