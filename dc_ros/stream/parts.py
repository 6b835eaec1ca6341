"""Whole sweeps from a driver that sends parts of them, or two LiDARs in one frame."""

from dataclasses import replace

import numpy as np

from dc_ros.msgs.sweep import Sweep, Timing

SECTORS = 36
LONGEST_NS = 250_000_000  # parts further apart are not of one sweep
TOGETHER_NS = 25_000_000  # clouds this close are parts, whatever they cover
MOST_PARTS = 500


class Assembler:
    """A cloud that repeats its forerunner's directions is a whole sweep, and passes straight through.

    Parts are gathered until they cover what the last sweep did, so a sweep is out as soon as its last part is in.
    """

    def __init__(self) -> None:
        self._parts: list[Sweep] = []
        self._covered, self._wanted, self._last = (np.zeros(SECTORS, bool) for _ in range(3))
        self._last_ns = self._emitted_ns = 0

    def add(self, cloud: Sweep) -> Sweep | None:
        sectors = _sectors(cloud.points)
        repeats = (sectors & self._last).sum() > 0.6 * min(sectors.sum(), self._last.sum())
        if not 0 <= cloud.stamp_ns - self._last_ns < LONGEST_NS:
            self._parts, self._covered, repeats = [], np.zeros(SECTORS, bool), True
        self._last, self._last_ns = sectors, cloud.stamp_ns
        self._parts.append(cloud)
        self._covered = self._covered | sectors
        since_ns = cloud.stamp_ns - self._emitted_ns
        whole = repeats or (self._wanted & ~self._covered).sum() <= 0.05 * self._wanted.sum() or since_ns > LONGEST_NS
        if (not whole or 0 <= since_ns < TOGETHER_NS) and len(self._parts) < MOST_PARTS:
            return None
        parts, self._parts, self._emitted_ns = self._parts, [], cloud.stamp_ns
        self._wanted, self._covered = self._covered, np.zeros(SECTORS, bool)
        return _joined(parts) if len(parts) > 1 else cloud


def _sectors(points: np.ndarray) -> np.ndarray:
    x, y, _ = points[:: len(points) // 1000 + 1].T
    return np.bincount((np.arctan2(y, x) * (SECTORS / 2 / np.pi) + SECTORS).astype(int) % SECTORS, None, SECTORS) > 0


def _joined(parts: list[Sweep]) -> Sweep:
    last = parts[-1]
    points = np.concatenate([part.points + (part.origin - last.origin).astype(np.float32) for part in parts])
    times = np.concatenate([np.broadcast_to(part.seconds_after(last.stamp_ns), len(part.points)) for part in parts])
    rings = [part.rings for part in parts if part.rings is not None]
    return replace(
        last,
        points=points,
        times_s=times.astype(np.float32),
        timing=Timing.PARTS if last.times_s is None else last.timing,
        rings=np.concatenate(rings) if len(rings) == len(parts) else None,
    )
