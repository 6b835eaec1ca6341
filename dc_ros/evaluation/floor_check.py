"""What the floors of camera and LiDAR show of a rig, which need not move."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dc_ros.calibration.floors import IN_A_ROW, Comparison, complaint
from dc_ros.calibration.verdict import Verdict
from dc_ros.evaluation.filming import inversions
from dc_ros.recordings.replay import Replay
from dc_ros.rig.sensors import extrinsics_text
from dc_ros.stream.projected import Projected

LOOKS = 7
AS_GOOD = 0.1  # of the returns in the image


class FloorCheck(NamedTuple):
    summary: str
    problem: str = ""
    inverted: bool = False


def check_floors(replay: Replay, frames: Sequence[Projected]) -> FloorCheck:
    if not (reader := replay.pipeline.eyesight.reader):
        return FloorCheck("not compared, as there is no image encoder: run dc-ros prepare, and leave encoder on")
    looks = [frames[round(at)].look for at in np.linspace(0, len(frames) - 1, min(LOOKS, len(frames)))]
    opinions = [look.opinion(reader) for look in looks]
    given = [look.compare(opinion) for look, opinion in zip(looks, opinions, strict=True)]
    agreeing, against = _with(Verdict.RIGHT, given), _with(Verdict.WRONG, given)
    summary = f"camera and LiDAR agree in {len(agreeing)} of {len(looks)} images, and disagree in {len(against)}"
    disputed = len(against) >= max(IN_A_ROW, 3 * len(agreeing))
    # A 3D LiDAR that misses the image cannot be contradicted. It is at fault all the same, and an inverse may say why.
    if not disputed and any(each.planar or each.sparse.any() for each in frames):
        return FloorCheck(summary)

    fits = []
    for what, pose in inversions(replay.intake, frames[-1], looks[-1].stamp_ns):
        found = [look._replace(camera_from_lidar=pose).compare(own) for look, own in zip(looks, opinions, strict=True)]
        if len(right := _with(Verdict.RIGHT, found)) >= IN_A_ROW and not _with(Verdict.WRONG, found):
            fits.append((np.mean([each.borne_out for each in right]), what, pose))
    if fits:
        # The floors show little of a translation, so they may not tell one inverse from another.
        best = max(score for score, _, _ in fits)
        fits = sorted((each for each in fits if each[0] > best - AS_GOOD), key=lambda each: -each[0])
        names, setting = ", or of ".join(what for _, what, _ in fits), extrinsics_text(frames[-1].as_mount(fits[0][2]))
        fix = "Publish that" if len(fits) == 1 else "Publish the one that is right"
        fix += f', or set lidar.extrinsics: "{setting}"' * all(np.allclose(each[2], fits[0][2]) for each in fits)
        text = f"the extrinsics are inverted: the floor in the image fits the inverse of {names}. {fix}"
        return FloorCheck(summary, text, inverted=True)
    if not disputed:
        return FloorCheck(summary)
    advice = "They are tens of degrees off: look at the overlay, and correct the camera's transform"
    return FloorCheck(summary, f"{complaint(against[-1].evidence)}. {advice}")


def _with(verdict: Verdict, found: list[Comparison]) -> list[Comparison]:
    return [each for each in found if each.verdict is verdict]
