"""A standing rig whose extrinsics are grossly wrong is told by the floor that both sensors see."""

import copy
import time

import numpy as np
import pytest
from halls import PERSON, TILES, drive, room, rover, scanned
from support import STAMP, Recorded, settings_with

from dc_ros import DepthStream
from dc_ros.calibration.floors import Opinion
from dc_ros.calibration.verdict import Verdict
from dc_ros.evaluation.checkup import examine
from dc_ros.fault import Cause, FaultError
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, from_euler, invert
from dc_ros.msgs import messages
from dc_ros.recordings.replay import Replay
from dc_ros.sim.scene import BOX
from dc_ros.vision.encoder import default_folder, is_ready

pytestmark = pytest.mark.skipif(not is_ready(default_folder()), reason="needs the image encoder: run dc-ros prepare")

SMALL = {"size": (192, 120), "focal": 120}
FAST = {"model": "morphological", "memory_seconds": 0.0}  # without a memory, nothing else asks the encoder


def camera(pitch=0.0, roll=0.0, height_m=0.8):
    return from_euler((0.1, 0, height_m), roll, pitch) @ BODY_FROM_OPTICAL


def standing(simulated, frames, scan=False):
    """One rendered frame, over and over, with a sensor's noise in its image."""
    rng, records = np.random.default_rng(0), []
    once = scanned(simulated, odometry=False) if scan else Recorded.of(simulated).without("/tf")
    for index in range(frames):
        for record in (each for each in once.all if each.topic != "/tf_static"):
            message, later_ns = copy.deepcopy(record.message), index * 10**8
            message.header = messages.header(messages.stamp_ns(message) + later_ns, message.header.frame_id)
            if record.topic == "/image":
                message.data = message.data ^ rng.integers(0, 2, len(message.data), np.uint8)
            records.append(record._replace(time_ns=record.time_ns + later_ns, message=message))
    return Recorded([*once.records(["/tf_static"]), *records])


def mounted(recording, base_from_camera, from_s=None):
    """TF has that for the camera: throughout, or from then on."""
    (first,) = recording.records(["/tf_static"])
    (edge,) = messages.transforms(STAMP, [("base_link", "camera_optical", base_from_camera)]).transforms
    stated = first._replace(message=messages.Message(messages.TF, transforms=[first.message.transforms[0], edge]))
    if from_s is None:
        return Recorded([stated, *recording.without("/tf_static").all])
    return Recorded([*recording.all, stated._replace(time_ns=STAMP + round(from_s * 1e9))])


def covered(recording, start_s, end_s):
    def cover(image):
        if start_s < (messages.stamp_ns(image) - STAMP) / 1e9 < end_s:
            image.data = image.data & 1

    return recording.edited("/image", cover)


def run(recording, **settings):
    """The frames' numbers that are served, the last result, and the replay."""
    replay = Replay(recording, settings_with(**FAST | settings))
    results = list(replay.results())
    return [round((each.job.image.stamp_ns - STAMP) / 1e8) for each in results], results[-1], replay


@pytest.fixture(scope="module")
def simulated():
    return drive(room(), frames=1, base_from_camera=camera(), **SMALL)


@pytest.fixture(scope="module")
def recording(simulated):
    return standing(simulated, 60)


@pytest.fixture
def looks(monkeypatch):
    """Counts them."""
    made, of = [], Opinion.of
    monkeypatch.setattr(Opinion, "of", lambda *arguments: made.append(1) or of(*arguments))
    return made


def test_a_right_rig_is_looked_at_once(recording, looks):
    assert run(recording.until(1.5))[0] == list(range(15)) and len(looks) == 1


def test_a_dark_image_is_soon_left_alone(recording, looks):
    assert len(run(covered(recording, -1, 9).until(3))[0]) == 30 and len(looks) == 3


def test_an_inverted_rig_is_refused_until_tf_is_corrected(recording):
    served, last, replay = run(mounted(mounted(recording.until(1.6), invert(camera())), camera(), from_s=1.15))
    assert served == [*range(7), *range(12, 16)] and not last.slip
    assert "5 dropped: the extrinsics are wrong" in replay.drops()[0]


def test_warn_serves_and_none_does_not_look(recording, looks):
    wrong = mounted(recording.until(1), camera(pitch=-0.4))
    served, last, _ = run(wrong, camera_watcher="none")
    assert len(served) == 10 and not last.slip and not looks
    served, last, replay = run(wrong, camera_watcher="warn")
    assert len(served) == 10 and last.served(0).calibration == "wrong" and last.slip in replay.notes()


def test_two_odd_images_are_not_enough(recording):
    assert len(run(covered(mounted(recording, camera(pitch=-0.4)), 0.5, 9).until(1.5))[0]) == 15


def test_a_finding_goes_with_its_evidence_and_returns_with_it(recording):
    served = run(covered(mounted(recording, camera(pitch=-0.4)), 1, 4.2))[0]
    assert served == [*range(7), *range(37, 53)]


def scene_with(*boxes):
    scene = room()
    for centre, size, material, pitch in boxes:
        scene.add(BOX, centre, size, material, pitch=pitch)
    return scene


AWKWARD = {
    "wall": (((0.7, 0, 1.5), (0.2, 6, 3), TILES, 0),),
    "ramp": (((3, 0, -0.1), (6, 6, 1), TILES, -0.17),),
    "person": (((0.6, 0.1, 0.9), (0.3, 0.4, 1.8), PERSON, 0),),
    "low wall": (((0.9, 0, 0.3), (0.1, 6, 0.6), PERSON, 0),),
}


@pytest.mark.parametrize("scan", [False, True], ids=["rings", "planar"])
@pytest.mark.parametrize("case", [*AWKWARD, "upside down", "looking up"])
def test_an_awkward_view_accuses_no_right_rig(case, scan):
    pose = camera(-0.8 * (case == "looking up"), np.pi * (case == "upside down"), height_m=0.5)
    simulated = (rover if scan else drive)(scene_with(*AWKWARD.get(case, ())), frames=1, base_from_camera=pose, **SMALL)
    replay = Replay(standing(simulated, 1, scan), settings_with(**FAST))
    look = next(replay.projections()).look
    verdict = look.compare(look.opinion(replay.pipeline.eyesight.reader)).verdict
    assert verdict is Verdict.RIGHT if case == "upside down" else verdict is not Verdict.WRONG


@pytest.mark.parametrize("scan", [False, True], ids=["rings", "planar"])
def test_check_names_the_inverted_transform(scan, recording):
    true = camera(height_m=0.4 if scan else 0.8)
    if scan:
        recording = standing(rover(room(), frames=1, base_from_camera=true, **SMALL), 3, scan)
    found = examine(Replay(mounted(recording.until(0.25), invert(true)), settings_with(**FAST)))
    (problem,) = found.problems
    assert "inverted" in problem and "from 'base_link' to 'camera_optical'" in problem


def test_check_tells_a_turn_from_an_inversion_and_passes_a_right_rig(recording):
    short = recording.until(0.25)
    (problem,) = examine(Replay(mounted(short, camera(pitch=-0.4)), settings_with(**FAST))).problems
    assert "tens of degrees off" in problem
    found = examine(Replay(short, settings_with(**FAST)))
    assert found.verdict is Verdict.UNVERIFIED and "agree in 3 of 3" in found.facts["both floors"]


def test_a_stream_refuses_and_says_why(simulated):
    lidar, rgb, rows = simulated.base_from_lidar, simulated.render(STAMP)[0], simulated.sweep(STAMP)
    parameters = {"model": "morphological", "memory.seconds": 0.0}
    stream = DepthStream(simulated.K, invert(camera(pitch=-0.4)) @ lidar, parameters, lidar)
    with pytest.raises(FaultError, match="the extrinsics are wrong") as refusal:
        for index in range(400):  # the looks are taken in the background
            stream.add_sweep(np.column_stack([rows[axis] for axis in "xyz"]), index / 10)
            stream.complete(rgb, index / 10)
            time.sleep(0.02)
    assert refusal.value.cause is Cause.EXTRINSICS and stream.warnings == [str(refusal.value)]
