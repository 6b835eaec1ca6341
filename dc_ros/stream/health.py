"""What came in, what went out, and in plain words why not."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dc_ros.fault import FaultError
from dc_ros.msgs import messages
from dc_ros.msgs.sweep import Timing
from dc_ros.rig.mounting import Compensation
from dc_ros.stream.settings import Settings

OK, WARN, ERROR = range(3)
SILENCE_S = 2.0
WINDOW_S = 3.0
PROFILE_CURE = (
    "its driver publishes best effort, and large messages get lost that way. Start the driver with "
    "FASTRTPS_DEFAULT_PROFILES_FILE set to dc_ros's DDS profile, config/fastdds.xml"
)


class Served(NamedTuple):
    at_s: float
    latency_s: float  # from the later input's arrival to the last output
    offset_s: float  # the image's stamp less the cloud's
    coverage: float  # share of pixels published
    compensation: Compensation
    motion: str  # in words
    timing: Timing


class Report(NamedTuple):
    level: int
    problems: dict[str, str]  # by cause, the gravest first
    values: dict[str, str]


class Health:
    def __init__(self, topics: Mapping[str, str], now_s: float, settings: Settings) -> None:
        """`topics` names the topic of each role: image, points and camera_info, and live also tf and tf_static."""
        self.topics, self.started_s, self._needs_info = topics, now_s, not settings.camera_calibration
        image = (
            messages.COMPRESSED
            if settings.image_transport == "compressed" or topics["image"].endswith("/compressed")
            else messages.IMAGE
        )
        self.kinds = {"image": image, "points": messages.CLOUD, "camera_info": messages.INFO}
        self.best_effort: set[str] = set()
        self.drops: Counter[str] = Counter()
        self.faults: dict[str, tuple[float, str]] = {}  # the latest of each cause
        self.frames = 0
        self._heard: dict[str, deque[tuple[float, int]]] = {role: deque(maxlen=100) for role in self.kinds}
        self._served: deque[Served] = deque(maxlen=100)

    def heard(self, role: str, stamp_ns: int, now_s: float) -> None:
        self._heard[role].append((now_s, stamp_ns))

    def served(self, frame: Served) -> None:
        self.frames += 1
        self._served.append(frame)

    def dropped(self, fault: FaultError, now_s: float) -> None:
        self.drops[fault.cause] += 1
        self.faults[fault.cause] = now_s, str(fault)

    def unpaired(self, tolerance_s: float, now_s: float) -> None:
        offset, images = self.clock_offset_s(), self._heard["image"]
        if offset is not None and abs(offset) > 0.5 and now_s - images[-1][0] < SILENCE_S:
            text = (
                f"the clocks differ: the camera's stamps are {abs(offset):.3f} s "
                f"{'ahead of' if offset > 0 else 'behind'} "
                "the LiDAR's. Have both drivers stamp with ROS time, or synchronise the sensors (PTP). "
                "If the offset is known and steady, as PTP's 37 s is, set camera.time_offset"
            )
            self.dropped(FaultError("clocks", text), now_s)
        else:
            text = f"no image lay within {tolerance_s:g} s of a cloud. Check the camera's rate, or raise sync.tolerance"
            self.dropped(FaultError("unpaired", text), now_s)

    def clock_offset_s(self) -> float | None:
        """How far the camera's stamps run ahead of the LiDAR's, for messages that arrive together."""
        if not (self._heard["image"] and self._heard["points"]):
            return None
        image, cloud = (
            np.median([stamp / 1e9 - arrival for arrival, stamp in list(self._heard[role])[-5:]])
            for role in ("image", "points")
        )
        return float(image - cloud)

    def rate_hz(self, role: str) -> float:
        """Over the last few seconds in which it was heard."""
        times = [at_s for at_s, _ in self._heard[role]]
        return _rate(times, times[-1]) if times else 0.0

    def report(self, now_s: float, graph: Mapping[str, Sequence[str]]) -> Report:
        """`graph` gives the types of each topic that has a publisher."""
        problems = {f"silent_{role}": text for role in self.kinds if (text := self._silence(role, now_s, graph))}
        for role in sorted(self.best_effort & {"image", "points"}):
            if (lost := self._lost_share(role, now_s)) > 0.1:
                problems[f"lost_{role}"] = f"{lost:.0%} of {self.topics[role]} is missing: {PROFILE_CURE}"
        for cause, (at_s, text) in sorted(self.faults.items(), key=lambda item: item[0] in ("unpaired", "busy")):
            if now_s - at_s < WINDOW_S:
                problems[cause] = text
        recent = [frame for frame in self._served if now_s - frame.at_s < WINDOW_S]
        missed = [frame for frame in recent if frame.compensation not in (Compensation.DONE, Compensation.OFF)]
        if missed and len(missed) > len(recent) / 5 and missed[-1].compensation is not Compensation.NO_ODOMETRY:
            problems["motion"] = missed[-1].motion
        if recent and recent[-1].timing is Timing.UNUSABLE:
            problems["point_times"] = Timing.UNUSABLE.value
        if ("no_tf" in problems or missed) and (text := self._moved_tf(graph)):
            problems = {"tf_namespace": text, **problems}

        values = {f"{role}_hz": f"{_rate([at for at, _ in heard], now_s):.1f}" for role, heard in self._heard.items()}
        values |= {"output_hz": f"{_rate([frame.at_s for frame in recent], now_s):.1f}", "frames": str(self.frames)}
        if recent:
            latency, offset, coverage = np.array([frame[1:4] for frame in recent]).T
            values |= {
                "latency_ms": f"{1000 * np.median(latency):.1f}",
                "latency_max_ms": f"{1000 * latency.max():.1f}",
                "pairing_offset_ms": f"{1000 * np.median(offset):.1f}",
                "coverage": f"{coverage.mean():.3f}",
                "motion": recent[-1].motion,
                "point_times": recent[-1].timing.value,
                "uncompensated_share": f"{len(missed) / len(recent):.2f}",
            }
        values |= {f"dropped_{cause}": str(count) for cause, count in sorted(self.drops.items())}
        last_s = self._served[-1].at_s if self._served else self.started_s
        level = ERROR if now_s - last_s > SILENCE_S else WARN if problems or not recent else OK
        return Report(level, problems, values)

    def _silence(self, role: str, now_s: float, graph: Mapping[str, Sequence[str]]) -> str | None:
        heard, topic = self._heard[role], self.topics[role]
        quiet_s = now_s - (heard[-1][0] if heard else self.started_s)
        if quiet_s < SILENCE_S or (role == "camera_info" and (heard or not self._needs_info)):
            return None
        text = f"nothing has come on {topic} for {quiet_s:.0f} s"
        if role in self.best_effort and topic in graph:
            return f"{text}: check that the sensor runs. If it does, {PROFILE_CURE}"
        kind = self.kinds[role]
        others = sorted(name for name, kinds in graph.items() if name != topic and kind in kinds)
        if role == "camera_info":
            text += ". Launch with camera_info:=TOPIC, or set camera.calibration"
        elif topic not in graph:
            text += f": it has no publisher. Start the driver, or launch with {role}:=TOPIC"
        elif kind in graph[topic]:
            text += ", though it has a publisher: check its driver"
        else:
            text += f": it carries {graph[topic][0]}, not {kind}. Have its driver publish that"
        compressed = sorted(name for name, kinds in graph.items() if messages.COMPRESSED in kinds)
        if kind == messages.IMAGE and compressed:
            text += f", or set image_transport to compressed for {', '.join(compressed)}"
        return f"{text}. Other topics of that type: {', '.join(others) or 'none'}"

    def _moved_tf(self, graph: Mapping[str, Sequence[str]]) -> str | None:
        listened = {role: self.topics.get(role, f"/{role}") for role in ("tf", "tf_static")}
        for role, topic in listened.items():
            others = sorted(name for name in graph if name.endswith(f"/{role}") and messages.TF in graph[name])
            if topic not in graph and others:
                return (
                    f"the node reads TF on {topic}, which has no publisher, but {', '.join(others)} has. "
                    f"Launch in the namespace that holds TF, or with {role}:={others[0]}"
                )
        return None

    def _lost_share(self, role: str, now_s: float) -> float:
        gaps = np.diff([stamp for at_s, stamp in self._heard[role] if now_s - at_s < 3 * WINDOW_S])
        gaps = gaps[gaps > 0]
        if len(gaps) < 3:
            return 0.0
        return float(1 - len(gaps) / np.round(gaps / np.percentile(gaps, 10, method="lower")).clip(min=1).sum())


def _rate(times_s: list[float], now_s: float) -> float:
    recent = sorted({at for at in times_s if now_s - at < WINDOW_S})
    return (len(recent) - 1) / (recent[-1] - recent[0]) if len(recent) > 1 and recent[-1] > recent[0] else 0.0
