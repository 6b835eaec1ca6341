"""What a recording shows of its rig, and what is wrong with it."""

import copy
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np

from dc_ros.evaluation.alignment import align
from dc_ros.evaluation.held_out import Sweep, sweep_of
from dc_ros.evaluation.scores import Scores
from dc_ros.fault import Cause, FaultError
from dc_ros.geometry.rigid import from_rotation_vector, invert, to_quaternion
from dc_ros.geometry.tree import NotCoveredError
from dc_ros.msgs.messages import frame_name
from dc_ros.recordings.replay import Replay
from dc_ros.stream import pictures
from dc_ros.stream.intake import Job
from dc_ros.stream.pipeline import Pipeline, Projected

MOST_CLOUDS, SAMPLES = 600, 20


@dataclass
class Findings:
    facts: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # the node would be silent, or wrong
    notes: list[str] = field(default_factory=list)
    overlay: np.ndarray | None = None


def examine(replay: Replay) -> Findings:
    """Reads up to MOST_CLOUDS pairs, and completes SAMPLES of them."""
    found, pipeline = Findings(), replay.pipeline
    if len(replay.settings.cameras) > 1:
        raise ValueError(f"check one camera at a time, with --camera: {', '.join(replay.settings.cameras)}")
    (camera,) = replay.intake.cameras.values()
    jobs, motions = _sample(replay)
    _timing(replay, jobs, found)
    paired, dropped = motions.total(), camera.health.drops.total() - camera.health.drops[Cause.BAD_TF]
    (found.problems if dropped > paired else found.notes).extend(replay.drops())
    if not jobs:
        if Cause.NOT_OPTICAL in camera.health.faults:  # an inverted transform looks like that too
            frame = frame_name(next(replay.recording.records([camera.input.topic])).message.header.frame_id)
            lenient = Replay(replay.recording, replay.settings.updated({"camera.frame": frame}), replay.topics)
            found.problems = _inversion(lenient, pipeline, _sample(lenient)[0], 0) or found.problems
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
    messages = {fault.cause: str(fault) for fault in faults}.values()
    (found.problems if len(faults) > len(coverages) else found.notes).extend(messages)
    if projections:
        shown, sweeps = projections[len(projections) // 2], [sweep_of(each) for each in projections]
        found.overlay = pictures.dots(shown.sparse, pictures.depth_span(shown.sparse), shown.rgb)
        found.facts["camera"] = shown.camera.description
        _quality(pipeline, sweeps, coverages, found)
        _calibration(replay, pipeline, projections, sweeps, found)
    return found


def _sample(replay: Replay) -> tuple[list[Job], Counter[str]]:
    every, jobs, motions = max(min(replay.clouds, MOST_CLOUDS) // SAMPLES, 1), [], Counter[str]()
    for index, job in enumerate(islice(replay.jobs(), MOST_CLOUDS)):
        motions[job.motion_note] += 1
        if index % every == 0:
            jobs.append(job)
    return jobs[-SAMPLES:], motions


def _timing(replay: Replay, jobs: list[Job], found: Findings) -> None:
    for name, each in replay.intake.inputs.items():
        if each.topic:
            count = replay.recording.topics[each.topic].messages
            found.facts[name] = f"{each.topic}, {count} messages at {each.rate_hz():.1f} Hz"
    (camera,) = replay.intake.cameras.values()
    if (offset := camera.clock_offset_s(replay.intake.lidars[0])) is not None:
        found.facts["clock offset"] = f"{offset:+.3f} s (camera less LiDAR, for messages recorded together)"
    if jobs:
        offsets = [job.image.stamp_ns - job.sweep.stamp_ns for job in jobs]
        found.facts["pairing offset"] = f"{np.median(offsets) / 1e6:+.1f} ms"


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
    scores = Scores.of(pipeline.completer, (sweep.with_lines(None) for sweep in sweeps))
    if scores.rows:
        found.facts["held-out error"] = f"{scores}, with every other ring hidden"


def _calibration(
    replay: Replay, pipeline: Pipeline, projections: list[Projected], sweeps: list[Sweep], found: Findings
) -> None:
    fit = align(sweeps)
    if fit.good:
        found.facts["alignment"] = "depth edges fall on image edges"
    elif inverted := _inversion(replay, pipeline, [each.job for each in projections], fit.clarity):
        found.problems[:] = inverted
    elif fit.off:
        better = from_rotation_vector(np.radians(fit.turn_deg)) @ projections[0].job.mount.camera_from_lidar
        found.problems.append(
            f"the extrinsics are about {np.linalg.norm(fit.turn_deg):.1f} degrees off: "
            "depth edges fit the image after a turn of "
            f"{fit.turn_deg.round(1).tolist()} degrees about the camera's x, y and z. Calibrate again; "
            f"until then, this is nearer: {_as_parameter(better)}"
        )
    else:
        found.facts["alignment"] = "not settled, as too few depth edges match: judge by the overlay"


def _inversion(replay: Replay, pipeline: Pipeline, jobs: list[Job], to_beat: float) -> list[str]:
    """The problem, if turning one transform around makes the edges fit."""
    for what, pose in _inverses(replay, jobs[-1]) if jobs else ():
        try:
            fit = align([sweep_of(pipeline.project(job.mounted(pose))) for job in jobs])
        except FaultError:
            return []
        if fit.good and fit.as_given > to_beat:
            return [
                f"the extrinsics are inverted: depth edges fit the image with the inverse of {what}. "
                f"Publish that, or set {_as_parameter(pose)}"
            ]
    return []


def _inverses(replay: Replay, job: Job) -> Iterator[tuple[str, np.ndarray]]:
    yield "the transform between LiDAR and camera", invert(job.mount.camera_from_lidar)
    if replay.intake.cameras[job.camera.name].extrinsics:
        return
    tree, frames, stamp = (
        replay.intake.tree,
        (job.mount.frame, job.sweep.frame),
        job.image.stamp_ns,
    )
    for line in tree.chain(*frames):
        for child, parent in pairwise(line):
            turned = copy.deepcopy(tree)
            try:
                turned.add(parent, child, tree.lookup(child, parent, stamp))
                yield f"the transform from '{parent}' to '{child}'", turned.lookup(*frames, stamp)
            except NotCoveredError:
                continue


def _as_parameter(pose: np.ndarray) -> str:
    return 'lidar.extrinsics: "' + " ".join(f"{value:.5f}" for value in (*pose[:3, 3], *to_quaternion(pose))) + '"'
