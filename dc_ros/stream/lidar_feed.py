"""A LiDAR topic's messages on their way to the world."""

from collections import deque
from dataclasses import dataclass, field

from dc_ros.msgs.sweep import Sweep
from dc_ros.rig.sensors import LidarSettings, parse_extrinsics
from dc_ros.stream.health import Health
from dc_ros.stream.inputs import LIDAR_KINDS, Input, input_name
from dc_ros.stream.parts import Assembler
from dc_ros.stream.repeats import SweepRepeats
from dc_ros.world.placed import Placed
from dc_ros.world.point_times import PointTimes

# A sweep serves images for this many periods from its middle, so for under three from its start.
FRESH_PERIODS = 2.4
HELD_S = 0.35  # for a camera that trails the LiDAR
MOST_FRAMES, MOST_HELD = 8, 32


@dataclass(eq=False)
class Lidar:
    """One sensor. A topic may carry several, each in its own frame."""

    name: str
    feed: "LidarFeed"
    point_times: PointTimes
    assembler: Assembler = field(default_factory=Assembler)
    recent: deque[Placed] = field(default_factory=lambda: deque(maxlen=MOST_HELD))
    repeats: SweepRepeats = field(default_factory=SweepRepeats)
    had_odometry: bool = False

    def hold(self, placed: Placed) -> None:
        self.recent.append(placed)
        while placed.arrival_s - self.recent[0].arrival_s > HELD_S:
            self.recent.popleft()

    def sweep_for(self, stamp_ns: int) -> Placed | None:
        """The one nearest in time, unless that is so far off that the LiDAR must have stopped."""
        nearest = min(reversed(self.recent), key=lambda placed: abs(placed.middle_ns - stamp_ns), default=None)
        fresh = nearest and abs(nearest.middle_ns - stamp_ns) <= FRESH_PERIODS * self.point_times.period_s * 1e9
        return nearest if fresh else None

    def has_nearer_coming(self, stamp_ns: int) -> bool:
        return 0.5 < (stamp_ns - self.recent[-1].middle_ns) / 1e9 / self.point_times.period_s < 1.5


class LidarFeed:
    def __init__(self, name: str, settings: LidarSettings, topics: dict[str, str]) -> None:
        self.name, self._deskewed = name, settings.deskewed
        self.extrinsics = parse_extrinsics(settings.extrinsics)
        self.input = Input(input_name(name, "points"), topics[input_name(name, "points")], LIDAR_KINDS)
        self.health = Health([self.input])
        self.lidars: dict[str, Lidar] = {}  # by frame

    def lidar_of(self, cloud: Sweep) -> Lidar:
        if cloud.frame not in self.lidars:
            if len(self.lidars) == MOST_FRAMES:
                del self.lidars[next(iter(self.lidars))]
            self.lidars[cloud.frame] = Lidar(f"{self.name}:{cloud.frame}", self, PointTimes(self._deskewed))
        return self.lidars[cloud.frame]
