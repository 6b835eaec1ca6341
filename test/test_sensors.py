"""Several cameras and LiDARs, parts of sweeps, LaserScan and Livox."""

import copy

import numpy as np
import pytest
from support import STAMP, Recorded, bags, renamed, scan_message, serve, settings_with, shifted, xyz_cloud

from dc_ros.cli import main
from dc_ros.geometry.rigid import apply, from_euler, invert
from dc_ros.msgs import livox, messages
from dc_ros.msgs.clouds import decode_cloud, decode_points, decode_sweep
from dc_ros.msgs.records import Record
from dc_ros.msgs.sweep import Sweep, Timing
from dc_ros.recordings.replay import Replay
from dc_ros.sim.drive import POINT
from dc_ros.stream.pairing import look_time_ns, window_ns
from dc_ros.stream.parts import Assembler

SECOND_FROM_FIRST = from_euler((0.1, -0.3, 0.2), yaw=2)


def split(street, topics, until_s=(9, 9)):
    """The left half of each sweep from one LiDAR, and the right half from another in its own frame."""
    records = street.without("/points").all
    records.append(Record("/tf_static", 0, messages.transforms(0, [("lidar", "second", invert(SECOND_FROM_FIRST))])))
    for _, time_ns, cloud in street.records(["/points"]):
        rows = cloud.data.view(POINT)
        left, right = rows[rows["y"] > 0], rows[rows["y"] <= 0]
        right["x"], right["y"], right["z"] = apply(SECOND_FROM_FIRST, np.c_[right["x"], right["y"], right["z"]]).T
        for topic, frame, part, end_s in zip(topics, ("lidar", "second"), (left, right), until_s, strict=True):
            if time_ns < STAMP + end_s * 1e9:
                records.append(Record(topic, time_ns, messages.cloud(messages.header(time_ns, frame), part)))
    return Recorded(records)


def halves(result):
    return [np.mean(half > 0) for half in np.hsplit(result.depth, 2)]


@pytest.mark.parametrize(("topics", "lidars"), [(("/a/points", "/b/cloud"), "a b"), (("/points", "/points"), "")])
def test_two_lidars_give_what_one_whole_one_does(street, topics, lidars):
    ours, whole = serve(split(street, topics), lidars=lidars), serve(street)
    assert [r.job.image.stamp_ns for r in ours] == [r.job.image.stamp_ns for r in whole]
    assert halves(ours[-1]) == pytest.approx(halves(whole[-1]), abs=0.04)
    assert np.nanmedian(np.abs(ours[-1].depth / whole[-1].depth - 1)) < 0.005


@pytest.mark.parametrize("dead", [0, 1])
def test_a_lidar_that_stops_stops_no_other(street, dead):
    recording = split(street, ("/a/points", "/b/points"), (0.35, 9) if dead == 0 else (9, 0.35))
    results = serve(recording, lidars="a b")
    assert len(results) >= 8 and results[-1].job.sweep.stamp_ns == STAMP + 9 * 10**8
    assert halves(results[-1])[dead] < 0.6 * halves(results[0])[dead] and halves(results[-1])[1 - dead] > 0.1


def test_each_camera_has_its_own_settings_and_topics_and_a_dead_one_stops_no_other(street, tmp_path, caplog):
    records = street.without("/image", "/camera_info").all
    for name, source in (("front", street), ("spare", street.until(0.3))):
        records += renamed(source, image=f"/{name}/image_raw", camera_info=f"/{name}/camera_info")
    (tmp_path / "p.yaml").write_text("/**: {ros__parameters: {cameras: [spare, front, rear], spare.scale: 0.5}}")
    words = ["run", Recorded(records).save(tmp_path / "bag"), "--params-file", str(tmp_path / "p.yaml"), "-o"]
    assert main([*words, str(tmp_path / "out")]) == 0 and "/rear/" in caplog.text
    out = bags().Bag(tmp_path / "out")
    front, spare = (
        [r.message for r in out.records([f"/depth_completion/{n}/depth/image_rect"])] for n in ("front", "spare")
    )
    assert (len(front), len(spare), spare[0].width) == (10, 4, 240)
    for message, alone in zip(front, serve(street), strict=True):  # both cameras colour the one world
        assert np.isclose(message.data.view("<f4"), alone.depth.ravel(), 0.01, equal_nan=True).mean() > 0.97
    assert main([*words, str(tmp_path / "png"), "--format", "png"]) == 1 and "--camera" in caplog.text
    assert main([*words, str(tmp_path / "png"), "--format", "png", "--camera", "front"]) == 0


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"cameras": ["a", "a"]}, "its own name"),
        ({"cameras": ["depth"]}, "cannot be named"),
        ({"lidars": "a/b"}, "letters"),
        ({"cameras": ["front"], "front.skale": 1}, "did you mean front.scale"),
        ({"lidars": ["top"], "top.extrinsics": "1 2"}, "top.extrinsics is"),
    ],
)
def test_bad_names_and_settings_of_sensors(values, cause):
    with pytest.raises(ValueError, match=cause):
        settings_with().updated(values)


@pytest.mark.parametrize("seed", range(8))
def test_parts_come_out_as_whole_sweeps_as_soon_as_they_are_in(seed):
    rng, assembler = np.random.default_rng(seed), Assembler()
    parts, start = int(rng.choice([1, 2, 3, 4, 6, 10])), rng.uniform(0, 7)
    counts = []
    for index in range(6 * parts):
        azimuth = start - 2 * np.pi * (index + np.arange(300) / 300) / parts
        points = (9 * np.c_[np.cos(azimuth), np.sin(azimuth), 0 * azimuth]).astype(np.float32)
        if sweep := assembler.add(Sweep(STAMP + index * 10**8 // parts, "lidar", points)):
            counts.append(len(sweep.points) // 300)
            assert np.ptp(sweep.seconds_after(0 * index + sweep.stamp_ns)) == pytest.approx(
                (counts[-1] - 1) / 10 / parts
            )
    assert counts[-3:] == [parts] * 3


def test_a_laser_scans_misses_are_no_returns():
    sweep = decode_sweep(scan_message(STAMP, [2, 0, np.inf, np.nan, 30, 0.1, 4]))
    assert np.allclose(sweep.points, [[2 * np.cos(0.5), -2 * np.sin(0.5), 0], [4 * np.cos(0.5), 4 * np.sin(0.5), 0]])


def test_a_planar_lidar_adds_to_another(street):
    scans = [Record("/low/scan", r.time_ns, scan_message(r.time_ns, [3] * 200)) for r in street.records(["/points"])]
    both = Recorded(street.without("/points").all + renamed(street, points="/top/points") + scans)
    results = serve(both, lidars="low top")
    assert len(results) == 10 and (results[-1].depth < 3).sum() >= 150 and not (serve(both)[-1].depth < 3).any()


@pytest.mark.parametrize("ros1", [False, True])
@pytest.mark.parametrize("frame", ["", "a", "livox", "livox_frame", "twelve_chars"])
def test_livox_custom_messages_equal_what_rosbags_serialised(ros1, frame):
    typesys = pytest.importorskip("rosbags.typesys")
    store, kind = (
        typesys.get_typestore(typesys.Stores.ROS1_NOETIC if ros1 else typesys.Stores.ROS2_HUMBLE),
        livox.KINDS[0],
    )
    point = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line"
    whole = (
        "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points"
    )
    store.register(
        typesys.get_types_from_msg(point, kind.replace("Msg", "Point")) | typesys.get_types_from_msg(whole, kind)
    )
    xyz, types = np.random.default_rng(0).uniform(1, 9, (50, 3)).astype(np.float32), store.types
    header = types["std_msgs/msg/Header"](*[7] * ros1, types["builtin_interfaces/msg/Time"](12, 34), frame)
    points = [types[kind.replace("Msg", "Point")](2_000_000 * i, *p, 1, 255, 1) for i, p in enumerate(xyz)]
    points.insert(7, types[kind.replace("Msg", "Point")](0, 0.5, 0.0, 0.0, 0, 0b0100, 0))  # dust
    message = types[kind](header, 12_000_000_034, 51, 1, np.zeros(3, np.uint8), points)
    data = bytes((store.serialize_ros1 if ros1 else store.serialize_cdr)(message, kind))
    sweep = decode_cloud(livox.as_cloud(data, ros1))
    assert (sweep.stamp_ns, sweep.frame) == (12_000_000_034, frame) and np.array_equal(sweep.points, xyz)
    assert np.allclose(sweep.times_s, 0.002 * np.arange(50))
    with pytest.raises(ValueError, match="truncated"):
        livox.as_cloud(data[:-9], ros1)


def test_a_side_camera_is_paired_by_when_the_lidar_looked_its_way(street):
    sweep = decode_cloud(street.first("/points"))  # clockwise from astern, and stamped at the end
    for axis, seconds in (((0, 1, 0), -0.075), ((1, 0, 0), -0.05), ((0, -1, 0), -0.025)):
        assert (look_time_ns(sweep, np.array(axis)) - STAMP) / 1e9 == pytest.approx(seconds, abs=0.012)
    slow = Sweep(STAMP, "", sweep.points, 2 * sweep.times_s, Timing.MEASURED)
    assert np.subtract(window_ns(slow, STAMP, 0.06), STAMP) / 1e9 == pytest.approx((-0.2, 0.06), abs=0.001)

    def untimed(cloud):
        vars(cloud).update(vars(xyz_cloud(decode_points(cloud), messages.stamp_ns(cloud))))

    early = shifted(copy.copy(street).edited("/points", untimed), -0.04, ["/image", "/camera_info"])  # by 70 ms in all
    assert len(list(Replay(early, settings_with()).jobs())) == 10
