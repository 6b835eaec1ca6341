"""Feeding a recording through the node's own intake, with the recording's clock in place of the wall's."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import PurePosixPath
from typing import TypeVar

from dc_ros.data.recording import Recording
from dc_ros.stream import messages
from dc_ros.stream.fault import FaultError
from dc_ros.stream.health import Health
from dc_ros.stream.intake import Intake, Job
from dc_ros.stream.pairing import HOLD_S
from dc_ros.stream.settings import Settings

KITTI_CAMERA = "/kitti/camera_color_left/"
TICK_S = 0.01
Served = TypeVar("Served")


def choose_topics(recording: Recording, given: Mapping[str, str | None], needs_info: bool = True) -> dict[str, str]:
    """The topic of each role, found by type unless `given`."""

    def of_kind(*kinds: str) -> list[str]:
        return sorted(name for name, topic in recording.topics.items() if topic.kind in kinds)

    def choose(role: str, found: list[str], preferred: list[str]) -> str:
        option = "--" + role.replace("_", "-")
        names = preferred or [name for name in found if recording.topics[name].messages] or found
        if wanted := given.get(role):
            names = ["/" + wanted.lstrip("/")]
            if names[0] not in found:
                raise ValueError(
                    f"{option} {wanted} is not in the recording with that type; it has: {', '.join(found) or 'none'}"
                )
        if not names:
            cure = "; give camera.calibration in a parameter file" if role == "camera_info" else ""
            raise ValueError(
                f"the recording has no {role} topic{cure}. Its topics: {', '.join(recording.topics) or 'none'}"
            )
        if len(names) > 1:
            raise ValueError(f"several topics could be {role}; choose with {option}: {', '.join(names)}")
        if not recording.topics[names[0]].messages:
            raise ValueError(
                f"topic {names[0]} is empty: it has no messages. Check its driver and its QoS, and record again"
            )
        return names[0]

    images, infos = of_kind(messages.IMAGE, messages.COMPRESSED), of_kind(messages.INFO)
    image = choose("image", images, [name for name in images if name.startswith(KITTI_CAMERA)])
    topics = {"image": image, "points": choose("points", of_kind(messages.CLOUD), []), "camera_info": ""}
    if needs_info:
        sibling = str(PurePosixPath(image.removesuffix("/compressed")).parent / "camera_info")
        topics["camera_info"] = choose("camera_info", infos, [name for name in infos if name == sibling])
    return topics


class Replay:
    def __init__(self, recording: Recording, settings: Settings, given: Mapping[str, str | None] | None = None) -> None:
        self.recording, self.settings = recording, settings
        self.topics = choose_topics(recording, given or {}, needs_info=not settings.camera_calibration)
        self.health = Health(self.topics, 0, settings)
        self.intake = Intake(settings, self.health)
        self.clouds = recording.topics[self.topics["points"]].messages
        self.transform_topics = {
            name: "tf_static" if name.endswith("tf_static") else "tf"
            for name, topic in recording.topics.items()
            if topic.kind == messages.TF
        }

    def jobs(self) -> Iterator[Job]:
        """Every job; none is dropped for being slow."""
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

    def drops(self) -> list[str]:
        return [f"{count} dropped: {self.health.faults[cause][1]}" for cause, count in self.health.drops.most_common()]
