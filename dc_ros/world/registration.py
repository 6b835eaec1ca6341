"""Point-to-plane ICP of a sweep against the world's surfaces."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import along, twist_between
from dc_ros.geometry.rigid import from_quaternion, rigid, to_quaternion
from dc_ros.kernels import kernel
from dc_ros.world.planes import PlaneIndex, Planes, cell_means

SAMPLED = 24_000  # of a sweep's points, at most
NOISE_M, NOISE_SHARE = 0.01, 0.002  # of a match, and the further share of its range
LEAST_NOISE = 0.15
Rounds = tuple[tuple[int, float], ...]  # each searches so many levels coarser, and heeds matches so many cells off
NEAR: Rounds = ((0, 0.3), (0, 0.1), (0, 0.0))
WIDE: Rounds = ((2, 1.0), (2, 0.5), (1, 1.0), (1, 0.3), *NEAR)
FACING = 0.5  # how squarely a match must resist a motion to be a witness of it. Noisy normals stay below this
LEAST_SHIFT = 0.3  # of a unit twist: what it moves less is no witness
LEAST_WITNESSES = 8
WITNESS_RANGES = 4  # times the median. Farther, the beams' own pattern passes for surfaces
THINGS_M = (1.2, 0.9, 0.9, 0.9)  # the radii of what may move: a trolley, and people
KEPT_PACE = 0.25  # of the robot's step: a point that has shifted less in the LiDAR's frame shows nothing of it
SLIDE_M, RIVAL = 0.4, 0.1
OUT_OF_PLANE = np.array([0.0, 0, 1, 1, 1, 0])  # of a twist: the rise, roll and pitch
SAME_MATCHES_M = 0.02  # a smaller correction finds the same surfaces again


class Scan(NamedTuple):
    points: np.ndarray  # float64 [n, 3], one a cell
    range_m: float  # the median
    matched: int  # how many of them are, at most
    planar: bool

    @staticmethod
    def of(points: np.ndarray, matched: int, planar: bool) -> "Scan":
        ranges = np.linalg.norm(points[:: len(points) // 500 + 1], axis=1)
        return Scan(cell_means(points), float(np.nanmedian(ranges)) if len(ranges) else 1.0, matched, planar)

    @property
    def units(self) -> np.ndarray:
        """Of a twist: a turn counts as the shift that it makes at the median range."""
        return np.repeat([1, self.range_m], 3)

    @property
    def held(self) -> np.ndarray:
        """Which of a twist's six parts the LiDAR is taken not to make, as it cannot see them."""
        return OUT_OF_PLANE * self.planar

    def distance_m(self, first: np.ndarray, second: np.ndarray) -> float:
        """About how far a change of pose moves the points."""
        return float(np.linalg.norm(twist_between(first, second, 1) * self.units))

    def near(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points, axis=1) < WITNESS_RANGES * self.range_m


class Fit(NamedTuple):
    world_from_lidar: np.ndarray
    matches: int  # near points with a surface about them
    agreeing: np.ndarray  # those that lie on it
    slopes: np.ndarray  # of the distance of each of those from its surface, by a twist in the scan's units
    range_m: float  # the scan's
    held: np.ndarray  # likewise

    @property
    def agreement(self) -> float:
        return len(self.agreeing) / max(self.matches, 1)

    @property
    def axes(self) -> np.ndarray:
        """Three directions of travel, from the least resisted to the most."""
        return np.linalg.eigh(self._resistance[:3, :3])[1].T

    @property
    def _resistance(self) -> np.ndarray:
        return self.slopes.T @ self.slopes + np.diag(1e9 * self.held)

    def measured(self, least: float = LEAST_WITNESSES) -> np.ndarray:
        """Those of six twists that the surfaces measure, or that are held."""
        directions = np.linalg.eigh(self._resistance)[1].T
        shifts = directions[:, None, :3] + np.cross(directions[:, None, 3:], self.agreeing / self.range_m)
        witnesses = np.abs(directions @ self.slopes.T) > FACING * np.linalg.norm(shifts, axis=2).clip(min=LEAST_SHIFT)
        return directions[(witnesses.sum(axis=1) >= least) | (directions**2 @ self.held > 0.5)]

    def certain(self) -> np.ndarray:
        """Those twists that are measured well enough to overrule odometry.

        The few things that most resist travel along each axis do not count, since they may be what has moved.
        """
        kept = np.ones(len(self.agreeing), bool)
        for axis, facing in enumerate(np.abs(self.axes @ self.slopes[:, :3].T) > FACING):
            for radius_m in THINGS_M[:1] if axis else THINGS_M:
                if (facing := facing & kept).any():
                    middle = _densest(self.agreeing[facing], radius_m)
                    kept &= np.linalg.norm(self.agreeing - middle, axis=1) > radius_m
        return self._replace(agreeing=self.agreeing[kept], slopes=self.slopes[kept]).measured(2 * LEAST_WITNESSES)

    def pose_in(self, directions: np.ndarray, scan: Scan, guess: np.ndarray) -> np.ndarray:
        """In the other directions, such as a corridor's axis, the guess stands."""
        if len(directions) == 6:
            return self.world_from_lidar
        change = twist_between(guess, self.world_from_lidar, 1) * scan.units
        return guess @ along(directions.T @ directions @ change / scan.units, 1)


def align(index: PlaneIndex, scan: Scan, guess: np.ndarray, rounds: Rounds, before: np.ndarray | None = None) -> Fit:
    """`before` is the last sweep's pose, where the guess is good enough to tell what has kept pace with the robot."""
    points, pose = scan.points[:: len(scan.points) // scan.matched + 1].copy(), guess
    way, kept_pace = _travel(index, points, scan.planar, before, guess)
    noise = 1.0  # as a share of the usual: a better LiDAR, or a cleaner scene, tells false matches more sharply
    searched, twist = -1, np.zeros(6)
    for coarser, slack in rounds:
        if coarser != searched or np.linalg.norm(twist) > SAME_MATCHES_M:
            pose, twist, searched = pose @ along(twist / scan.units, 1), np.zeros(6), coarser
            planes = index.planes(points, pose, scan.planar, coarser)
            # Along a road, the noise in the many level normals would outweigh the few posts that face the travel.
            blind = np.outer(kept_pace | (np.abs(planes.normals @ way) < FACING), way)
        for _ in range(3):
            information, gradient, sigmas, slopes = _equations(points, planes, blind, twist, slack, noise, scan.range_m)
            damping = 1e-6 * np.trace(information) + 1
            twist -= np.linalg.solve(information + damping * np.eye(6), gradient) * (1 - scan.held)
        if not coarser and (sigmas < np.inf).any():
            noise = float(np.clip(3 * np.median(sigmas[sigmas < np.inf]), LEAST_NOISE, 1))
    pose = pose @ along(twist / scan.units, 1)
    pose = from_quaternion(pose[:3, 3], to_quaternion(pose))  # or rounding errors would grow with each sweep
    matched = scan.near(points) & (sigmas < np.inf)
    agreeing = matched & (sigmas < 3)
    return Fit(pose, int(matched.sum()), points[agreeing], slopes[agreeing], scan.range_m, scan.held)


def slide(index: PlaneIndex, scan: Scan, fit: Fit, reach_m: float) -> np.ndarray | None:
    """The best pose along the least resisted axis. A road looks the same all along, but for the things beside it.

    None where much has stayed in place and much has shifted: either may be what stands still.
    """
    way, own = fit.axes[0], PlaneIndex()
    own.add(scan.points, np.eye(4), 0.0)
    normals = own.planes(scan.points, np.eye(4), scan.planar).normals
    things = scan.points[(np.abs(normals @ way) > FACING) & scan.near(scan.points)]
    if len(things) < 4 * LEAST_WITNESSES:
        return fit.world_from_lidar
    # What travels with the robot is on its road, so a thing counts by its distance from that.
    weights, blur_m = np.linalg.norm(np.cross(things, way), axis=1), 0.2 + 0.01 * np.linalg.norm(things, axis=1)
    steps = np.arange(-(reach_m // SLIDE_M), reach_m // SLIDE_M + 1)
    poses = [fit.world_from_lidar @ rigid(np.eye(3), way * step * SLIDE_M) for step in steps]
    apart_m = np.array(
        [np.linalg.norm(index.planes(things, pose, scan.planar).anchors - things, axis=1) for pose in poses]
    )
    scores = np.exp(-np.square(apart_m / blur_m)) @ weights
    best = np.argmax(scores * np.where(steps, 1, 1.1))  # it moves only for a clear gain
    return None if not steps[best] and _rival(scores) > RIVAL * scores[best] else poses[best]


def _rival(scores: np.ndarray) -> float:
    """How far a second peak stands out beside the middle one. A row of posts gives one on each side, which cancel."""
    sides = np.stack([scores[len(scores) // 2 :], scores[len(scores) // 2 :: -1]])
    return float(np.minimum(sides - np.minimum.accumulate(sides, axis=1), sides - sides[::-1]).max())


def _travel(
    index: PlaneIndex, points: np.ndarray, planar: bool, before: np.ndarray | None, guess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Its direction, and which points are where they were in the last sweep, and so show nothing of it.

    Those are on traffic that keeps pace, or on a surface along the way, where the beams' pattern would hold the fit.
    """
    if before is None:
        return np.zeros(3), np.zeros(len(points), bool)
    travel = (guess[:3, 3] - before[:3, 3]) @ guess[:3, :3]
    step_m = np.linalg.norm(travel) + 1e-9
    shifts_m = np.linalg.norm(index.planes(points, before, planar, last=True).anchors - points, axis=1)
    return travel / step_m, shifts_m < KEPT_PACE * step_m


@kernel
def _equations(
    points: np.ndarray, planes: Planes, blind: np.ndarray, twist: np.ndarray, slack: float, noise: float, range_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Gauss and Newton's, after `twist`. Also each point's distance in standard deviations, and its slope."""
    information, gradient = np.zeros((6, 6)), np.zeros(6)
    sigmas, slopes = np.full(len(points), np.inf), np.zeros((len(points), 6))
    for index, (x, y, z) in enumerate(points):
        (a, b, c), anchor, slope, way = planes.normals[index], planes.anchors[index], slopes[index], blind[index]
        if not (a or b or c):
            continue
        unseen = a * way[0] + b * way[1] + c * way[2]
        slope[0], slope[1], slope[2] = a - unseen * way[0], b - unseen * way[1], c - unseen * way[2]
        slope[3], slope[4], slope[5] = (y * c - z * b) / range_m, (z * a - x * c) / range_m, (x * b - y * a) / range_m
        off_m = a * (x - anchor[0]) + b * (y - anchor[1]) + c * (z - anchor[2])
        for i in range(6):
            off_m += slope[i] * twist[i]
        usual_m = NOISE_M + NOISE_SHARE * np.sqrt(x * x + y * y + z * z)
        variance = (noise * usual_m) ** 2 + planes.roughness[index]
        reach = 4 * variance + (slack * planes.cell_m[index]) ** 2
        weight = 1 / (variance * (1 + off_m * off_m / reach) ** 2)  # Geman and McClure's
        sigmas[index] = abs(off_m) / np.sqrt(usual_m**2 + planes.roughness[index])
        for i in range(6):
            gradient[i] += weight * slope[i] * off_m
            for j in range(6):
                information[i, j] += weight * slope[i] * slope[j]
    return information, gradient, sigmas, slopes


def _densest(points: np.ndarray, radius_m: float) -> np.ndarray:
    """The middle of the most points that one thing could hold."""
    sample = points[:: len(points) // 40 + 1]
    together = np.linalg.norm(sample[:, None] - sample, axis=2) < radius_m
    return sample[together[together.sum(axis=1).argmax()]].mean(axis=0)
