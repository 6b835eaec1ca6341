"""What the order and shape of a spinning LiDAR's returns show of when they were taken."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import to_camera

TURN = 2 * np.pi
SAMPLES = 2000
LASER_OFFSETS = np.radians(12)  # the lasers of one firing differ this much in azimuth, at most
WHOLE = 0.9  # of a turn; less is a cropped sweep, or part of one
LEAST_SHIFT_M = 0.05  # at the seam, for it to show anything


class Spin(NamedTuple):
    start: float  # the azimuth at which the first return was taken
    direction: int  # -1 is clockwise, seen from above
    span: float  # of the returns, in turns

    def phases(self, points: np.ndarray) -> np.ndarray:
        """Each return's share of a turn. A cropped sweep is taken to start opposite its middle."""
        start = self.start if self.span > WHOLE else self.start - self.direction * np.pi * (1 - self.span)
        turns = (np.arctan2(points[:, 1], points[:, 0]) - np.float32(start)) * np.float32(self.direction / TURN)
        return turns - np.floor(turns + np.float32(1e-5))


def find_spin(points: np.ndarray) -> Spin | None:
    """None unless the returns come column by column or ring by ring."""
    sample = points[:: len(points) // SAMPLES + 1]
    if len(sample) < 100:
        return None
    azimuth, elevation = np.arctan2(sample[:, 1], sample[:, 0]), _elevation(sample)
    steps = (np.diff(azimuth) + np.pi) % TURN - np.pi
    direction = 1 if steps.sum() > 0 else -1
    progress = direction * np.r_[0, steps.cumsum()]
    if np.max(np.maximum.accumulate(progress) - progress) < LASER_OFFSETS and progress[-1] < 1.1 * TURN:
        return Spin(azimuth[0], direction, min(progress[-1] / TURN, 1)) if progress[-1] > 2 * LASER_OFFSETS else None
    direction = 1 if np.median(steps) > 0 else -1
    if np.mean(direction * steps > 0) < 0.85 or np.median(np.abs(np.diff(elevation))) > np.radians(0.1):
        return None
    # The lowest ring meets the ground all round, so its ends are the sweep's.
    gaps = np.diff(np.sort(azimuth), append=azimuth.min() + TURN)
    span = 1 - gaps.max() / TURN
    x, y, _ = points[0 if elevation[0] < elevation[-1] else -1]
    start = np.arctan2(y, x) - (elevation[0] >= elevation[-1]) * direction * (span * TURN if span <= WHOLE else 1e-3)
    return Spin(start, direction, span)


def is_skewed(points: np.ndarray, times_s: np.ndarray, twist: np.ndarray, by_seam: bool) -> bool | None:
    """Whether the sweep still holds the LiDAR's motion. None where it cannot show that, as when standing.

    The seam tells only where the order of the returns is the order of firing.
    """
    by_rings = _rings_are_level(points, times_s, twist)
    return _seam_is_open(points, times_s, twist) if by_seam and by_rings is not False else by_rings


def _elevation(points: np.ndarray) -> np.ndarray:
    return np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))


def _rings_are_level(points: np.ndarray, times_s: np.ndarray, twist: np.ndarray) -> bool | None:
    """A ring keeps one elevation until deskewing moves its returns. Undoing that then levels it again."""
    every = len(points) // SAMPLES + 1
    undone = to_camera(points[::every], np.eye(4), twist, -times_s[::every])

    def sharpness(elevation: np.ndarray) -> int:
        """Pairs of returns within 0.01 degrees of each other."""
        elevation = np.sort(elevation)
        return int((np.searchsorted(elevation, elevation + 2e-4) - np.arange(len(elevation))).sum())

    as_is, levelled = sharpness(_elevation(points[::every])), sharpness(_elevation(undone))
    return as_is > levelled if max(as_is, levelled) > 1.4 * min(as_is, levelled) else None


def _seam_is_open(points: np.ndarray, times_s: np.ndarray, twist: np.ndarray) -> bool | None:
    """The last returns lie beside the first. Do they lie on their surfaces as they are, or once deskewed?"""
    first_s, span_s = times_s.min(), np.ptp(times_s)
    early, late = points[times_s < first_s + 0.015 * span_s], points[times_s > first_s + 0.997 * span_s]
    early, late = (side[:: len(side) // most + 1].astype(np.float64) for side, most in ((early, 1000), (late, 100)))
    rays = [side / np.linalg.norm(side, axis=1, keepdims=True) for side in (late, early)]
    beside = rays[0] @ rays[1].T > np.cos(np.radians(4))  # [late, early]
    enough = beside.sum(axis=1) >= 8
    late, weights = late[enough], beside[enough] / beside[enough].sum(axis=1, keepdims=True)
    centres = weights @ early
    squares = (weights @ (early[:, :, None] * early[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    spreads, axes = np.linalg.eigh(squares - centres[:, :, None] * centres[:, None])
    flat = (spreads[:, 0] < 0.03**2) & (spreads[:, 1] > 9 * spreads[:, 0] + 0.03**2)
    moved = to_camera(late, np.eye(4), twist, span_s)
    as_is, deskewed = (np.einsum("ij,ij->i", side - centres, axes[..., 0]) for side in (late, moved))
    telling = flat & (np.abs(as_is - deskewed) > LEAST_SHIFT_M)
    # Only a hypothesis that fits counts: an edge at the seam fits neither.
    raw, done = (np.sum(telling & (np.abs(gap) < 0.3 * np.abs(as_is - deskewed))) for gap in (deskewed, as_is))
    return bool(raw > done) if max(raw, done) >= 3 + 3 * min(raw, done) else None
