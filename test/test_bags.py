"""Bags as recorders leave them. rosbags writes each, and the messages that went in must come out."""

import gc
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest
from support import Recorded

from dc_ros.msgs.records import Topic
from dc_ros.recordings.recording import open_recording
from dc_ros.recordings.topics import choose_topics
from dc_ros.stream.settings import Settings

rosbag1, rosbag2, typesys = (pytest.importorskip(f"rosbags.{name}") for name in ("rosbag1", "rosbag2", "typesys"))
STORE, TEXT = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE), "std_msgs/msg/String"
WORDS = ["one", "two", "three"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Whatever a test opened, or failed to open, leaves no temporary file."""
    monkeypatch.chdir(tmp_path)
    Path("temporary").mkdir()
    Path("bag").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield tmp_path / "temporary"
    if any(Path("temporary").iterdir()):
        gc.collect()
    assert not list(Path("temporary").iterdir())


def record(name, words, storage="MCAP", mode="NONE", time_ns=5):
    """All at one time, so that only the order of the parts can give the order of the messages."""
    if storage == "ROS1":
        writer, serialize = rosbag1.Writer(Path(name)), STORE.serialize_ros1
    else:
        writer = rosbag2.Writer(Path(name), version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        serialize = STORE.serialize_cdr
        if mode != "NONE":
            writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/words", TEXT, typestore=STORE)
        for word in words:
            writer.write(connection, time_ns, serialize(STORE.types[TEXT](word), TEXT))
    return Path(name) if storage == "ROS1" else next(Path(name).glob(f"{name}*"))


def part(name, word="word", **options):
    """A file of that name in the folder `bag`."""
    storage = "ROS1" if ".bag" in name else "MCAP" if ".mcap" in name else "SQLITE3"
    file = record("made", [word], storage, "FILE" if name.endswith(".zstd") else "NONE", **options).rename(
        f"bag/{name}"
    )
    shutil.rmtree("made", ignore_errors=True)
    return file


def read(source):
    recording = open_recording(str(source))
    words = [each.message.data for each in recording.records(["/words"])]
    assert recording.topics == {"/words": Topic(TEXT, len(words))}
    return words


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize("mode", ["NONE", "FILE", "MESSAGE"])
def test_a_compressed_bag_reads_as_a_folder_as_a_file_and_without_its_metadata(storage, mode):
    file = record("drive", WORDS, storage, mode)
    assert read("drive") == read(file) == read("drive/metadata.yaml") == WORDS
    Path("drive/metadata.yaml").write_text("")
    assert read("drive") == WORDS
    Path("drive/metadata.yaml").unlink()
    assert read("drive") == WORDS


def test_a_bag_that_was_unpacked_by_hand_reads_with_its_old_metadata():
    record("drive", WORDS, mode="FILE").unlink()
    record("plain", WORDS).rename("drive/drive.mcap")
    assert read("drive") == WORDS


def test_a_bag_is_unpacked_once(scratch):
    file = record("drive", WORDS, mode="FILE")
    bag = open_recording("drive")
    file.unlink()
    assert [each.message.data for each in bag.records(["/words"])] == WORDS


@pytest.mark.parametrize(
    "pattern",
    [
        "rosbag2_2025_03_04-05_06_07_{0}.db3",
        "2_laps_{0}.mcap.zstd",
        "{0}_rosbag2_2026_07_08-09_{0:02}_30.mcap",
        "{0}_lap_2_2026_07_08-09_{0:02}_30.db3.zstd",
        "lap_{0}.bag",
        "lap_2021-03-04-05-{0:02}-07_{0}.bag",
        "2021-03-04-05-{0:02}-07_{0}.bag",
    ],
)
def test_twelve_parts_are_read_in_the_order_of_their_counters(pattern, caplog):
    for index in range(12):
        part(pattern.format(index), str(index))
    assert read("bag") == [str(index) for index in range(12)] and not caplog.text


def test_parts_are_merged_by_time():
    part("lap_0.bag", "late", time_ns=9)
    part("lap_1.bag", "early", time_ns=8)
    assert read("bag") == ["early", "late"]


def test_a_recorder_that_was_killed_while_compressing_loses_nothing(caplog):
    part("lap_0.db3.zstd", "one")
    part("lap_1.db3", "two")
    unfinished = part("lap_1.db3.zstd", "two")
    unfinished.write_bytes(unfinished.read_bytes()[:50])
    Path("bag/lap_2.db3").touch()
    assert read("bag") == ["one", "two"] and not caplog.text


@pytest.mark.parametrize(
    "names",
    [
        ("0_lap_2026_07_08-09_00_00.mcap", "0_lap_2026_07_08-10_00_00.mcap"),
        ("0_lap_2026_07_08-09_00_00.mcap", "1_yard_2026_07_08-10_00_00.mcap"),
        ("rosbag2_2025_03_04-05_06_07_0.db3", "rosbag2_2025_03_04-06_06_07_1.db3"),
        ("lap_2021-03-04-05-06-07_0.bag", "lap_2021-03-04-06-06-07_0.bag"),
        ("2021-03-04-05-06-07.bag", "2021-03-04-06-06-07.bag"),
        ("drive_0001.bag", "drive_0002.bag"),
    ],
)
def test_two_recordings_are_not_taken_for_one(names):
    for name in names:
        part(name)
    with pytest.raises(ValueError, match="several recordings"):
        read("bag")


def test_no_part_is_lost_in_silence(caplog):
    for index in (0, 2, 4):
        part(f"lap_{index}.mcap")
    Path("bag/lap_3.mcap").touch()
    assert len(read("bag")) == 3
    assert "between lap_0.mcap and lap_2.mcap" in caplog.text and "lap_3.mcap is empty" in caplog.text

    file = record("drive", WORDS)
    shutil.copy(file, "drive/drive_1.mcap")
    assert read("drive") == WORDS and "does not list drive_1.mcap" in caplog.text
    file.unlink()
    with pytest.raises(ValueError, match=r"drive\.mcap is missing"):
        read("drive")


def test_messages_in_sqlites_log_are_not_lost_in_silence(caplog):
    database = sqlite3.connect(part("lap_0.db3"))
    database.executescript("PRAGMA journal_mode = WAL; INSERT INTO messages SELECT 9, 1, 9, data FROM messages")
    assert len(read("bag")) == 1 and "lap_0.db3-wal are not read" in caplog.text
    database.execute("PRAGMA wal_checkpoint")
    assert len(read("bag")) == 2
    database.close()


@pytest.mark.parametrize("ending", ["mcap", "db3", "mcap.zstd", "db3.zstd", "bag", "bag.active"])
def test_the_damaged_part_is_named(ending):
    part(f"lap_0.{ending.removesuffix('.active')}")
    file = part(f"lap_1.{ending}")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"{file} is truncated, damaged"):
        read("bag")


def test_a_full_temporary_disk_is_no_damage(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    record("drive", WORDS, mode="FILE")
    monkeypatch.setattr(shutil, "copyfileobj", full)
    with pytest.raises(OSError, match=r"No space left.*TMPDIR"):
        read("drive")


def test_a_ros1_bag_beside_another_recording_does_not_hide_it():
    part("lap.bag", "old")
    new = part("lap_0.db3", "new")
    assert read("bag") == ["new"]
    new.unlink()
    for drive in ("first", "second"):
        Path("bag", drive, "velodyne_points").mkdir(parents=True)
    with pytest.raises(ValueError, match="several drives"):
        read("bag")


@pytest.mark.parametrize("kind", ["ouster_sensor_msgs/msg/PacketMsg", "unheard_of/msg/Datagram"])
@pytest.mark.parametrize(
    ("given", "values"),
    [({}, {}), ({"points": "top/raw"}, {}), ({"points": "/absent"}, {}), ({}, {"lidars": ["top"]})],
)
def test_a_refusal_names_the_type_that_is_not_read(kind, given, values):
    recording = Recorded([])
    recording.topics = {
        "/image": Topic("sensor_msgs/msg/Image", 1),
        "/camera_info": Topic("sensor_msgs/msg/CameraInfo", 1),
        "/top/raw": Topic(kind, 1),
    }
    with pytest.raises(ValueError, match=rf"/top/raw \({kind}\).*PointCloud2"):
        choose_topics(recording, Settings().updated(values), given, "")
