"""calibrate, check's verdicts and the watcher, on one simulated drive whose true rig is known."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from support import STAMP, Recorded, frozen, rig, serve, settings_with, shifted

from dc_ros import DepthStream
from dc_ros.calibration.finding import State
from dc_ros.calibration.footage import Path
from dc_ros.calibration.placement import quantities
from dc_ros.calibration.verdict import Verdict
from dc_ros.cli import main
from dc_ros.evaluation.advice import how_to_drive
from dc_ros.evaluation.calibrating import calibrate
from dc_ros.evaluation.checkup import examine
from dc_ros.geometry.rigid import apply, from_euler, from_quaternion, from_rotation_vector, invert, rotation_vector
from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_points, field
from dc_ros.msgs.images import decode_image
from dc_ros.recordings.replay import Replay
from dc_ros.rig.sensors import parse_extrinsics
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.sim.patterns import rosette
from dc_ros.sim.route import Route

ROUTE = Route(
    [4, 7, 3, 6, 4, 7, 5, 4, 6], np.array([0.15, -0.3, 0.3, -0.3, 0.3, -0.3, 0.3, -0.3, 0.15]), np.arange(9.0)
)
DRIVE = SimulatedDrive(frames=60, size=(420, 170), focal=300, elevations_deg=np.linspace(-15, 15, 16), route=ROUTE)
TRUE = invert(DRIVE.base_from_camera) @ DRIVE.base_from_lidar


@pytest.fixture(scope="module")
def long_drive():
    return Recorded.of(DRIVE)


@pytest.fixture(scope="module")
def drive(long_drive):
    return long_drive.until(3)


def mounted(recording, camera=DRIVE.base_from_camera, lidar=DRIVE.base_from_lidar):
    def edit(message):
        message.transforms = messages.transforms(
            0, [("base_link", "lidar", lidar), ("base_link", "camera_optical", camera)]
        ).transforms

    return recording.edited("/tf_static", edit)


def spoilt(recording, degrees=(0, 0, 0), metres=(0, 0, 0)):
    return mounted(recording, DRIVE.base_from_camera @ from_rotation_vector(np.radians(degrees), metres))


def late(recording, seconds):
    return shifted(recording, seconds, ["/image", "/camera_info"])


def knocked(recording, degrees, after_s):
    """The camera turns about its centre, and TF does not know."""
    warp = DRIVE.K @ from_rotation_vector(np.radians(degrees))[:3, :3] @ np.linalg.inv(DRIVE.K)

    def edit(message):
        if messages.stamp_ns(message) > STAMP + after_s * 1e9:
            rgb = cv2.warpPerspective(decode_image(message), warp, DRIVE.size, borderMode=cv2.BORDER_REPLICATE)
            message.data = messages.image(message.header, rgb, "rgb8").data

    return recording.edited("/image", edit)


def degrees_between(first, second):
    return np.degrees(np.linalg.norm(rotation_vector(first @ invert(second))))


def checked(recording):
    return examine(Replay(recording, settings_with(model="morphological")))


def test_calibrate_writes_what_the_node_then_reads(drive, tmp_path, capsys):
    bag, output = (
        late(spoilt(drive, (3, -3, 2.5), (0.12, -0.1, 0.12)), 0.1).save(tmp_path / "bag"),
        tmp_path / "rig.yaml",
    )
    (tmp_path / "own.yaml").write_text(
        "/**: {ros__parameters: {depth.max_range: 50, qos_overrides./tf.subscription.depth: 9}}"
    )
    assert main(["calibrate", bag, "-o", str(output), "--params-file", str(tmp_path / "own.yaml")]) == 0
    values, said = yaml.safe_load(output.read_text())["/**"]["ros__parameters"], capsys.readouterr().out
    found = parse_extrinsics(values["lidar.extrinsics"])
    assert degrees_between(found, TRUE) < 0.15 and np.linalg.norm((found - TRUE)[:3, 3]) < 0.05
    assert values["camera.time_offset"] == pytest.approx(-0.1, abs=0.005) and values["depth.max_range"] == 50
    assert values["qos_overrides./tf.subscription.depth"] == 9
    assert cv2.imread(str(tmp_path / "rig.png")).shape == (340, 420, 3)

    words = next(line for line in said.splitlines() if "static_transform_publisher" in line).split()
    numbers = [float(words[words.index(f"--{name}") + 1]) for name in ("x", "y", "z", "qx", "qy", "qz", "qw")]
    assert words[-4:] == ["--frame-id", "lidar", "--child-frame-id", "camera_optical"]
    assert from_quaternion(numbers[:3], numbers[3:]) == pytest.approx(invert(found), abs=1e-4)

    assert main(["check", bag, "--params-file", str(output), "-o", str(tmp_path / "overlay.png")]) == 0
    assert main(["calibrate", bag, "-o", str(tmp_path / "own.yaml"), "--force"]) == 1


def test_calibrate_needs_neither_extrinsics_nor_odometry(drive):
    result = calibrate(Replay(drive.without("/tf", "/tf_static"), settings_with()))
    assert degrees_between(result.mount, TRUE) < 0.3


def test_calibrate_leaves_alone_what_a_straight_road_cannot_show(street):
    found = calibrate(Replay(street, settings_with())).found
    assert not found.free[:3].any() and np.allclose(found.placement.change_from(found.start)[:3], 0)


def test_calibrate_says_how_to_drive(street):
    with pytest.raises(ValueError, match=r"hardly moves.*Turn both ways"):
        calibrate(Replay(street.until(0.15), settings_with()))


def grainy(recording):
    rng = np.random.default_rng(0)
    return recording.edited("/image", lambda m: setattr(m, "data", m.data ^ rng.integers(0, 4, len(m.data), np.uint8)))


STUCK = {
    "the camera is frozen or blind": lambda drive: frozen(drive, "/image", 0),
    "the images hardly change": lambda drive: grainy(frozen(drive, "/image", 0)),
    "/points repeats one cloud": lambda drive: frozen(drive, "/points", 0),
}


@pytest.mark.parametrize("words", STUCK)
def test_a_frozen_sensor_is_not_calibrated_and_no_other_part_is_blamed(drive, words):
    with pytest.raises(ValueError, match=f"(?s)not calibrated: .*{words}"):
        calibrate(Replay(STUCK[words](drive), settings_with()))
    found = checked(STUCK[words](drive))
    assert words in "".join(found.problems + found.doubts + found.notes) and all(words in p for p in found.problems)


def test_calibrate_uses_the_views_from_before_a_freeze(long_drive):
    result = calibrate(Replay(frozen(spoilt(long_drive, (1, 1, 1)), "/image", 3), settings_with()))
    assert degrees_between(result.mount, TRUE) < 0.15


VAGUE = {
    "the rotation is known only to ± 3.0 degrees": lambda found: found._replace(
        covariance=np.diag(quantities(rotation=np.radians(1.5)) ** 2)
    ),
    "the translation is known only to ± 50 cm": lambda found: found._replace(
        covariance=np.diag(quantities(translation=0.25) ** 2)
    ),
    "the rotation about one axis or more is a guess": lambda found: found.holding(quantities(rotation=1) > 0),
}


@pytest.mark.parametrize("words", VAGUE)
def test_calibrate_writes_nothing_that_its_bounds_do_not_support(drive, words, tmp_path, caplog, monkeypatch):
    """The rig has no extrinsics, and a real fit is made as vague as a poor recording would leave it."""
    monkeypatch.setattr("dc_ros.evaluation.calibrating.final", lambda footage, found: VAGUE[words](found))
    bag = drive.until(1.5).without("/tf", "/tf_static").save(tmp_path / "bag")
    assert main(["calibrate", bag, "-o", str(tmp_path / "rig.yaml")]) == 1
    assert words in caplog.text and not (tmp_path / "rig.yaml").exists()


@pytest.mark.parametrize(
    ("seconds", "speeds", "turns", "wanted"),
    [
        (15, [1, 0.3, 1], [0.3, -0.3, 0.3], []),
        (5, [1, 0.3, 1], [0.6, -0.6, 0.6], ["10 s"]),
        (15, [1, 0.3, 1], 0.2, ["both ways"]),
        (15, 1, [0.3, -0.3, 0.3], ["change speed"]),
        (15, 0, 0, ["10 s", "both ways", "change speed"]),
    ],
)
def test_the_advice_asks_only_for_what_the_drive_lacked(seconds, speeds, turns, wanted):
    route, times_s = Route(speeds, turns, np.linspace(0, seconds, 3)), np.arange(0, seconds, 0.1)
    on_its_side = from_euler((0, 0, 0), roll=1.5)
    advice = how_to_drive(Path(times_s, [route.pose(time_s) @ on_its_side for time_s in times_s]))
    assert [words for words in ("10 s", "both ways", "change speed") if words in advice] == wanted


def with_focal(recording, share):
    def edit(message):
        message.k, message.p = np.array(message.k), np.array(message.p)
        message.k[[0, 4]] *= share
        message.p[[0, 5]] *= share

    return recording.edited("/camera_info", edit)


FAULTS = {
    "20 cm": (lambda drive: spoilt(drive, metres=(0, 0.2, 0)), "the extrinsics are"),
    "100 ms": (lambda drive: late(drive, 0.1), "the clock is off: the images' stamps are"),
    "focal length": (lambda drive: with_focal(drive, 1.1), "the intrinsics are wrong"),
    # TF's odometry reaches the LiDAR through the wrong mounting, so it misleads too.
    "LiDAR reversed": (
        lambda drive: mounted(drive, lidar=DRIVE.base_from_lidar @ from_euler((0, 0, 0), yaw=np.pi)),
        "180 degrees off",
    ),
    "LiDAR turned": (
        lambda drive: mounted(drive, lidar=DRIVE.base_from_lidar @ from_euler((0, 0, 0), yaw=np.radians(10))),
        "degrees off",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_check_blames_the_part(fault, drive):
    spoil, words = FAULTS[fault]
    found = checked(spoil(drive))
    assert found.verdict is Verdict.WRONG and len(found.problems) == 1 and words in found.problems[0], found.problems


def test_check_blames_deskewing_that_is_done_twice():
    """A rosette has no rings to show that its points were corrected already."""

    class Deskewed(SimulatedDrive):
        def sweep(self, stamp_ns):
            points = super().sweep(stamp_ns)
            lidar_from_world = invert(self.world_from_base(stamp_ns) @ self.base_from_lidar)
            for seconds in np.unique(points["time"]):
                pose = lidar_from_world @ self.world_from_base(stamp_ns + int(seconds * 1e9)) @ self.base_from_lidar
                burst = points["time"] == seconds
                moved = apply(pose, np.c_[points["x"][burst], points["y"][burst], points["z"][burst]])
                points["x"][burst], points["y"][burst], points["z"][burst] = moved.T
            return points

    drive = Deskewed(frames=25, size=DRIVE.size, focal=DRIVE.focal, pattern=rosette(6000), route=ROUTE)
    found = checked(Recorded.of(drive))
    assert len(found.problems) == 1 and "lidar.deskewed" in found.problems[0], found.facts
    assert found.facts["rings"] == "none found" and "ring" not in found.facts["held-out error"]


def test_check_takes_no_drivers_delay_for_a_clock_offset_and_gives_its_error_a_peer(drive):
    delayed = Recorded(
        r._replace(time_ns=r.time_ns + 82 * 10**6 * (r.topic == "/points")) for r in drive.until(0.5).all
    )
    facts = examine(Replay(delayed, settings_with())).facts
    assert facts["clocks"].startswith("within 0.5 s") and not any("0.082" in fact for fact in facts.values())
    ours, plain = map(int, re.findall(r"MAE (\d+) mm", facts["held-out error"]))
    assert ours < plain and "every other ring" in facts["held-out error"]
    assert "37.0 s ahead" in checked(late(drive.until(0.5), 37)).facts["clocks"]


def test_check_does_not_pass_a_rig_that_is_slightly_off(drive):
    assert checked(spoilt(drive, (0.6, 0.6, 0.6))).verdict is not Verdict.RIGHT
    assert checked(late(drive, 0.03)).verdict is not Verdict.RIGHT


def test_one_frame_is_not_verified_unless_it_is_plainly_wrong(drive, tmp_path, capsys):
    frame = drive.until(0.05)
    assert main(["check", frame.save(tmp_path / "bag"), "-o", str(tmp_path / "overlay.png")]) == 3
    said = capsys.readouterr().out
    assert "No problem found" not in said and "Turn both ways" in said

    def halve(message):
        message.k = np.array(message.k) * (0.5, 0, 0.5, 0, 0.5, 0.5 * 1.7, 0, 0, 1)

    assert "intrinsics are another image size's" in checked(frame.edited("/camera_info", halve)).problems[0]


@pytest.mark.parametrize("name", ["acfr_vlp16_fisheye", "lyft_40beam", "nuscenes_hdl32", "rellis_os1"])
def test_real_standing_rigs_are_not_accused(name, data):
    assert checked(rig(data, name)).verdict is Verdict.UNVERIFIED


def test_the_watcher_leaves_a_sound_rig_alone(drive):
    watched, unwatched = (serve(drive, model="morphological", camera_watcher=mode) for mode in ("correct", "none"))
    assert watched[-1].finding.state is State.RIGHT and not watched[-1].slip
    assert all(np.array_equal(a.depth, b.depth, equal_nan=True) for a, b in zip(watched, unwatched, strict=True))


def test_the_watcher_turns_a_knocked_cameras_image_back(long_drive):
    knock = (1.2, -1.2, 1.0)
    results = serve(knocked(long_drive, knock, 0.3), model="morphological")
    assert next(index / 10 for index, result in enumerate(results) if result.slip) < 0.3 + 5
    last, (*_, sound) = results[-1], serve(long_drive, "project")
    assert degrees_between(last.finding.turn, from_rotation_vector(np.radians(knock))) < 0.3
    assert np.array_equal(last.projected.points, sound.points)  # the LiDAR's geometry is untouched
    grey = [cv2.cvtColor(each.rgb, cv2.COLOR_RGB2GRAY)[20:-20, 20:-20].astype("f4") for each in (last.projected, sound)]
    assert np.hypot(*cv2.phaseCorrelate(*grey)[0]) < 300 * np.radians(0.3)
    stored = parse_extrinsics(last.slip.split('"')[1])
    assert degrees_between(stored, from_rotation_vector(np.radians(knock)) @ TRUE) < 0.3


def test_python_gets_the_finding_and_the_image_that_was_turned_back(long_drive):
    knock, stream = (1.2, -1.2, 1.0), DepthStream(DRIVE.K, TRUE, {"model": "morphological"})
    for topic, time_ns, message in knocked(long_drive, knock, 0.3).records(["/points", "/image"]):
        pose = DRIVE.odom_from_base(time_ns) @ DRIVE.base_from_lidar
        if topic == "/points":
            stream.add_sweep(decode_points(message), time_ns / 1e9, field(message, "time").ravel(), pose)
        elif time_ns > STAMP:
            stream.complete(decode_image(message), time_ns / 1e9, pose)
    assert stream.finding.state is State.SLIPPED and "The image is corrected" in stream.warnings[0]
    assert degrees_between(stream.finding.turn, from_rotation_vector(np.radians(knock))) < 0.3
    sound = decode_image(list(long_drive.records(["/image"]))[-1].message)
    grey = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[20:-20, 20:-20].astype("f4") for rgb in (stream.image, sound)]
    assert np.hypot(*cv2.phaseCorrelate(*grey)[0]) < 300 * np.radians(0.3)


def test_the_watcher_corrects_a_late_clock(long_drive):
    last = serve(late(long_drive, 0.05), model="morphological")[-1]
    assert last.finding.time_offset_s == pytest.approx(-0.05, abs=0.01)
    assert min(abs(last.job.image.stamp_ns - taken.time_ns) for taken in long_drive.records(["/image"])) < 10e6


def test_the_watcher_drops_an_image_that_is_far_off(drive):
    far_off = spoilt(drive, (0, 0, 9))
    last = serve(far_off, model="tiny")[-1]
    warned = serve(far_off, model="tiny", camera_watcher="warn")[-1]
    assert last.finding.state is warned.finding.state is State.FAR_OFF
    assert "no longer guides" in last.slip and "Nothing is corrected" in warned.slip
    assert not np.array_equal(last.completion.depth, warned.completion.depth)


@pytest.fixture(scope="module", params=[2, 3, 4])
def other_street(request):
    """The last has movers, and a body that sways, of which the odometry knows nothing."""
    rough = {"route": replace(ROUTE, sway_rad=0.005), "odometry": ROUTE.drifting(1.02, 0.005), "movers": 2}
    return Recorded.of(replace(DRIVE, seed=request.param, frames=45, **rough if request.param == 4 else {}))


@pytest.mark.parametrize("late_s", [0.05, -0.04, 0.0])
def test_the_watcher_finds_the_clock_in_any_street(other_street, late_s):
    finding = serve(late(other_street, late_s), model="morphological")[-1].finding
    assert finding.state is (State.SLIPPED if late_s else State.RIGHT)
    assert finding.time_offset_s == pytest.approx(-late_s, abs=0.01) and degrees_between(finding.turn, np.eye(4)) < 0.3


def test_the_watcher_finds_a_knock_in_any_street(other_street):
    knock = (-1.0, 1.2, 1.2)
    finding = serve(knocked(other_street, knock, 0.3), model="morphological")[-1].finding
    assert degrees_between(finding.turn, from_rotation_vector(np.radians(knock))) < 0.3 and finding.time_offset_s == 0
