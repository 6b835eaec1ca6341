"""The verdict on a rig's calibration, in words that name the part at fault and its fix."""

from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.calibration.estimator import Estimate, likeness_of
from dc_ros.calibration.outlines import plainly_better
from dc_ros.calibration.placement import ROTATION, TIME, TRANSLATION, Placement
from dc_ros.calibration.verdict import BETTER, EFFORT, Judgement, Part, Verdict, judge
from dc_ros.evaluation.advice import how_to_drive
from dc_ros.evaluation.filming import Filming
from dc_ros.geometry.calibration import Calibration
from dc_ros.msgs.sweep import Timing
from dc_ros.rig.sensors import extrinsics_text

CALIBRATE = "`dc-ros calibrate` on this recording writes the values to use"
ASPECTS = np.array([1, 5 / 4, 4 / 3, 3 / 2, 16 / 10, 16 / 9])


class RigCheck(NamedTuple):
    verdict: Verdict
    summary: str
    problems: list[str]  # if it is wrong; if it is not verified, why not
    inverted: bool = False  # one transform is the wrong way round


def check_rig(filming: Filming) -> RigCheck:
    assert filming.first
    if stuck := filming.stuck:
        return RigCheck(Verdict.UNVERIFIED, "not measured", [stuck])
    footage, others = filming.footage(), [pose for _, pose in filming.inversions()]
    judged = judge(footage, filming.given, others) if footage else Judgement(Verdict.UNVERIFIED)
    found, summary = judged.found, _summary(judged.found, filming.given) if judged.found else "not measured"
    if found and _deskewed_twice(filming, found):
        text = "the deskewing is wrong: the images fit the clouds best as they come. Set lidar.deskewed to true"
        return RigCheck(Verdict.WRONG, summary, [text])
    if judged.verdict is Verdict.RIGHT:
        return RigCheck(Verdict.RIGHT, summary, [])
    if stale := _stale_intrinsics(filming.first.job.camera.calibration):
        return RigCheck(Verdict.WRONG, summary, [stale])
    if found and judged.verdict is Verdict.WRONG:
        return RigCheck(
            Verdict.WRONG,
            summary,
            [_problem(part, found, filming) for part in judged.blamed],
            bool(_inversion(found.start.camera_from_lidar, filming)),
        )
    if found is None and (better := mounting_by_outlines(filming)) is not None:
        return RigCheck(
            Verdict.WRONG, summary, [_mistaken(better, Placement(better), filming)], bool(_inversion(better, filming))
        )
    return RigCheck(Verdict.UNVERIFIED, summary, [why_not(filming, found)])


def mounting_by_outlines(filming: Filming) -> np.ndarray | None:
    assert filming.first
    first, others = filming.first, [pose for _, pose in filming.inversions()]
    grey = cv2.cvtColor(first.rgb, cv2.COLOR_RGB2GRAY)
    return plainly_better(grey, first.K, first.job.sweep.points, first.camera_from_lidar, others)


def why_not(filming: Filming, found: Estimate | None = None) -> str:
    if not filming.fixed:
        return (
            "the camera moves in the cloud's frame. Record the cloud in the LiDAR's own frame, and hold any joint still"
        )
    footage = filming.footage()
    advice = how_to_drive(footage.path if footage else None)
    if found:
        return f"the recording leaves it in doubt whether the calibration is within tolerance. {advice}"
    if not filming.moved:
        return f"the calibration shows only in motion, and the rig hardly moves or cannot be tracked. {advice}"
    return (
        "the images do not match the returns under any mounting that was tried: the scene is too plain, dark or busy, "
        f"or the calibration is far off. Look at the overlay. {advice}"
    )


def _deskewed_twice(filming: Filming, found: Estimate) -> bool:
    as_they_come = filming.footage(deskewed=True)
    if not (as_they_come and filming.middle and filming.middle.sweep.times_s is not None):
        return False
    return likeness_of(as_they_come, filming.given, EFFORT) > BETTER * found.likeness


def _summary(found: Estimate, given: Placement) -> str:
    change, sigma = found.placement.change_from(given), found.sigma
    return (
        f"off by {np.degrees(np.linalg.norm(change[ROTATION])):.2f} "
        f"± {np.degrees(2 * sigma[ROTATION].max()):.2f} degrees, "
        f"{100 * np.linalg.norm(change[TRANSLATION]):.0f} ± {200 * sigma[TRANSLATION].max():.0f} cm and "
        f"{1000 * change[TIME]:.0f} ± {2000 * sigma[TIME]:.0f} ms, from {found.pairs} pairs of images"
    )


def _problem(part: Part, found: Estimate, filming: Filming) -> str:
    change = found.placement.change_from(filming.given)
    if part is Part.INTRINSICS:
        return (
            f"the intrinsics are wrong: the images fit a focal length {100 * abs(found.placement.zoom):.0f} % "
            f"{'longer' if found.placement.zoom > 0 else 'shorter'} than the stated one. "
            "Calibrate the camera at this size, and see that camera.image says rightly whether it is rectified"
        )
    if part is not Part.EXTRINSICS:
        return _late(part, found, filming)
    if not np.array_equal(found.start.camera_from_lidar, filming.given.camera_from_lidar):
        return _mistaken(found.start.camera_from_lidar, found.placement, filming)
    turn, shift = np.degrees(change[ROTATION]), change[TRANSLATION]
    return (
        f"the extrinsics are {np.linalg.norm(turn):.1f} degrees off, and {100 * np.linalg.norm(shift):.0f} cm: "
        f"the images fit after a rotation of {turn.round(1).tolist()} degrees and a translation of "
        f"{shift.round(2).tolist()} m, in the camera's x, y and z. {CALIBRATE}"
    )


def _late(part: Part, found: Estimate, filming: Filming) -> str:
    assert filming.first
    job = filming.middle or filming.first.job
    offset_s = found.placement.time_offset_s
    if part is Part.CLOCK_OR_TRANSLATION:
        offset_s = found._replace(start=filming.given).holding(np.arange(len(found.free)) < 3).placement.time_offset_s
    setting = f"Set camera.time_offset to {job.camera.settings.time_offset + offset_s:.3f}"
    way = f"{1000 * abs(offset_s):.0f} ms {'early' if offset_s > 0 else 'late'}"
    if job.sweep.timing not in (Timing.MEASURED, Timing.KITTI, Timing.DESKEWED):
        text = f"the clock or the deskewing is off: the images' stamps are {way}, and {job.sweep.timing.value}. "
        text += f"{setting}, or have the driver send point times"
    else:
        text = f"the clock is off: the images' stamps are {way}. {setting}"
    if part is Part.CLOCK_OR_TRANSLATION:
        text += ". At one speed a wrong translation along the way looks the same: change speed to tell them apart"
    return text


def _inversion(mounting: np.ndarray, filming: Filming) -> str | None:
    """The transform whose inverse gives that mounting."""
    return next((what for what, pose in filming.inversions() if np.allclose(pose, mounting, atol=0.01)), None)


def _mistaken(start: np.ndarray, fitted: Placement, filming: Filming) -> str:
    assert filming.first
    if what := _inversion(start, filming):
        setting = f'lidar.extrinsics: "{extrinsics_text(filming.first.as_mount(start))}"'
        return f"the extrinsics are inverted: the image fits the inverse of {what}. Publish that, or set {setting}"
    mount = filming.first.as_mount(fitted.camera_from_lidar)
    turn = np.degrees(np.linalg.norm(fitted.change_from(filming.given)[ROTATION]))
    return (
        f"the extrinsics are about {turn:.0f} degrees off, as when a frame is mistaken for another. Calibrate again; "
        f'until then, this is nearer: lidar.extrinsics: "{extrinsics_text(mount)}"'
    )


def _stale_intrinsics(info: Calibration) -> str | None:
    """A principal point far off centre both ways, at the centre of an image of another usual shape."""
    matrix = np.reshape(info.K, (3, 3)) if info.K[0] else np.reshape(info.P, (3, 4))
    implied, size = 2 * matrix[:2, 2] + 0.5, np.array([info.width, info.height])
    if not size.all() or (implied < 1).any() or np.abs(implied[0] / implied[1] / ASPECTS - 1).min() > 0.05:
        return None
    if not ((implied < 0.78 * size).all() or (implied > 1.28 * size).all()):
        return None
    return (
        "the intrinsics are another image size's: CameraInfo's principal point is the centre of about "
        f"{implied[0]:.0f}x{implied[1]:.0f} pixels, and the image has {size[0]}x{size[1]}. "
        "Calibrate the camera at this size; in a simulator, give the lens its intrinsics"
    )
