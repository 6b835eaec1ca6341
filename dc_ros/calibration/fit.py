"""Gauss-Newton over a placement and the pairs' slips.

Odometry is never exact, so each pair's second camera may slip from it by a small rigid motion of its own.
"""

import cv2
import numpy as np

from dc_ros.calibration import matching
from dc_ros.calibration.footage import Path
from dc_ros.calibration.matching import STEP
from dc_ros.calibration.pairs import Pair
from dc_ros.calibration.placement import COUNT, STRIDE, TIME, Placement, quantities
from dc_ros.geometry.rigid import apply, invert

PRIOR = quantities(0.3, 1.0, 0.1, 0.1, 0.02)  # how far each quantity is expected to be from where the fit began
SLIP_M, SLIP_SHARE, SLIP_TURN = 0.01, 0.02, np.radians(0.3)  # the same for a slip; the share is of the travel
ALIKE = 8  # so many returns tell about as much as one would whose error were its own
MOMENTUM = 0.7
BLOCKS = 10  # stretches of the drive whose errors count as independent
SCENE_BIAS = np.r_[0.03, 0.02, 0.05, np.zeros(6)]  # by which glass, foliage and movers may mislead each stretch


class Fit:
    def __init__(self, pairs: list[Pair], path: Path, start: Placement) -> None:
        self.pairs, self.path, self.start = pairs, path, start
        self.placement, self.slips = start, np.zeros((len(pairs), 6))
        self.likeness, self.points = 0.0, 0  # of the two views around the returns, where 0 is chance and 1 identical
        self.expected_slips = np.repeat([(SLIP_M + SLIP_SHARE * pair.travel_m, SLIP_TURN) for pair in pairs], 3, axis=1)
        self._times_s = np.array([(pair.first.time_s, pair.second.time_s) for pair in pairs]).ravel()
        self._world_from_scans = path.at(np.array([pair.scan_s for pair in pairs]))[:, None]
        self._nearby: list[np.ndarray] = []
        self._lidars = np.inf, np.empty(0), np.empty(0)
        self._give, self._pulls = np.zeros((COUNT, COUNT)), np.zeros((len(pairs), COUNT))
        self._firmness = np.zeros((len(pairs), COUNT, COUNT))

    def run(self, level: int, points: int, free: np.ndarray, steps: int, slack: float = 1.0) -> None:
        """Fits the quantities marked `free`. `points` is the most a pair, and `slack` scales the expected slips."""
        change, slips, self._nearby = np.zeros(COUNT), np.zeros_like(self.slips), []
        for step in range(steps):
            keep = MOMENTUM if 1 < step < steps - 2 else 0.0
            more, more_slips = self._step(level, points, free, slack)
            change, slips = keep * change + more, keep * slips + more_slips
            self.placement, self.slips = self.placement.moved(change), self.slips + slips

    def covariance(self) -> np.ndarray:
        """After the last step: from how firmly the pairs hold it, and how much they and the stretches disagree."""
        pulls = self._pulls - self._pulls.mean(0)
        blocks = np.array([block.sum(0) for block in np.array_split(pulls, BLOCKS)])
        misled = np.hstack([block.sum(0) * SCENE_BIAS for block in np.array_split(self._firmness, BLOCKS)])
        return self._give + self._give @ (2 * pulls.T @ pulls + 2 * blocks.T @ blocks + misled @ misled.T) @ self._give

    def _step(self, level: int, points: int, free: np.ndarray, slack: float) -> tuple[np.ndarray, np.ndarray]:
        hessians, gradients = self._equations(level, points)
        weights = (slack * self.expected_slips) ** -2.0
        slip_give = np.linalg.inv(hessians[:, COUNT:, COUNT:] + weights[:, None] * np.eye(6))
        slip_pulls = gradients[:, COUNT:] + weights * self.slips
        following = -slip_give @ hessians[:, COUNT:, :COUNT]  # the slips that go with a change: Schur's complement
        self._firmness = hessians[:, :COUNT, :COUNT] + hessians[:, :COUNT, COUNT:] @ following
        hessian = self._firmness.sum(0) + np.diag(PRIOR**-2)
        self._pulls = gradients[:, :COUNT] + np.einsum("pi,pij->pj", slip_pulls, following)
        self._give = np.zeros((COUNT, COUNT))
        self._give[np.ix_(free, free)] = np.linalg.inv(hessian[free][:, free])
        change = -self._give @ (self._pulls.sum(0) + self.placement.change_from(self.start) / PRIOR**2)
        return change, following @ change - np.einsum("pij,pj->pi", slip_give, slip_pulls)

    def _equations(self, level: int, points: int) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's Hessian and gradient, by the change of placement and then by its slip."""
        camera_from_lidar, offset_s, zoom, stride = self.placement
        if offset_s != self._lidars[0]:
            times_s = self._times_s + offset_s
            from_scans = np.linalg.inv(self.path.at(times_s)).reshape(-1, 2, 4, 4) @ self._world_from_scans
            self._lidars = offset_s, from_scans, self.path.twists(times_s)
        poses = camera_from_lidar @ self._lidars[1]  # [pairs, 2, 4, 4]
        between = poses[:, 1] @ np.linalg.inv(poses[:, 0])
        poses[:, 1, :3] = np.array([cv2.Rodrigues(slip[3:])[0] for slip in self.slips]) @ poses[:, 1, :3]
        poses[:, 1, :3, 3] += self.slips[:, :3] + stride * between[:, :3, 3]

        chain = np.zeros((len(poses), 2, STEP, COUNT + 6))  # the two cameras' steps, by the change and the slip
        chain[..., :STEP], chain[:, 1, :6, COUNT:], chain[:, 1, :3, STRIDE] = np.eye(STEP), np.eye(6), between[:, :3, 3]
        chain[:, :, :6, TIME] = -_in_camera(self._lidars[2], camera_from_lidar).reshape(-1, 2, 6)

        K = self.pairs[0].first.levels[level].K @ np.diag([1 + zoom, 1 + zoom, 1])
        self._nearby = self._nearby or [
            _nearby(pair, pose, level, 2 * points) for pair, pose in zip(self.pairs, poses, strict=True)
        ]
        terms, self.points = [], 0
        for pair, nearby, pose, turn in zip(self.pairs, self._nearby, poses, between[:, :3, :3].copy(), strict=True):
            first, second = pair.first.levels[level].texture, pair.second.levels[level].texture
            seen = matching.in_both(nearby, pose, K, first.shape, points)
            terms.append(matching.equations(seen, first, second, K, turn))
            self.points += len(seen)
        hessians, gradients, likenesses = map(np.array, zip(*terms, strict=True))
        self.likeness = float(likenesses.sum() / max(self.points, 1))
        both = chain.reshape(len(poses), 2 * STEP, -1)
        return both.transpose(0, 2, 1) @ hessians @ both / ALIKE, np.einsum("pi,pij->pj", gradients, both) / ALIKE


def _nearby(pair: Pair, poses: np.ndarray, level: int, most: int) -> np.ndarray:
    """The pair's points in and around both views. Going through the whole sweep at each step is slow."""
    texture, K = pair.first.levels[level]
    seen = matching.in_both(pair.points, poses, K @ np.diag([0.8, 0.8, 1]), texture.shape, most)
    return apply(invert(poses[0]), seen[:, 0]).astype(np.float32)


def _in_camera(twists: np.ndarray, camera_from_lidar: np.ndarray) -> np.ndarray:
    rotation, translation = camera_from_lidar[:3, :3], camera_from_lidar[:3, 3]
    turns = twists[:, 3:] @ rotation.T
    return np.c_[twists[:, :3] @ rotation.T + np.cross(translation, turns), turns]
