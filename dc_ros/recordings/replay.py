"""Feeding a recording through the node's own intake, with the recording's clock in place of the wall's."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

from dc_ros.fault import FaultError
from dc_ros.recordings.recording import Recording
from dc_ros.recordings.topics import choose_info, choose_sensors, choose_transforms, namespace_of
from dc_ros.rig.mounting import Compensation
from dc_ros.stream.health import Health
from dc_ros.stream.intake import Intake, Job
from dc_ros.stream.pairing import HOLD_S
from dc_ros.stream.settings import Settings

TICK_S = 0.01
Served = TypeVar("Served")


class Replay:
    def __init__(
        self,
        recording: Recording,
        settings: Settings,
        given: Mapping[str, str | None] | None = None,
        namespace: str | None = None,
    ) -> None:
        """`given` holds the topics that the user chose. `namespace` is the node's, by default that of its TF."""
        self.recording, self.settings, given = recording, settings, given or {}
        self.topics = choose_sensors(recording, given)
        self.transform_topics = choose_transforms(recording, self.topics)
        self.namespace = namespace_of(self.transform_topics) if namespace is None else namespace
        needs_info = not settings.camera_calibration
        self.topics["camera_info"] = choose_info(recording, given, self.topics["image"]) if needs_info else ""
        self.health = Health(self.topics, 0, settings)
        self.intake = Intake(settings, self.health)
        self.clouds = recording.topics[self.topics["points"]].messages
        self._doubts: Counter[str] = Counter()

    def jobs(self) -> Iterator[Job]:
        """Every job; none is dropped for being slow."""
        for job in self._jobs():
            plain = job.motion.state is Compensation.DONE and job.motion_note == job.motion.note
            if not plain and job.motion.state is not Compensation.OFF:
                self._doubts[re.sub(r"\d+\.\d+ s ", "", job.motion_note)] += 1
            yield job

    def _jobs(self) -> Iterator[Job]:
        # A recorder may get the latched topics after the first frames; a running node would have had them.
        static = [name for name, role in self.transform_topics.items() if role == "tf_static"]
        for record in reversed(list(islice(self.recording.records(static), 100))):
            self.intake.add("tf_static", record.message, 0)
        for record in self.recording.records([self.topics["camera_info"]]):
            self.intake.add("camera_info", record.message, record.time_ns / 1e9)
            break

        roles = {topic: role for role, topic in self.topics.items()} | self.transform_topics
        now_s = 0.0
        for topic, time_ns, message in self.recording.records(roles):
            yield from self._wait(now_s, time_ns / 1e9)
            now_s = time_ns / 1e9
            self.intake.add(roles[topic], message, now_s)
            yield from self.intake.take(now_s)
        yield from self._wait(now_s, now_s + 2 * HOLD_S + self.settings.sync_wait)

    def served(self, serve: Callable[[Job], Served]) -> Iterator[Served]:
        """What `serve` makes of each job. Its faults count as drops, and it is an error if none is served."""
        count = 0
        for job in self.jobs():
            try:
                result = serve(job)
            except FaultError as fault:
                self.health.dropped(fault, job.arrival_s)
                continue
            count += 1
            yield result
        if not count:
            raise ValueError("\n".join(["no frame could be served", *self.drops()]))

    def _wait(self, now_s: float, until_s: float) -> Iterator[Job]:
        while self.intake.waiting and now_s + TICK_S < until_s:
            now_s += TICK_S
            yield from self.intake.take(now_s)

    def cloud_rate_hz(self) -> float:
        times = [record.time_ns for record in islice(self.recording.records([self.topics["points"]]), 10)]
        return (len(times) - 1) * 1e9 / (times[-1] - times[0]) if times[-1] > times[0] else 10.0

    def notes(self) -> list[str]:
        """What was in doubt of the motion compensation."""
        return [f"{count} frames {note}" for note, count in self._doubts.most_common()]

    def drops(self) -> list[str]:
        return [f"{count} dropped: {self.health.faults[cause][1]}" for cause, count in self.health.drops.most_common()]
