"""Calibrating one camera against the leading LiDAR, from a recording."""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from dc_ros.calibration.estimator import RIG_AND_LENS, Estimate, final, refine, search
from dc_ros.calibration.placement import ROTATION, TIME, TRANSLATION, ZOOM, Placement
from dc_ros.calibration.verdict import EFFORT, SURE, TOLERANCE
from dc_ros.evaluation.filming import Filming
from dc_ros.evaluation.planar_check import ONE_LINE
from dc_ros.evaluation.rig_check import why_not
from dc_ros.fault import Cause
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, invert
from dc_ros.recordings.replay import Replay
from dc_ros.rig.sensors import extrinsics_text
from dc_ros.stream import pictures
from dc_ros.stream.job import Job

MOST_FRAMES = 6000
WIDEST = 2  # tolerances, for the 95 % bounds of what is written
QUANTITIES = (
    ("rotation", ROTATION, 180 / np.pi, "degrees", 1),
    ("translation", TRANSLATION, 100, "cm", 0),
    ("time offset", slice(TIME, TIME + 1), 1000, "ms", 0),
)
NO_MOUNT = {Cause.NO_TF, Cause.SAME_FRAME, Cause.NOT_OPTICAL}


class Calibrated(NamedTuple):
    found: Estimate
    given: Placement | None  # None where the rig had no extrinsics
    mount: np.ndarray  # the result, as TF and lidar.extrinsics hold it
    time_offset_s: float  # with the one that was set
    job: Job
    picture: np.ndarray  # the returns on an image: before, and under it after


def calibrate(replay: Replay) -> Calibrated:
    """`replay` has one camera."""
    (camera,) = replay.intake.cameras.values()
    label = f"{camera.name}: " if camera.name else ""
    filming, had_mount = _film(replay, label), True
    if filming.first is None and NO_MOUNT & set(camera.health.faults):
        ahead = {f"{camera.name or 'lidar'}.extrinsics": extrinsics_text(invert(BODY_FROM_OPTICAL))}
        replay, had_mount = Replay(replay.recording, replay.settings.updated(ahead), replay.topics), False
        filming = _film(replay, label)
    if filming.first is None:
        raise ValueError("\n".join([f"{label}no cloud could be paired with an image", *replay.drops()]))
    if filming.first.planar:
        raise ValueError(
            f"{label}not calibrated: the LiDAR is planar, and {ONE_LINE}. Measure the mounting, and run dc-ros check"
        )
    if stuck := filming.stuck:
        raise ValueError(f"{label}not calibrated: {stuck}")

    found, footage = None, filming.footage()
    with tqdm(total=4, desc=f"{label}fitting", unit="stage", leave=False) as bar:

        def stage(function: Callable, *arguments: Any) -> Any:
            result = function(footage, *arguments)
            bar.update()
            return result

        if footage:
            start = stage(search, filming.given, [pose for _, pose in filming.inversions()])
            found = stage(refine, start)
            _refuse_wrong_lens(stage(refine, found.placement if found else start, RIG_AND_LENS, EFFORT), label)
            found = found and stage(final, found)
    if not found:
        raise ValueError("\n".join([f"{label}not calibrated: {why_not(filming)}", *replay.repeats().values()]))
    if vague := _unsupported(found, filming.given if had_mount else None):
        raise ValueError(f"{label}not calibrated: {' and '.join(vague)}, so {why_not(filming, found)}")
    mount, job = filming.first.as_mount(found.placement.camera_from_lidar), filming.middle or filming.first.job
    after = job.mounted(mount).retimed(found.placement.time_offset_s)
    picture = np.vstack([_overlay(replay, each) for each in (job, after)])
    offset_s = camera.settings.time_offset + found.placement.time_offset_s
    return Calibrated(found, filming.given if had_mount else None, mount, offset_s, job, picture)


def _film(replay: Replay, label: str) -> Filming:
    filming, total = Filming(replay), min(replay.frames, MOST_FRAMES)
    for job in tqdm(islice(replay.jobs(), total), f"{label}reading", total, leave=False, unit="frame"):
        filming.add(job)
        if filming.full:
            break
    return filming


def _refuse_wrong_lens(lens: Estimate | None, label: str) -> None:
    if lens and abs(lens.placement.zoom) > np.hypot(TOLERANCE[ZOOM], SURE * lens.sigma[ZOOM]):
        raise ValueError(
            f"{label}not calibrated: the intrinsics are wrong, as the images fit a focal length "
            f"{100 * lens.placement.zoom:+.0f} % from the stated one. Calibrate the camera first"
        )


def _unsupported(found: Estimate, given: Placement | None) -> list[str]:
    """A value is written only if it is the given one, or is known about as well as `check` asks of a rig."""
    bounds, turned = 2 * found.sigma, np.linalg.norm(found.start.change_from(given)[ROTATION]) if given else np.inf
    vague = [
        f"the {name} is known only to ± {unit * bounds[part].max():.{digits}f} {unit_name}"
        for name, part, unit, unit_name, digits in QUANTITIES
        if (bounds[part] > WIDEST * TOLERANCE[part]).any()
    ]
    guessed = turned > TOLERANCE[ROTATION].max() and not found.free[ROTATION].all()
    return vague + ["the rotation about one axis or more is a guess"] * bool(guessed)


def _overlay(replay: Replay, job: Job) -> np.ndarray:
    projected = replay.pipeline.project(job)
    return pictures.dots(projected.sparse, pictures.depth_span(projected.sparse), projected.rgb)
