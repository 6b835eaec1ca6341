"""What a recording shows of its rig, and what is wrong with it."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from dc_ros.calibration.verdict import Verdict
from dc_ros.completion.completer import DepthCompleter
from dc_ros.evaluation import planar_check
from dc_ros.evaluation.filming import Filming
from dc_ros.evaluation.floor_check import FloorCheck, check_floors
from dc_ros.evaluation.held_out import Sweep, sweep_of
from dc_ros.evaluation.rig_check import RigCheck, check_rig
from dc_ros.evaluation.scores import Scores
from dc_ros.fault import Cause, FaultError
from dc_ros.msgs.messages import frame_name
from dc_ros.recordings.replay import Replay
from dc_ros.stream import pictures
from dc_ros.stream.camera_feed import OTHER_CLOCK_S
from dc_ros.stream.intake import Job
from dc_ros.stream.pipeline import Pipeline
from dc_ros.stream.projected import Projected

MOST_CLOUDS, SAMPLES = 600, 20


@dataclass
class Findings:
    facts: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # the node would be silent, or wrong
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why the calibration is not verified
    overlay: np.ndarray | None = None

    @property
    def verdict(self) -> Verdict:
        return Verdict.WRONG if self.problems else Verdict.UNVERIFIED if self.doubts else Verdict.RIGHT


def examine(replay: Replay) -> Findings:
    """Reads up to MOST_CLOUDS pairs, and completes SAMPLES of them."""
    found, pipeline = Findings(), replay.pipeline
    if len(replay.settings.cameras) > 1:
        raise ValueError(f"check one camera at a time, with --camera: {', '.join(replay.settings.cameras)}")
    (camera,) = replay.intake.cameras.values()
    jobs, motions, filming = _sample(replay)
    _timing(replay, jobs, found)
    paired, dropped = motions.total(), camera.health.drops.total() - camera.health.drops[Cause.BAD_TF]
    (found.problems if dropped > paired or camera.health.drops[Cause.FROZEN] else found.notes).extend(replay.drops())
    for each, text in replay.repeats().items():
        (found.problems if each.was_frozen else found.notes).append(text)
    if not jobs:
        if Cause.NOT_OPTICAL in camera.health.faults:  # an inverted transform looks like that too
            frame = frame_name(next(replay.recording.records([camera.input.topic])).message.header.frame_id)
            lenient = Replay(replay.recording, replay.settings.updated({"camera.frame": frame}), replay.topics)
            found.problems = _inverted(lenient) or found.problems
        found.problems = found.problems or ["no cloud could be paired with an image"]
        return found

    found.facts["TF chain"] = _chain(replay, jobs[0])
    found.facts["motion"] = "; ".join(f"{note} ({count} frames)" for note, count in motions.most_common(2))
    found.facts["point times"] = jobs[-1].sweep.timing.value
    found.facts["memory"] = jobs[-1].sightings[0].placed.tracking.value
    projections, coverages, faults = [], [], []
    for job in jobs:
        try:
            projections.append(pipeline.project(job))
            coverages.append(pipeline.complete(projections[-1]).coverage)
        except FaultError as fault:
            faults.append(fault)
    messages = {fault.cause: str(fault) for fault in faults}
    (found.problems if len(faults) > len(coverages) else found.notes).extend(messages.values())
    if projections:
        shown = projections[len(projections) // 2]
        found.overlay = pictures.dots(shown.sparse, pictures.depth_span(shown.sparse), shown.rgb)
        found.facts["camera"] = shown.camera.description
        if all(each.planar for each in projections):
            _planar(replay, projections, found)
            return found
        _quality(pipeline, [sweep_of(each) for each in projections if not each.planar], coverages, found)
    if filming.first:
        rig = check_rig(filming)
        found.facts["calibration"] = rig.summary
        if (
            rig.verdict is Verdict.UNVERIFIED
            and projections
            and (problem := _floors(replay, projections, found).problem)
        ):
            rig = RigCheck(Verdict.WRONG, rig.summary, [problem])
        if rig.verdict is Verdict.WRONG:  # that explains why few returns land in the image
            found.problems = [text for text in found.problems if text != messages.get(Cause.NO_RETURNS)] + rig.problems
        elif not found.problems:
            found.doubts = rig.problems
    elif not found.problems:
        found.doubts = ["no frame could be read"]
    return found


def _inverted(replay: Replay) -> list[str]:
    jobs, _, filming = _sample(replay)
    if filming.first and (rig := check_rig(filming)).verdict is not Verdict.UNVERIFIED:
        return rig.problems if rig.inverted else []
    with suppress(FaultError):
        if jobs and (floors := check_floors(replay, [replay.pipeline.project(job) for job in jobs])).inverted:
            return [floors.problem]
    return []


def _floors(replay: Replay, projections: list[Projected], found: Findings) -> FloorCheck:
    floors = check_floors(replay, projections)
    found.facts["both floors"] = floors.summary
    return floors


def _planar(replay: Replay, projections: list[Projected], found: Findings) -> None:
    in_view = np.median([np.count_nonzero(each.sparse) for each in projections])
    found.facts["rings"] = f"a planar LiDAR, with {in_view:.0f} returns in the image"
    if projections[-1].floor.height_m is not None:
        found.facts["floor"] = planar_check.floor_fact(projections[-1])
    found.problems += planar_check.planar_problems(projections)
    floors = _floors(replay, projections, found)
    if floors.inverted:  # that explains a camera under the floor
        found.problems = [text for text in found.problems if planar_check.SUNK not in text]
    if floors.problem:
        found.problems.append(floors.problem)
    if not found.problems:
        found.doubts = [planar_check.UNVERIFIED if in_view else planar_check.ONE_LINE]


def _sample(replay: Replay) -> tuple[list[Job], Counter[str], Filming]:
    every, jobs, motions = max(min(replay.clouds, MOST_CLOUDS) // SAMPLES, 1), [], Counter[str]()
    filming = Filming(replay)
    for index, job in enumerate(islice(replay.jobs(), MOST_CLOUDS)):
        if not job.sweep.planar:
            filming.add(job)
        motions[job.motion_note] += 1
        if index % every == 0:
            jobs.append(job)
    return jobs[-SAMPLES:], motions, filming


def _timing(replay: Replay, jobs: list[Job], found: Findings) -> None:
    for name, each in replay.intake.inputs.items():
        if each.topic:
            count = replay.recording.topics[each.topic].messages
            found.facts[name] = f"{each.topic}, {count} messages at {each.rate_hz():.1f} Hz"
    (camera,) = replay.intake.cameras.values()
    if (offset := camera.clock_offset_s(replay.intake.lidars[0])) is not None:
        found.facts["clocks"] = (
            f"within {OTHER_CLOCK_S:g} s of each other, which is all that arrival times can show"
            if abs(offset) < OTHER_CLOCK_S
            else f"the camera's is about {abs(offset):.1f} s {'ahead of' if offset > 0 else 'behind'} the LiDAR's"
        )
    if jobs:
        offsets = [job.image.stamp_ns - job.sweep.stamp_ns for job in jobs]
        found.facts["pairing offset"] = f"{np.median(offsets) / 1e6:+.1f} ms from a sweep's stamp to that of its image"


def _chain(replay: Replay, job: Job) -> str:
    if replay.intake.cameras[job.camera.name].extrinsics:
        return "not used: the parameters give the extrinsics"
    up, down = replay.intake.tree.chain(job.mount.frame, job.sweep.frame)
    return " -> ".join(down + up[-2::-1])


def _quality(pipeline: Pipeline, sweeps: list[Sweep], coverages: list[float], found: Findings) -> None:
    rings = int(np.median([sweep.ring_count for sweep in sweeps])) if sweeps[0].has_rings else "none found"
    found.facts["rings"] = str(rings)
    if coverages:
        found.facts["coverage"] = f"{np.mean(coverages):.0%} of the image is published"
    frames, model = [sweep.with_lines(None) for sweep in sweeps], pipeline.settings.model
    if (scores := Scores.of(pipeline.completer, frames)).rows:
        hidden = "every other ring" if sweeps[0].has_rings else "a random half of the returns"
        peer, name = ("base", "the model base") if model == "morphological" else ("morphological", "a plain fill")
        compared = Scores.of(DepthCompleter(peer, "cpu", pipeline.settings.threads), frames)
        found.facts["held-out error"] = f"{scores} with {hidden} hidden; {name} has {compared}"
