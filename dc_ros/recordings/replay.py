"""Feeding a recording through the node's own engine, with the recording's clock in place of the wall's."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

from dc_ros.fault import Cause, FaultError
from dc_ros.msgs.records import Recording
from dc_ros.recordings.topics import Given, choose_topics, choose_transforms, namespace_of
from dc_ros.stream.engine import Engine
from dc_ros.stream.inputs import Input
from dc_ros.stream.job import Job
from dc_ros.stream.pairing import HOLD_S
from dc_ros.stream.projected import Projected
from dc_ros.stream.result import Result
from dc_ros.stream.settings import Settings
from dc_ros.world.poses import Tracking
from dc_ros.world.tf_motion import Compensation

TICK_S = 0.01
Served = TypeVar("Served")


class Replay:
    def __init__(
        self, recording: Recording, settings: Settings, given: Given | None = None, namespace: str | None = None
    ) -> None:
        """`given` holds the topics that the user chose. `namespace` is the node's, by default that of its TF."""
        self.recording, self.settings = recording, settings
        self.topics = choose_topics(recording, settings, given or {}, namespace or "")  # by input; '' where absent
        sensors = [topic for name, topic in self.topics.items() if topic and not name.endswith("camera_info")]
        self.transform_topics = choose_transforms(recording, sensors)
        self.namespace = namespace_of(self.transform_topics) if namespace is None else namespace
        self.engine = Engine(settings, self.topics)
        self.intake, self.pipeline = self.engine.intake, self.engine.pipeline
        self.lidar_topic = next(feed.input.topic for feed in self.intake.lidars if feed.input.topic)
        self.clouds = recording.topics[self.lidar_topic].messages
        images = [
            recording.topics[feed.input.topic].messages for feed in self.intake.cameras.values() if feed.input.topic
        ]
        self.frames = sum(images) if settings.sync.trigger == "image" else self.clouds * len(images)  # at most
        self._doubts: Counter[str] = Counter()
        self._warnings: dict[str, str] = {}  # by camera, the last that its watcher found

    @property
    def remappings(self) -> dict[str, str]:
        """What a node needs to read the same topics."""
        transforms = {f"/{role}": topic for topic, role in self.transform_topics.items()}
        return {name: topic for name, topic in self.topics.items() if topic} | transforms

    def jobs(self) -> Iterator[Job]:
        """Every job; none is dropped for being slow."""
        # A recorder may get the latched topics after the first frames; a running node would have had them.
        static = [name for name, role in self.transform_topics.items() if role == "tf_static"]
        for record in reversed(list(islice(self.recording.records(static), 100))):
            self.intake.add("tf_static", record.message, 0)
        for camera in self.intake.cameras.values():
            for record in islice(self.recording.records([camera.info_input.topic]), 1):
                self.intake.add(camera.info_input.name, record.message, record.time_ns / 1e9)

        inputs = [*self.topics.items(), *((role, topic) for topic, role in self.transform_topics.items())]
        now_s = 0.0
        for topic, time_ns, message in self.recording.records({topic for _, topic in inputs}):
            yield from self._wait(now_s, time_ns / 1e9)
            now_s = time_ns / 1e9
            for name in (name for name, wanted in inputs if wanted == topic):
                self.intake.add(name, message, now_s)
            yield from self._ready(now_s)
        yield from self._wait(now_s, now_s + 2 * HOLD_S + 2 * self.settings.sync.wait)

    def projections(self) -> Iterator[Projected]:
        return self._served(self.pipeline.project)

    def results(self) -> Iterator[Result]:
        for result in self._served(self.pipeline):
            if result.memory in (Tracking.JUMPED, Tracking.CONTRADICTED, Tracking.UNCONSTRAINED, Tracking.LOST):
                self._doubts[f"{'with the memory' if result.memory.tracked else 'from a'} {result.memory.value}"] += 1
            if slip := result.slip:
                self._warnings[result.job.camera.name] = slip
            if blindness := result.blindness:
                self._warnings[blindness] = blindness
            yield result

    def cloud_rate_hz(self) -> float:
        return self._rate_hz(self.lidar_topic)

    def frame_rate_hz(self) -> float:
        """Of one camera's results."""
        camera = next(feed.input.topic for feed in self.intake.cameras.values() if feed.input.topic)
        return self._rate_hz(camera if self.settings.sync.trigger == "image" else self.lidar_topic)

    def notes(self) -> list[str]:
        """What was in doubt of the motion compensation, the memory, the calibration and the sensors."""
        doubts = [f"{count} frames {note}" for note, count in self._doubts.most_common()]
        return [*doubts, *self._warnings.values(), *self.repeats().values()]

    def repeats(self) -> dict[Input, str]:
        """Of each input that has repeated itself, unless `drops` tells it."""
        dropped = [feed.input for feed in self.intake.lidars if feed.health.drops[Cause.FROZEN]]
        inputs = (each for each in self.intake.inputs.values() if each.repeats and each not in dropped)
        return {each: f"in {each.repeats} frames, {each.repeat_text(each.was_frozen)}" for each in inputs}

    def drops(self) -> list[str]:
        """With `lidars`, a LiDAR's own faults are its cameras' too, unless other LiDARs stood in for it."""
        sensors = [*self.intake.cameras.values(), *(self.intake.lidars if self.settings.lidars else ())]
        return [
            f"{count} dropped{f' of {sensor.name}' if sensor.name else ''}: {sensor.health.faults[cause][1]}"
            for sensor in sensors
            for cause, count in sensor.health.drops.most_common()
        ]

    def _served(self, serve: Callable[[Job], Served]) -> Iterator[Served]:
        """What `serve` makes of each job. Its faults count as drops, and it is an error if none is served."""
        count = 0
        for job in self.jobs():
            try:
                result = serve(job)
            except FaultError as fault:
                self.engine.dropped(job, fault, job.arrival_s)
                continue
            count += 1
            yield result
        if not count:
            raise ValueError("\n".join(["no frame could be served", *self.drops()]))

    def _ready(self, now_s: float) -> Iterator[Job]:
        for job in self.engine.jobs_of(self.intake.take(now_s)):
            plain = job.motion.state is Compensation.DONE and job.motion_note == job.motion.note
            if not plain and job.motion.state is not Compensation.OFF:
                self._doubts[re.sub(r"\d+\.\d+ s ", "", job.motion_note)] += 1
            yield job

    def _wait(self, now_s: float, until_s: float) -> Iterator[Job]:
        while self.intake.waiting and now_s + TICK_S < until_s:
            now_s += TICK_S
            yield from self._ready(now_s)

    def _rate_hz(self, topic: str) -> float:
        times = [record.time_ns for record in islice(self.recording.records([topic]), 10)]
        return (len(times) - 1) * 1e9 / (times[-1] - times[0]) if times[-1] > times[0] else 10.0
