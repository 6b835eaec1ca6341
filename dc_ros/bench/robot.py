"""A small indoor robot on a course: how it moves, and what its drivers publish."""

import cv2
import numpy as np

from dc_ros.bench.courses import Course
from dc_ros.bench.rigs import BASE_FROM_CAMERA, RIGS, SIZE, K
from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import Vector
from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message
from dc_ros.sim import sensor, shading
from dc_ros.sim.drive import IMAGE_DELAY_NS, PERIOD_NS, POINT, POSE_PERIOD_NS, START_NS
from dc_ros.sim.route import Route

STEP_S = PERIOD_NS / 1e9
ACCELERATION = np.array([1.5, 3.0])  # m/s² and rad/s²
RANGE_NOISE_M = 0.01
BLUR_PIXELS, GRAIN_LEVELS = 0.6, 4
WHEEL_ERROR, GYRO_BIAS = 0.005, 0.0005  # standard deviations among robots: a share, and rad/s
WET_MIRRORED, WET_LOST = 0.45, 0.45  # shares of the beams on a wet patch


class Robot:
    """It has just driven one step, at a steady speed and turn rate, and its messages are of that step."""

    def __init__(self, course: Course, rig: str) -> None:
        self.course, self._rig = course, RIGS[rig]
        self.world_from_base, self.odom_from_base = np.eye(4), np.eye(4)
        self.velocity, self.steps = np.zeros(2), 0
        self.walked_s, self._walking = 0.0, False
        self.returns = np.zeros(len(course.kinds), int)  # how many each solid has given so far
        # The camera has its own generator, so the LiDAR's noise is the same whether or not images are asked for.
        self._rng, self._camera_rng = (np.random.default_rng([course.seed, stream]) for stream in (1, 2))
        self._drift = 1 + self._rng.normal(0, WHEEL_ERROR), self._rng.normal(0, GYRO_BIAS)
        self._light = course.light(self._camera_rng)
        self._motion = self._odometry = Route()

    @property
    def place(self) -> np.ndarray:
        return self.world_from_base[:2, 3]

    @property
    def stamp_ns(self) -> int:
        return START_NS + self.steps * PERIOD_NS

    def drive(self, command: Vector) -> None:
        """One step, as near to that speed and turn rate as the motors allow."""
        self._walking = self.course.may_walk(self.place, self.walked_s, STEP_S)
        self.walked_s += STEP_S * self._walking
        self.velocity += np.clip(command - self.velocity, -ACCELERATION * STEP_S, ACCELERATION * STEP_S)
        self._motion = Route(*self.velocity)
        self._odometry = self._motion.drifting(*self._drift)
        self.world_from_base = self.world_from_base @ self._motion.pose(STEP_S)
        self.odom_from_base = self.odom_from_base @ self._odometry.pose(STEP_S)
        self.steps += 1

    def mounts(self) -> Message:
        edges = [("base_link", "lidar", self._rig.base_from_lidar), ("base_link", "camera_optical", BASE_FROM_CAMERA)]
        return messages.transforms(self.stamp_ns, edges)

    def poses(self) -> list[Message]:
        return [
            messages.transforms(
                self.stamp_ns + ns, [("odom", "base_link", self.odom_from_base @ self._odometry.pose(ns / 1e9))]
            )
            for ns in range(POSE_PERIOD_NS - PERIOD_NS, 1, POSE_PERIOD_NS)
        ]

    def picture(self) -> tuple[Message, Message]:
        """The image and its CameraInfo."""
        seconds, header = IMAGE_DELAY_NS / 1e9, messages.header(self.stamp_ns + IMAGE_DELAY_NS, "camera_optical")
        world = self.course.world.at(self.walked_s + seconds * self._walking)
        pose = self.world_from_base @ self._motion.pose(seconds) @ BASE_FROM_CAMERA
        radiance, _ = shading.render(world, pose, K, SIZE[::-1], self._light, self._camera_rng)
        # Without a lens's blur, edges would be staircases whose steps pass for corners.
        pixels = sensor.expose(cv2.GaussianBlur(radiance, (0, 0), BLUR_PIXELS))
        grain = GRAIN_LEVELS * (self._camera_rng.random(pixels.shape, np.float32) - 0.5)
        image = messages.image(header, cv2.add(pixels, grain, dtype=cv2.CV_8U), "rgb8")
        return image, messages.camera_info(header, Calibration.of(SIZE, K))

    def cloud(self) -> Message:
        """Each point is in the LiDAR's frame at its own time, as a driver gives it."""
        beams, times_s = self._rig.pattern(self.steps)
        instants, which = np.unique(times_s.round(3), return_inverse=True)
        poses = self.world_from_base @ np.array([self._motion.pose(s) for s in instants]) @ self._rig.base_from_lidar
        directions = beams.directions()
        turned = np.einsum("nij,nj->ni", poses[which, :3, :3], directions)
        ranges = self._ranges(poses[which, :3, 3], turned, instants[which] * self._walking)
        points = np.zeros(len(ranges), POINT)
        points["x"], points["y"], points["z"] = directions.T * self._rng.normal(ranges, RANGE_NOISE_M)
        points["ring"], points["time"] = beams.ring, instants[which]
        return messages.cloud(messages.header(self.stamp_ns, "lidar"), points, dense=False)

    def _ranges(self, origins: np.ndarray, directions: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """NaN where nothing comes back. It also counts the returns."""
        world, kinds = self.course.world.at(self.walked_s), self.course.kinds
        ranges, solid = world.cast(origins, directions, seconds=seconds)
        ends = origins + ranges[:, None] * directions
        ranges[solid < 0] = np.nan
        if "drop" in self.course.places:  # a pit's sides belong to other solids, and show it as well as its bottom
            solid[(solid >= 0) & (ends[:, 2] < -0.02)] = np.flatnonzero(kinds == "drop")[0]
        self.returns += np.bincount(solid[solid >= 0], minlength=len(kinds))

        wet = np.flatnonzero((kinds == "wet patch")[solid])
        chance = self._rng.random(len(wet))
        mirrored = wet[chance < WET_MIRRORED]
        beyond = world.cast(
            ends[mirrored] + (0, 0, 0.001), directions[mirrored] * (1, 1, -1), seconds=seconds[mirrored]
        )
        ranges[mirrored] += np.where(beyond.solid >= 0, beyond.distance, np.nan)  # so they seem to end under the floor
        ranges[wet[chance > 1 - WET_LOST]] = np.nan
        return ranges
