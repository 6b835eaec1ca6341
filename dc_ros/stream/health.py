"""What came in, what went out, and in plain words why not."""

from collections import Counter, deque
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dc_ros.fault import Cause, FaultError
from dc_ros.msgs import messages
from dc_ros.msgs.sweep import Timing
from dc_ros.stream.inputs import SILENCE_S, WINDOW_S, Graph, Input, rate_hz
from dc_ros.world.poses import Tracking
from dc_ros.world.tf_motion import Compensation

MILD = (Cause.UNPAIRED, Cause.BUSY, Cause.SWEEPS)  # these follow from the other faults, so they are told last


class Level(IntEnum):
    OK = 0
    WARN = 1
    ERROR = 2


class Served(NamedTuple):
    at_s: float
    latency_s: float  # from the later input's arrival to the last output
    offset_s: float  # the image's stamp less the cloud's
    coverage: float  # share of pixels published
    compensation: Compensation
    motion: str  # in words
    timing: Timing
    memory: Tracking
    calibration: str = ""  # the watcher's word for it
    slip: str = ""  # empty unless it is off
    floorless: str = ""  # empty unless the floor must be given
    blindness: str = ""  # empty unless the encoder is needed and missing


class Report(NamedTuple):
    level: Level
    problems: dict[str, str]  # by cause, the gravest first
    values: dict[str, str]


class Health:
    """Of a sensor: its inputs and its faults."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = inputs
        self.drops: Counter[Cause] = Counter()
        self.faults: dict[Cause, tuple[float, str]] = {}  # the latest of each cause

    def dropped(self, fault: FaultError, now_s: float) -> None:
        self.drops[fault.cause] += 1
        self.faults[fault.cause] = now_s, str(fault)

    def report(self, now_s: float, started_s: float, graph: Graph) -> Report:
        problems = {each.name: text for each in self.inputs if (text := each.problem(now_s, started_s, graph))}
        for cause, (at_s, text) in sorted(self.faults.items(), key=lambda item: item[0] in MILD):
            if now_s - at_s < WINDOW_S and text not in problems.values():
                problems[cause.value] = text
        values = {f"{each.name}_hz": f"{each.rate_hz(now_s):.1f}" for each in self.inputs}
        values |= {f"{each.name}_repeats": str(each.repeats) for each in self.inputs if each.repeats}
        values |= {f"dropped_{cause.value}": str(count) for cause, count in self.drops.items()}
        silent = now_s - (self.inputs[0].heard_s or started_s) > SILENCE_S
        return Report(Level.ERROR if silent else Level.WARN if problems else Level.OK, problems, values)


class StreamHealth(Health):
    """Of a camera, with all that its depth depends on."""

    def __init__(self, inputs: Sequence[Input], tf_topics: dict[str, str]) -> None:
        super().__init__(inputs)
        self._tf_topics, self.frames = tf_topics, 0
        self._served: deque[Served] = deque(maxlen=100)

    def served(self, frame: Served) -> None:
        self.frames += 1
        self._served.append(frame)

    def report(self, now_s: float, started_s: float, graph: Graph) -> Report:
        _, problems, values = super().report(now_s, started_s, graph)
        recent = [frame for frame in self._served if now_s - frame.at_s < WINDOW_S]
        problems |= _doubts(recent)
        for frame in recent[-1:]:
            texts = {"calibration": frame.slip, "floor": frame.floorless, "encoder": frame.blindness}
            problems |= {name: text for name, text in texts.items() if text}
        missed = [frame for frame in recent if frame.compensation not in (Compensation.DONE, Compensation.OFF)]
        if (Cause.NO_TF.value in problems or missed) and (text := self._moved_tf(graph)):
            problems = {"tf_namespace": text, **problems}

        values |= {"output_hz": f"{rate_hz([frame.at_s for frame in recent], now_s):.1f}", "frames": str(self.frames)}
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
                "memory": recent[-1].memory.value,
                "calibration": recent[-1].calibration,
            }
        silent = now_s - (self._served[-1].at_s if self._served else started_s) > SILENCE_S
        return Report(Level.ERROR if silent else Level.WARN if problems or not recent else Level.OK, problems, values)

    def _moved_tf(self, graph: Graph) -> str | None:
        for role, topic in self._tf_topics.items():
            others = sorted(name for name in graph if name.endswith(f"/{role}") and messages.TF in graph[name])
            if topic not in graph and others:
                return (
                    f"the node reads TF on {topic}, which has no publisher, but {', '.join(others)} has. "
                    f"Launch in the namespace that holds TF, or with {role}:={others[0]}"
                )
        return None


def _doubts(recent: list[Served]) -> dict[str, str]:
    """What over a fifth of the frames suffer from. A robot without odometry is no fault; odometry that fails is."""
    found = {
        "motion": [frame.motion for frame in recent if frame.compensation is Compensation.FAILED],
        "point_times": [frame.timing.value for frame in recent if frame.timing is Timing.UNUSABLE],
        "memory": [frame.memory.value for frame in recent if frame.memory in (Tracking.CONTRADICTED, Tracking.JUMPED)],
    }
    return {name: texts[-1] for name, texts in found.items() if len(texts) > len(recent) / 5}
