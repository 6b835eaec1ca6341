"""One input topic: what has come on it, and why nothing does."""

import math
import statistics
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from dc_ros.msgs import livox, messages

SILENCE_S = 2.0
WINDOW_S = 3.0
PROFILE_FIX = (
    "its driver publishes best effort, and large messages get lost that way. Start the driver with "
    "FASTDDS_DEFAULT_PROFILES_FILE (on Humble and Jazzy, FASTRTPS_DEFAULT_PROFILES_FILE) set to dc_ros's DDS profile, "
    "config/fastdds.xml"
)
LIDAR_KINDS = (messages.CLOUD, messages.SCAN, *livox.KINDS)

Graph = Mapping[str, Sequence[str]]  # the types of each topic that has a publisher


def input_name(sensor: str, role: str) -> str:
    """As the node subscribes to it, before remapping: `image`, or `front/image`."""
    return f"{sensor}/{role}" if sensor else role


class Input:
    def __init__(self, name: str, topic: str, kinds: tuple[str, ...]) -> None:
        """`kinds` are the message types that it takes, the usual one first."""
        self.name, self.topic, self.kinds = name, topic, kinds
        self.best_effort = self.simulated = False
        self.repeats, self.was_frozen, self._repeated = 0, False, (-math.inf, "")
        self.first_heard_s: float | None = None
        self._heard: deque[tuple[float, int]] = deque(maxlen=100)

    def heard(self, stamp_ns: int, now_s: float) -> None:
        self._heard.append((now_s, stamp_ns))
        self.first_heard_s = now_s if self.first_heard_s is None else self.first_heard_s

    def repeated(self, frozen: bool, now_s: float) -> None:
        """Its data has not changed for a while. `frozen` says that no simulator would explain that."""
        self.repeats += 1
        self.was_frozen |= frozen
        if frozen or not self.simulated:
            self._repeated = now_s, self.repeat_text(frozen)

    def repeating(self, now_s: float) -> str | None:
        return self._repeated[1] if now_s - self._repeated[0] < WINDOW_S else None

    def repeat_text(self, frozen: bool) -> str:
        lidar = self.kinds == LIDAR_KINDS
        same = f"{self.topic} repeats one {'cloud' if lidar else 'image'} under new stamps"
        if not frozen:
            return f"{same}. Unless it is a noise-free simulator's, the sensor is frozen: restart its driver"
        if lidar:
            return f"the LiDAR is frozen: {same}, which are not used. Restart its driver"
        return f"the camera is frozen or blind: {same} as the robot moves, and guides no depth. Check it and its driver"

    @property
    def heard_s(self) -> float | None:
        return self._heard[-1][0] if self._heard else None

    @property
    def lead_s(self) -> float | None:
        """How far its stamps run ahead of their arrival."""
        return statistics.median(stamp / 1e9 - at for at, stamp in list(self._heard)[-5:]) if self._heard else None

    def rate_hz(self, now_s: float | None = None) -> float:
        """Over the last few seconds, by default those in which it was heard."""
        return rate_hz([at_s for at_s, _ in self._heard], now_s or self.heard_s or 0)

    def problem(self, now_s: float, started_s: float, graph: Graph) -> str | None:
        if (quiet_s := now_s - (started_s if self.heard_s is None else self.heard_s)) >= SILENCE_S:
            latched = self.kinds == (messages.INFO,) and self._heard
            return None if latched else f"nothing has come on {self.topic} for {quiet_s:.0f} s{self._why_silent(graph)}"
        if text := self.repeating(now_s):
            return text
        if self.best_effort and self.kinds != (messages.INFO,) and (lost := self._lost_share(now_s)) > 0.1:
            return f"{lost:.0%} of {self.topic} is missing: {PROFILE_FIX}"
        return None

    def _why_silent(self, graph: Graph) -> str:
        kind, carried = self.kinds[0], graph.get(self.topic, ())
        remap = f"remap {self.name}" if "/" in self.name else f"launch with {self.name}:=TOPIC"
        if self.best_effort and carried:
            return f": check that the sensor runs. If it does, {PROFILE_FIX}"
        if kind == messages.INFO:
            text = f". Set camera.calibration, or {remap}"
        elif not carried:
            text = f": it has no publisher. Start the driver, or {remap}"
        elif carried[0] in livox.KINDS and carried[0] in self.kinds:
            text = (
                f", which carries {carried[0]}: source the workspace that holds that package before starting the node"
            )
        elif set(self.kinds) & set(carried):
            text = ", though it has a publisher: check its driver"
        else:
            text = f": it carries {carried[0]}, not {kind}. Have its driver publish that"
        compressed = sorted(name for name, kinds in graph.items() if messages.COMPRESSED in kinds)
        if kind == messages.IMAGE and compressed:
            text += f", or set image_transport to compressed for {', '.join(compressed)}"
        others = sorted(name for name, kinds in graph.items() if name != self.topic and set(self.kinds) & set(kinds))
        return f"{text}. Other topics of that type: {', '.join(others) or 'none'}"

    def _lost_share(self, now_s: float) -> float:
        gaps = np.diff([stamp for at_s, stamp in self._heard if now_s - at_s < 3 * WINDOW_S])
        gaps = gaps[gaps > 0]
        if len(gaps) < 3:
            return 0.0
        return float(1 - len(gaps) / np.round(gaps / np.percentile(gaps, 10, method="lower")).clip(min=1).sum())


def rate_hz(times_s: list[float], now_s: float) -> float:
    recent = sorted({at for at in times_s if now_s - at < WINDOW_S})
    return (len(recent) - 1) / (recent[-1] - recent[0]) if len(recent) > 1 and recent[-1] > recent[0] else 0.0
