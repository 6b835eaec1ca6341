"""No command loses data: inputs, other people's files, an earlier output, or the frames that were finished."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import STAMP, Recorded, bags, shifted

from dc_ros.cli import main
from dc_ros.completion.weights_file import SHIPPED
from dc_ros.msgs.messages import stamp_ns
from dc_ros.networks import weights
from dc_ros.recordings import pngs
from dc_ros.stream.pipeline import Pipeline

rosbag2 = pytest.importorskip("rosbags.rosbag2")
DEPTH = "/depth_completion/depth/image_rect"
FORMATS = {"bag": "", "mcap": "", "png": "", "ply": "", "mp4": ".mp4", "avi": ".avi"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def short(street):
    return Recorded(record for record in street.all if record.time_ns < stamp_ns(street.first("/image")) + 0.25e9)


@pytest.fixture
def bag(short):
    return short.save(Path("bag"))


def words(source, output, kind="bag"):
    kind, output = "video" if FORMATS[kind] else kind, output + FORMATS[kind]
    return ["run", f"--output={output}", "--format", kind, "--model", "morphological", "--force", "--", source]


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def frames_in(path, kind):
    """How many can really be read."""
    if kind in ("bag", "mcap"):
        found = bags().Bag(path)
        assert (path / "metadata.yaml").exists()
        count = len(list(found.records([DEPTH])))
        assert count == found.topics[DEPTH].messages == found.topics["/depth_completion/obstacles"].messages
    elif kind in ("png", "ply"):
        count = len(list(path.glob(f"*.{kind}")))
        assert count == len((path / "timestamps.txt").read_text().splitlines())
    else:
        video = cv2.VideoCapture(shutil.copyfile(path, f"./copy.{kind}"))
        count = sum(video.read()[0] for _ in range(100))
    return count


def test_no_spelling_of_the_source_is_replaced(bag):
    assert main(["kitti2bag", bag, "copy"]) == 0
    Path("copy-link").symlink_to("copy")
    shutil.copytree("copy", "copy-hard", copy_function=os.link)
    before = contents()
    for source in ("~/copy", "copy-link", "copy-hard", "copy/copy.db3", "bag/../copy"):
        for output in ("copy", "~/copy-link", "missing/../copy", "copy/copy.db3", "."):
            assert main(["kitti2bag", source, output, "--force"]) == 1
    assert main(words("~/bag", "bag")) == 1
    assert contents() == before


def test_force_spares_what_the_command_did_not_write(bag, short):
    Path("days").mkdir()
    for day in ("monday", "tuesday"):
        shutil.copyfile(Path(short.save(Path(day), mcap=True), f"{day}.mcap"), f"days/{day}.mcap")
    store = bags().get_typestore(bags().Stores.LATEST)
    with rosbag2.Writer("recorded", version=8) as writer:
        writer.add_connection("/points", "sensor_msgs/msg/PointCloud2", typestore=store)
    pngs.write_rgb(Path("photos/0000000000.png"), np.zeros((4, 4, 3), np.uint8))
    Path("photos/timestamps.txt").write_text("2011-09-26 13:10:51.158069617\n")
    pngs.write_depth(Path("truth/0000000000.png"), np.ones((4, 4)))
    Path("notes.mp4").write_text("keep")
    before = contents()
    for output, kind in (
        *(("days", "mcap"), ("monday", "bag"), ("recorded", "bag"), ("notes.mp4", "bag"), ("notes", "mp4")),
        *(("photos", "png"), ("photos", "ply"), ("truth", "png")),
    ):
        assert main(words(bag, output, kind)) == 1, output
    assert main(["kitti2bag", bag, "recorded", "--force"]) == main(["kitti2bag", bag, "days", "--force"]) == 1
    assert main(["adapt", bag, "-o", "notes.mp4", "--force"]) == 1
    assert main(["train", "--steps", "1", "-o", "notes.mp4", "--force"]) == 1
    assert main(["export", "notes.mp4", "--force"]) == 1
    assert contents() == before


def test_models_and_pictures_that_are_read_are_not_written(bag, caplog):
    for name in ("mine.safetensors", "model.png"):
        shutil.copyfile(SHIPPED / "tiny.safetensors", name)
    pngs.write_rgb(Path("data/image/a.png"), np.zeros((64, 64, 3), np.uint8))
    pngs.write_depth(Path("data/depth/a.png"), np.full((64, 64), 9))
    Path("data/intrinsics.txt").write_text("60 0 32 0 60 32 0 0 1")
    before = contents()
    for line in (
        "adapt bag --model ~/mine.safetensors -o mine.safetensors --force",
        "export mine.safetensors --model mine.safetensors --force",
        "check bag --model model.png -o model.png",
        "demo bag --model model.png -o ~/model.png",
        "eval data --predictions data/depth",
        "eval ~/data --error-maps data/image",
        "eval data --plot data/image/a.png",
    ):
        caplog.clear()
        assert main(line.split()) == 1 and "an input" in caplog.text, line
    assert contents() == before


@pytest.mark.parametrize("kind", FORMATS)
def test_any_path_is_written_replaced_and_read(kind, short):
    for name in ("-a b%41%03d?x=1#'\"é:[*]\udcff.bag", "~" + "n" * 250):
        source = short.save(Path(name, "in"), mcap=kind == "mcap")
        output = f"{name}/{name}" if name[0] == "-" else name[:-1]
        for _ in range(2):
            assert main(words(source, output, kind)) == 0
        assert frames_in(Path(output + FORMATS[kind]), kind) == short.topics["/image"].messages
    assert not list(Path().rglob("*partial*"))


def test_weights_are_written_and_read_at_any_path():
    pytest.importorskip("tensorboard")
    path = "~a %d?#\udcff/w\udcff"
    assert main(["train", "--model", "tiny", "--steps", "1", "--batch", "1", "-o", path]) == 0
    assert weights.load(path).recipe["steps"] == 1 and list(Path(path + ".run").glob("events.*"))


def test_a_recorders_odd_file_name_reads(bag):
    Path("bag/bag.db3").rename("bag/a%41?#_0.db3")
    metadata = Path("bag/metadata.yaml")
    metadata.write_text(metadata.read_text().replace("bag.db3", "a%41?#_0.db3"))
    assert list(bags().Bag(Path(bag)).records(["/image"]))


def test_an_output_may_lie_in_the_sources_folder(bag):
    before = contents()
    assert main(words(bag, "bag/out")) == main(words(bag, "bag/out", "mcap")) == 0
    assert sorted(os.listdir("bag/out")) == ["metadata.yaml", "out.mcap"] and before.items() < contents().items()


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_finished_frames_and_the_earlier_output(kind, number, bag, monkeypatch, caplog):
    served, serve = [], Pipeline.__call__

    def signalling(self, job):
        served.append(job)
        if len(served) % 3 == 0:
            signal.raise_signal(number)
        return serve(self, job)

    previous = signal.signal(number, lambda *_: None)
    monkeypatch.setattr(Pipeline, "__call__", signalling)
    try:
        for _ in range(2):
            before = contents()
            assert main(words(bag, "out", kind)) == 128 + number
            assert frames_in(Path(re.findall(r"wrote 2 of \d+ frames to ([^;\n]+)", caplog.text)[-1]), kind) == 2
            assert {p: data for p, data in before.items() if p.stem != "copy"}.items() < contents().items()
    finally:
        signal.signal(number, previous)


@pytest.mark.parametrize(("kind", "size"), [("bag", 9e6), ("mcap", 9e6), ("mp4", 7e5), ("avi", 7e5)])
def test_a_file_that_cannot_grow_is_closed_in_time(kind, size, street, caplog):
    def roughen(image):
        image.data = image.data ^ np.random.default_rng(stamp_ns(image)).integers(0, 128, image.data.shape, np.uint8)

    source, limits = street.edited("/image", roughen).save(Path("bag")), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert main(words(source, "warm", kind)) == 0  # numba's cache is not under the limit
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size), limits[1]))
    try:
        assert main(words(source, "out", kind)) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 0 < frames_in(Path("out" + FORMATS[kind]), kind) == int(re.search(r"wrote (\d+) of", caplog.text)[1]) < 10


@pytest.mark.parametrize(("kind", "size"), [("bag", "9m"), ("mcap", "9m"), ("png", "200k")])
def test_a_full_disk_keeps_the_finished_frames(kind, size, street):
    mount = f"mount -t tmpfs -o size={size} none disk"
    Path("disk").mkdir()
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", *mount.split()]).returncode:
        pytest.skip("needs a mount namespace")
    command = [sys.executable, "-m", "dc_ros", *words(street.save(Path("bag")), "disk/out", kind)]
    script = f'{mount}; "$@"; status=$?; cp -r disk/out .; exit $status'
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script, "sh", *command], capture_output=True, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr and "Traceback" not in done.stderr
    assert 0 < frames_in(Path("out"), kind) == int(re.search(r"wrote (\d+) of", done.stderr)[1])


@pytest.mark.parametrize("suffix", ["db3", "mcap"])
def test_a_split_bag_reads_without_its_metadata(suffix, short):
    Path("split").mkdir()
    for index, records in ((9, short.all[:5]), (10, short.all[5:])):
        Recorded(records).save(Path(f"part_{index}"), mcap=suffix == "mcap")
        shutil.move(f"part_{index}/part_{index}.{suffix}", "split")
    found = bags().Bag(Path("split"))
    assert found.topics == short.topics
    assert [record.time_ns for record in found.records(found.topics)] == [record.time_ns for record in short.all]
    Path(f"split/part_9.{suffix}").rename(f"split/other.{suffix}")
    with pytest.raises(ValueError, match="several recordings"):
        bags().Bag(Path("split"))


@pytest.mark.parametrize("jump", [False, True])
def test_the_bag_is_on_the_stamps_clock(jump, street):
    start_ns = stamp_ns(street.first("/image"))
    simulated = shifted(street, 100 - start_ns // 10**9).all
    later = [record._replace(time_ns=record.time_ns + 10**9) for record in shifted(street, 1).all] if jump else []
    assert start_ns > STAMP / 2 and main(words(Recorded(simulated + later).save(Path("bag")), "out")) == 0
    found = bags().Bag(Path("out"))
    records = list(found.records(found.topics))
    assert all(99 < record.time_ns / 1e9 < 103.5 for record in records)
    assert found.topics["/tf"].messages == street.topics["/tf"].messages * (1 + jump)
    assert all(r.time_ns == stamp_ns(r.message) for r in [r for r in records if r.topic == DEPTH][:9])
    assert found.topics[DEPTH].messages > 9 + 5 * jump
