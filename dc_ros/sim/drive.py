"""A drive through a simulated street, as a robot would record it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, from_euler
from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message
from dc_ros.recordings.recording import Record, Topic
from dc_ros.sim import lidar, places, sensor, shading
from dc_ros.sim.raycast import World

START_NS = 1_700_000_000 * 10**9
PERIOD_NS, IMAGE_DELAY_NS, POSE_PERIOD_NS = 100_000_000, 20_000_000, 20_000_000
POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("intensity", "<f4"), ("ring", "<u2"), ("time", "<f4")])


@dataclass
class SimulatedDrive:
    """The LiDAR spins at 10 Hz, and is stamped at the end of a sweep as Velodyne's driver does."""

    seed: int = 1
    frames: int = 30
    speed: float = 6.0  # m/s
    turn: float = 0.0  # rad/s
    size: tuple[int, int] = (960, 352)
    focal: float = 660.0
    elevations_deg: np.ndarray = field(default_factory=lambda: np.linspace(-20, 8, 32))
    base_from_lidar: np.ndarray = field(default_factory=lambda: from_euler((-0.25, 0, 1.8)))
    base_from_camera: np.ndarray = field(default_factory=lambda: from_euler((0, 0, 1.6)) @ BODY_FROM_OPTICAL)

    def __post_init__(self) -> None:
        self.K = np.array([[self.focal, 0, (self.size[0] - 1) / 2], [0, self.focal, 0.4 * self.size[1]], [0, 0, 1]])
        self.beams = lidar.rings(self.elevations_deg, 0.2)
        self.times_s = -(self.beams.azimuth + np.pi) / (2 * np.pi) * PERIOD_NS / 1e9
        sweeps = START_NS + PERIOD_NS * np.arange(self.frames)
        poses = np.arange(START_NS - PERIOD_NS, sweeps[-1] + 2 * IMAGE_DELAY_NS, POSE_PERIOD_NS)
        self._streams = {
            "/tf_static": (messages.TF, poses[:1], self._mounts),
            "/tf": (messages.TF, poses, self._pose),
            "/points": (messages.CLOUD, sweeps, self._cloud),
            "/camera_info": (messages.INFO, sweeps + IMAGE_DELAY_NS, self._info),
            "/image": (messages.IMAGE, sweeps + IMAGE_DELAY_NS, self._image),
        }
        self.topics = {topic: Topic(kind, len(stamps)) for topic, (kind, stamps, _) in self._streams.items()}

    @cached_property
    def world(self) -> World:
        return World(places.street(np.random.default_rng(self.seed), clear_m=self.speed * self.frames / 10 + 5))

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        plan = [(int(stamp), topic, make) for topic, (_, stamps, make) in self._streams.items() for stamp in stamps]
        for stamp_ns, topic, make in sorted(plan, key=lambda step: step[0]):
            if topic in topics:
                yield Record(topic, stamp_ns, make(stamp_ns))

    def odom_from_base(self, stamp_ns: int) -> np.ndarray:
        seconds = (stamp_ns - START_NS) / 1e9
        yaw = self.turn * seconds
        chord = self.speed * seconds * np.sinc(yaw / 2 / np.pi)
        return from_euler((chord * np.cos(yaw / 2), chord * np.sin(yaw / 2), 0), yaw=yaw)

    def view(self, stamp_ns: int) -> tuple[np.ndarray, np.ndarray]:
        """The image and its true depth."""
        rng = np.random.default_rng(self.seed)
        pose, light = self.odom_from_base(stamp_ns) @ self.base_from_camera, shading.random_light(self.world, rng)
        radiance, depth = shading.render(self.world, pose, self.K, self.size[::-1], light, rng)
        return sensor.expose(radiance), depth

    def _mounts(self, stamp_ns: int) -> Message:
        edges = [("base_link", "lidar", self.base_from_lidar), ("base_link", "camera_optical", self.base_from_camera)]
        return messages.transforms(stamp_ns, edges)

    def _pose(self, stamp_ns: int) -> Message:
        return messages.transforms(stamp_ns, [("odom", "base_link", self.odom_from_base(stamp_ns))])

    def _info(self, stamp_ns: int) -> Message:
        return messages.camera_info(messages.header(stamp_ns, "camera_optical"), Calibration.of(self.size, self.K))

    def _image(self, stamp_ns: int) -> Message:
        return messages.image(messages.header(stamp_ns, "camera_optical"), self.view(stamp_ns)[0], "rgb8")

    def _cloud(self, stamp_ns: int) -> Message:
        instants, which = np.unique(self.times_s, return_inverse=True)
        poses = np.array([self.odom_from_base(stamp_ns + int(t * 1e9)) for t in instants]) @ self.base_from_lidar
        points = np.zeros(len(which), POINT)
        points["x"], points["y"], points["z"] = lidar.scan(self.world, poses[which], self.beams).T
        points["ring"], points["time"] = self.beams.ring, self.times_s
        return messages.cloud(messages.header(stamp_ns, "lidar"), points, dense=False)
