"""A drive through a simulated scene, as a robot would record it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, from_euler
from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message
from dc_ros.msgs.records import Record, Topic
from dc_ros.sim import lidar, patterns, places, sensor, shading, traffic
from dc_ros.sim.raycast import World
from dc_ros.sim.route import Route
from dc_ros.sim.scene import Scene

START_NS = 1_700_000_000 * 10**9
PERIOD_NS, POSE_PERIOD_NS = 100_000_000, 20_000_000
IMAGE_DELAY_NS = -30_000_000  # from a sweep's stamp, and so 20 ms after the LiDAR looked ahead
POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("intensity", "<f4"), ("ring", "<u2"), ("time", "<f4")])


@dataclass
class SimulatedDrive:
    """The LiDAR sweeps at 10 Hz, and is stamped at the end of a sweep as Velodyne's driver does.

    The first sweep's stamp, START_NS, is time 0 for the route and for what moves in the scene.
    """

    seed: int = 1
    frames: int = 30  # sweeps
    speed: float = 6.0  # m/s
    turn: float = 0.0  # rad/s
    size: tuple[int, int] = (960, 352)
    focal: float = 660.0
    elevations_deg: np.ndarray = field(default_factory=lambda: np.linspace(-20, 8, 32))
    base_from_lidar: np.ndarray = field(default_factory=lambda: from_euler((-0.25, 0, 1.8)))
    base_from_camera: np.ndarray = field(default_factory=lambda: from_euler((0, 0, 1.6)) @ BODY_FROM_OPTICAL)
    pattern: patterns.Pattern | None = None  # in place of the rings at `elevations_deg`
    route: Route | None = None  # in place of the steady `speed` and `turn`
    odometry: Route | None = None  # what TF reports, if not the truth
    scene: Scene | None = None  # in place of a random street
    movers: int = 0  # random people and vehicles, besides the scene's own
    camera_hz: float = 10.0

    def __post_init__(self) -> None:
        self.K = np.array([[self.focal, 0, (self.size[0] - 1) / 2], [0, self.focal, 0.4 * self.size[1]], [0, 0, 1]])
        self._pattern = self.pattern or patterns.spinning(self.elevations_deg)
        self._route = self.route or Route(self.speed, self.turn)
        self.beams, self.times_s = self._pattern(0)
        sweeps = START_NS + PERIOD_NS * np.arange(self.frames)
        images = START_NS + IMAGE_DELAY_NS + np.arange(0, self.frames * PERIOD_NS, round(1e9 / self.camera_hz))
        images = images[: round(self.frames * PERIOD_NS / 1e9 * self.camera_hz)]
        poses = np.arange(
            START_NS - PERIOD_NS - POSE_PERIOD_NS, max(sweeps[-1], images[-1]) + POSE_PERIOD_NS, POSE_PERIOD_NS
        )
        self._streams = {
            "/tf_static": (messages.TF, poses[:1], self._mounts),
            "/tf": (messages.TF, poses, self._pose),
            "/points": (messages.CLOUD, sweeps, self._cloud),
            "/camera_info": (messages.INFO, images, self._info),
            "/image": (messages.IMAGE, images, self._image),
        }
        self.topics = {topic: Topic(kind, len(stamps)) for topic, (kind, stamps, _) in self._streams.items()}

    @cached_property
    def world(self) -> World:
        rng, seconds = np.random.default_rng(self.seed), self.frames / 10
        farthest = float(np.max(self._route.speed)) * self.frames / 10
        scene = replace(self.scene, rows=[*self.scene.rows]) if self.scene else places.street(rng, farthest + 5)
        traffic.add_movers(scene, rng, self.movers, self._route, (0, seconds))
        return World(scene)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        plan = [(int(stamp), topic, make) for topic, (_, stamps, make) in self._streams.items() for stamp in stamps]
        for stamp_ns, topic, make in sorted(plan, key=lambda step: step[0]):
            if topic in topics:
                yield Record(topic, stamp_ns, make(stamp_ns))

    def world_from_base(self, stamp_ns: int) -> np.ndarray:
        """The true pose."""
        return self._route.pose(_seconds(stamp_ns))

    def odom_from_base(self, stamp_ns: int) -> np.ndarray:
        """The pose that TF reports."""
        return (self.odometry or self._route).pose(_seconds(stamp_ns))

    def render(self, stamp_ns: int) -> tuple[np.ndarray, np.ndarray]:
        """The image and its true depth."""
        rng, world = np.random.default_rng(self.seed), self.world.at(_seconds(stamp_ns))
        pose, light = self.world_from_base(stamp_ns) @ self.base_from_camera, shading.random_light(world, rng)
        radiance, depth = shading.render(world, pose, self.K, self.size[::-1], light, rng)
        return sensor.expose(radiance), depth

    def moving(self, stamp_ns: int) -> np.ndarray:
        """Which pixels show something that moves."""
        world, pose = self.world.at(_seconds(stamp_ns)), self.world_from_base(stamp_ns) @ self.base_from_camera
        return world.is_moving(world.cast(pose[:3, 3], shading.camera_rays(pose, self.K, self.size[::-1])).solid)

    def sweep(self, stamp_ns: int) -> np.ndarray:
        """Rows of POINT, each in the LiDAR's frame at its own time, and NaN where nothing is in reach."""
        beams, times_s = self._pattern(round((stamp_ns - START_NS) / PERIOD_NS))
        instants, which = np.unique(times_s, return_inverse=True)
        poses = np.array([self.world_from_base(stamp_ns + int(t * 1e9)) for t in instants]) @ self.base_from_lidar
        world, points = self.world.at(_seconds(stamp_ns)), np.zeros(len(which), POINT)
        points["x"], points["y"], points["z"] = lidar.scan(world, poses[which], beams, seconds=times_s).T
        points["ring"], points["time"] = beams.ring, times_s
        return points

    def _mounts(self, stamp_ns: int) -> Message:
        edges = [("base_link", "lidar", self.base_from_lidar), ("base_link", "camera_optical", self.base_from_camera)]
        return messages.transforms(stamp_ns, edges)

    def _pose(self, stamp_ns: int) -> Message:
        return messages.transforms(stamp_ns, [("odom", "base_link", self.odom_from_base(stamp_ns))])

    def _info(self, stamp_ns: int) -> Message:
        return messages.camera_info(messages.header(stamp_ns, "camera_optical"), Calibration.of(self.size, self.K))

    def _image(self, stamp_ns: int) -> Message:
        return messages.image(messages.header(stamp_ns, "camera_optical"), self.render(stamp_ns)[0], "rgb8")

    def _cloud(self, stamp_ns: int) -> Message:
        return messages.cloud(messages.header(stamp_ns, "lidar"), self.sweep(stamp_ns), dense=False)


def _seconds(stamp_ns: int) -> float:
    return (stamp_ns - START_NS) / 1e9
