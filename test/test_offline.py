"""check, run, eval, kitti2bag and demo, as users call them."""

import json
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
from support import Recorded, bags, hear_ctrl_c, serve, shifted

from dc_ros.cli import main
from dc_ros.geometry.rigid import from_rotation_vector, invert
from dc_ros.msgs import messages
from dc_ros.msgs.messages import stamp_ns
from dc_ros.msgs.records import Record
from dc_ros.recordings.kitti_raw import KittiDrive
from dc_ros.sim.drive import SimulatedDrive

convert = pytest.importorskip("rosbags.convert")
DEPTH = "/depth_completion/depth/image_rect"


@pytest.fixture
def command(capsys, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        caplog.clear()
        return main([str(word) for word in words]), capsys.readouterr().out + caplog.text

    return call


@pytest.fixture(scope="module")
def drive():
    return Recorded.of(SimulatedDrive(frames=8, speed=20, size=(720, 260), focal=500))


def with_camera(drive, change):
    def edit(message):
        pose = change(messages.matrix_of(message.transforms[1].transform))
        message.transforms[1] = messages.transforms(0, [("base_link", "camera_optical", pose)]).transforms[0]

    return drive.edited("/tf_static", edit)


def with_turn(degrees):
    return lambda drive: with_camera(drive, lambda pose: pose @ from_rotation_vector(np.radians(degrees)))


FAULTS = {
    "no TF": (lambda drive: drive.without("/tf", "/tf_static"), "TF does not connect 'lidar' to 'camera_optical'"),
    "clocks": (lambda drive: shifted(drive, -12.5, ["/image"]), "stamps are 12.500 s behind"),
    "inverted": (lambda drive: with_camera(drive, invert), "inverted"),
    "pitch": (with_turn((2, 0, 0)), "degrees off"),
    "yaw": (with_turn((0, 2, 0)), "degrees off"),
    "roll": (with_turn((0, 0, 2)), "degrees off"),
    "size": (lambda drive: drive.edited("/camera_info", lambda m: setattr(m, "width", 1440)), "describes 1440x260"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_check_names_the_fault(fault, drive, command, tmp_path):
    spoil, words = FAULTS[fault]
    code, said = command("check", spoil(drive).save(tmp_path / "bag"))
    assert code == 1 and words in said and said.count("PROBLEM") == 1, said


def test_check_names_an_empty_topic(drive, command, tmp_path):
    from rosbags.rosbag2 import Reader, Writer
    from rosbags.typesys import Stores, get_typestore

    with Reader(drive.save(tmp_path / "full")) as full, Writer(tmp_path / "bag", version=8) as bag:
        made = {
            c.id: bag.add_connection(c.topic, c.msgtype, typestore=get_typestore(Stores.LATEST))
            for c in full.connections
        }
        for connection, time_ns, data in full.messages([c for c in full.connections if c.topic != "/points"]):
            bag.write(made[connection.id], time_ns, data)
    code, said = command("check", "bag")
    assert code == 1 and "/points is empty" in said


def test_check_passes_a_sound_rig(drive, command, tmp_path):
    code, said = command("check", drive.save(tmp_path / "bag"))
    assert code == 0 and "image:=/image" in said and "lidar -> base_link -> camera_optical" in said
    assert (
        "rings           32" in said and "No problem found" in said and cv2.imread("overlay.png").shape == (260, 720, 3)
    )


def test_check_finds_nothing_wrong_with_the_real_drive(kitti_drive, command):
    code, said = command("check", kitti_drive)
    assert code == 0 and "note:" not in said and "rings           64" in said


def test_several_cameras_are_listed(street, command, tmp_path):
    second = [record._replace(topic="/rear/image") for record in street.records(["/image"])]
    bag = Recorded(street.all + second).save(tmp_path / "bag")
    code, said = command("run", bag, "-o", "out")
    assert code == 1 and "--image: /image, /rear/image" in said
    assert command("run", bag, "-o", "out", "--image", "/image")[0] == 0


def test_ros1_sqlite_and_mcap_bags_give_the_same_depth(street, command, tmp_path):
    street.save(tmp_path / "sqlite")
    street.save(tmp_path / "mcap", mcap=True)
    convert.convert(
        [tmp_path / "sqlite"], tmp_path / "ros1.bag", "sqlite3", 8, None, "file", None, None, [], [], [], []
    )
    expected = [result.depth.tobytes() for result in serve(street)]
    for index, source in enumerate(("sqlite", "mcap", "mcap/mcap.mcap", "ros1.bag")):
        assert command("run", source, "-o", index, "--format", "mcap")[0] == 0
        assert [
            record.message.data.tobytes() for record in bags().Bag(tmp_path / str(index)).records([DEPTH])
        ] == expected


def test_pngs_plys_and_video(street, command, tmp_path):
    bag, last = street.save(tmp_path / "bag"), serve(street)[-1]
    for words in (("png", "--format", "png"), ("ply", "--format", "ply"), ("video.mp4",)):
        assert command("run", bag, "-o", *words)[0] == 0
    assert np.allclose(cv2.imread("png/0000000009.png", -1) / 256, np.nan_to_num(last.depth), atol=0.002)
    header, _, body = (tmp_path / "ply" / "0000000009.ply").read_bytes().partition(b"end_header\n")
    vertices, known = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)]), np.isfinite(last.depth)
    assert f"vertex {known.sum()}\n".encode() in header and np.array_equal(vertices["xyz"][:, 2], last.depth[known])
    assert np.array_equal(vertices["rgb"], last.projected.rgb[known])
    assert cv2.VideoCapture("video.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 10


def test_nothing_is_overwritten_unasked_and_never_the_source(street, command, tmp_path):
    bag = street.save(tmp_path / "bag")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    assert [command("run", bag, "-o", "out", *force)[0] for force in ([], [], ["--force"])] == [0, 1, 0]
    assert [command("run", bag, "-o", output, "--force")[0] for output in (bag, tmp_path, "mine")] == [1, 1, 1]
    assert command("run", street.without("/tf_static").save(tmp_path / "broken"), "-o", "out", "--force")[0] == 1
    assert (tmp_path / "mine" / "notes.txt").exists() and bags().Bag(tmp_path / "out").topics[DEPTH].messages == 10


def test_ctrl_c_leaves_a_readable_bag(street, tmp_path):
    laps = [shifted(street, lap).all for lap in range(15)]
    long = Recorded(
        Record(r.topic, r.time_ns + lap * 10**9, r.message) for lap, records in enumerate(laps) for r in records
    )
    words = [sys.executable, "-m", "dc_ros", "run", long.save(tmp_path / "bag"), "-o", tmp_path / "out"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, preexec_fn=hear_ctrl_c) as process:
        process.stderr.read(1)  # the progress bar has begun
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    bag = bags().Bag(tmp_path / "out")
    assert 0 < len(list(bag.records([DEPTH]))) == bag.topics["/depth_completion/points"].messages < 150


@pytest.mark.parametrize("mcap", [False, True])
def test_a_truncated_bag_says_so(street, command, tmp_path, mcap):
    street.save(tmp_path / "bag", mcap)
    file = next((tmp_path / "bag").glob("bag.*"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    code, said = command("run", "bag", "-o", "out")
    assert code == 1 and "truncated" in said


def test_kitti2bag_gives_the_drives_depth_with_tf_and_odometry(kitti_drive, command, tmp_path):
    assert command("kitti2bag", kitti_drive, "bag")[0] == 0
    bag = bags().Bag(tmp_path / "bag")
    for ours, direct in zip(serve(bag), serve(KittiDrive(kitti_drive)), strict=True):
        assert np.array_equal(ours.depth, direct.depth, equal_nan=True)
    first, *_, last = (record.message for record in bag.records(["/kitti/oxts/odometry"]))
    moved = np.hypot(*(getattr(last.pose.pose.position, a) - getattr(first.pose.pose.position, a) for a in "xy"))
    assert moved == pytest.approx(first.twist.twist.linear.x * (stamp_ns(last) - stamp_ns(first)) / 1e9, rel=0.05)


def test_a_drive_with_a_missing_frame_and_text_saved_on_windows(kitti_drive, command, tmp_path):
    shutil.copytree(kitti_drive.parent, tmp_path / "day", copy_function=shutil.copyfile)
    for path in (tmp_path / "day").rglob("*"):
        path.chmod(0o755)
        if path.name.startswith(("calib", "timestamps")):
            path.write_bytes(("# saved again\n" + path.read_text()).replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    drive = tmp_path / "day" / kitti_drive.name
    (drive / "image_02" / "data" / "0000000004.png").unlink()
    expected = serve(KittiDrive(kitti_drive), "project")
    for ours, theirs in zip(serve(KittiDrive(drive), "project"), expected[:4] + expected[5:], strict=True):
        assert np.array_equal(ours.sparse, theirs.sparse) and np.array_equal(ours.rgb, theirs.rgb)
    assert "0000000004.png is missing" in command("run", drive, "-o", "out", "--format", "png")[1]


def test_eval_on_held_out_rings_says_so_and_compares(street, command, tmp_path):
    bag = street.save(tmp_path / "bag")
    code, said = command(
        "eval", bag, "--model", "base", "morphological", "--lines", 16, 8, "--error-maps", "maps", "--plot", "p.png"
    )
    assert code == 0 and "held-out rings" in said and "RMSE mm, 8 lines" in said and (tmp_path / "p.png").exists()
    assert len(list(tmp_path.glob("maps/*/*.png"))) == 40
    assert json.loads(command("eval", bag, "--json")[1])["measure"] == "held-out rings"
    assert "leaves none" in command("eval", bag, "--lines", 32)[1]


def test_demo(street, tmp_path):
    words = [sys.executable, "-m", "dc_ros", "demo", street.save(tmp_path / "bag")]
    said = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Hz" in said and "RMSE" in said and cv2.imread(str(tmp_path / "demo.png")).shape == (400, 960, 3)
    assert "room" not in said
