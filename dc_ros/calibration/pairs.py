"""Pairs of views that lie far enough apart to show depth, each with the returns that both may see."""

from typing import NamedTuple

import numpy as np

from dc_ros.calibration.footage import Footage, Path, Scan, View
from dc_ros.geometry.motion import to_camera

PARALLAX = 0.1  # the travel between a pair's views, as a share of the range of the things around
LENGTHS = (0.7, 1.7)  # of that: short pairs are easy to match, and long ones tell more
TURN = np.radians(8)  # a pair ends sooner where the rig has turned this much
LEAST = 0.3  # of either, for a pair to be worth having
LONGEST_S = 2.5
NEAREST_SCAN_S = 0.3
ALIKE = 0.7


class Pair(NamedTuple):
    first: View
    second: View
    points: np.ndarray  # deskewed, in the LiDAR's frame at `scan_s`
    scan_s: float
    travel_m: float
    turn: float


def progress(start: np.ndarray, ends: np.ndarray, range_m: float) -> np.ndarray:
    """How far each of the poses `ends` is from `start`, where 1 is the usual distance between a pair's views."""
    travel_m, turn = _apart(start, ends)
    return np.maximum(travel_m / (PARALLAX * max(range_m, 0.5)), turn / TURN)


def _apart(start: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cosine = (np.einsum("ij,...ij->...", start[:3, :3], ends[..., :3, :3]) - 1) / 2
    return np.linalg.norm(ends[..., :3, 3] - start[:3, 3], axis=-1), np.arccos(cosine.clip(-1, 1))


def choose_pairs(footage: Footage, time_offset_s: float, most: int) -> list[Pair]:
    """In time order. They look ahead and back by turns, so that what comes into view and what leaves it cancel."""
    views, scans, path, _ = footage
    if len(views) < 2 or not scans:
        return []
    times_s, scans_s = np.array([view.time_s for view in views]) + time_offset_s, np.array([s.time_s for s in scans])
    poses, found = path.at(times_s), []
    for first, time_s in enumerate(times_s):
        scan = scans[np.abs(scans_s - time_s).argmin()]
        for way in (1, -1) if first % 2 else (-1, 1):
            others = np.flatnonzero((way * (times_s - time_s) > 0) & (np.abs(times_s - time_s) < LONGEST_S))[::way]
            if not len(others) or abs(scan.time_s - time_s) > NEAREST_SCAN_S:
                continue
            apart = progress(poses[first], poses[others], scan.range_m)
            best = np.abs(apart - LENGTHS[first // 2 % 2]).argmin()
            if LEAST < apart[best] < 4 and path.covers(*sorted((time_s, times_s[others[best]]))):
                found.append((first, others[best], scan))
                break
    return [
        Pair(views[a], views[b], _deskewed(scan, path), scan.time_s, *map(float, _apart(poses[a], poses[b])))
        for a, b, scan in spread(found, most)
    ]


def look_alike(pairs: list[Pair]) -> bool:
    """Whether their views are much the same, though they lie apart. Real drives correlate by about 0.2."""
    textures = ([view.levels[-2].texture.ravel().astype(np.float32) for view in pair[:2]] for pair in pairs)
    return bool(np.median([a @ b / (np.sqrt((a @ a) * (b @ b)) + 1) for a, b in textures]) > ALIKE)


def spread(items: list, most: int) -> list:
    """At most that many, evenly from first to last."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _deskewed(scan: Scan, path: Path) -> np.ndarray:
    if scan.times_s is None:
        return scan.points
    return to_camera(scan.points, np.eye(4), path.twists(np.array([scan.time_s]))[0], scan.times_s)
