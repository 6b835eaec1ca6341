"""Point-to-plane ICP of a sweep against the last few, on small_gicp."""

from collections import deque
from typing import NamedTuple

import numpy as np
import small_gicp

from dc_ros.geometry.motion import along, twist_between
from dc_ros.geometry.rigid import apply, from_quaternion, invert, to_quaternion

SAMPLED, MATCHED = 12_000, 1500  # of a sweep's points, at most
VOXEL_SHARE, VOXEL_M = 0.04, (0.1, 1.0)  # of the median range, so that rooms and roads cost alike
KEYFRAMES = 8
# The share of the matches that must resist a motion for it to be measured. Noisy normals alone give a corridor 0.01.
LEAST_CONSTRAINT = 0.025


class Scan(NamedTuple):
    points: np.ndarray  # float64 [n, 3], one a voxel
    range_m: float  # the median
    voxel_m: float

    @staticmethod
    def of(points: np.ndarray) -> "Scan":
        range_m = float(np.median(np.linalg.norm(points[:: len(points) // 500 + 1], axis=1)))
        voxel_m = float(np.clip(VOXEL_SHARE * range_m, *VOXEL_M))
        within = points[np.abs(points).max(axis=1) < 1000].astype(np.float64)  # small_gicp's voxel keys have 21 bits
        thinned = small_gicp.voxelgrid_sampling(within, voxel_m).points()[:, :3] if len(within) else within
        return Scan(thinned, range_m, voxel_m)


class Fit(NamedTuple):
    world_from_lidar: np.ndarray
    inliers: float  # as a share of the points
    constraint: float  # in the weakest direction

    @property
    def constrained(self) -> bool:
        return self.constraint >= LEAST_CONSTRAINT


class LocalMap:
    def __init__(self) -> None:
        self._keyframes: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=KEYFRAMES)  # pose, points
        self._target: tuple[small_gicp.PointCloud, small_gicp.KdTree] | None = None
        self._planes = np.empty((0, 3)), np.empty((0, 3))  # the target's points and normals

    def __len__(self) -> int:
        return len(self._keyframes)

    @property
    def newest_pose(self) -> np.ndarray:
        return self._keyframes[-1][0]

    def add(self, scan: Scan, world_from_lidar: np.ndarray) -> None:
        """The map is kept in the newest keyframe's frame, so that it stays near the origin on a long drive."""
        self._keyframes.append((world_from_lidar, scan.points))
        points = np.vstack([apply(invert(world_from_lidar) @ pose, points) for pose, points in self._keyframes])
        self._target = small_gicp.preprocess_points(points, scan.voxel_m, num_neighbors=15)
        self._planes = self._target[0].points()[:, :3], self._target[0].normals()[:, :3]

    def align(self, scan: Scan, guess: np.ndarray, reaches: tuple[float, ...]) -> Fit:
        """`reaches` are the greatest distances of a match in each round, in voxels.

        Along what the surfaces do not constrain, such as a corridor's axis, the guess stands.
        """
        assert self._target is not None
        (target, tree), source = self._target, small_gicp.PointCloud(scan.points[:: len(scan.points) // MATCHED + 1])
        pose = start = invert(self.newest_pose) @ guess
        for reach in reaches:
            result = small_gicp.align(target, source, tree, pose, "PLANE_ICP", reach * scan.voxel_m, max_iterations=10)
            pose = result.T_target_source
        if result.num_inliers < 20 or not np.isfinite(pose).all():
            return Fit(guess, 0.0, 0.0)
        pose = self._refined(source.points()[:, :3], pose, reaches[-1] * scan.voxel_m)
        # A turn counts as the shift that it makes at the median range. small_gicp has the turn first, and we the shift.
        units, order = np.repeat([1, scan.range_m], 3), [3, 4, 5, 0, 1, 2]
        constraints, directions = np.linalg.eigh(
            result.H[order][:, order] / np.outer(units, units) / result.num_inliers
        )
        if constraints[0] < LEAST_CONSTRAINT:
            firm = directions[:, constraints >= LEAST_CONSTRAINT]
            pose = start @ along(firm @ firm.T @ (twist_between(start, pose, 1) * units) / units, 1)
        pose = self.newest_pose @ pose
        pose = from_quaternion(pose[:3, 3], to_quaternion(pose))  # or rounding errors would grow with each keyframe
        return Fit(pose, result.num_inliers / source.size(), float(constraints[0]))

    def _refined(self, points: np.ndarray, pose: np.ndarray, reach_m: float) -> np.ndarray:
        """Again, without the matches that lie off their planes: small_gicp has no robust loss in Python.

        Far matches go too. Their normals come from single rings, and they would tilt the pose.
        """
        assert self._target is not None
        (target, tree), (anchors, normals) = self._target, self._planes
        placed, ranges_m = apply(pose, points), np.linalg.norm(points, axis=1)
        nearest, squares = map(np.array, tree.batch_nearest_neighbor_search(placed))
        off_m = np.abs(np.einsum("ij,ij->i", placed - anchors[nearest], normals[nearest]))
        usual_m = np.median(off_m[squares <= max(reach_m**2, squares.min())])
        kept = small_gicp.PointCloud(points[(off_m <= 3 * usual_m + 0.002) & (ranges_m <= 2 * np.median(ranges_m))])
        return small_gicp.align(target, kept, tree, pose, "PLANE_ICP", reach_m, max_iterations=3).T_target_source
