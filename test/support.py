"""Recordings, messages and scenes made for tests."""

import copy
import importlib
import json
import signal
import struct
from collections import Counter

import numpy as np
import pytest

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_euler, invert
from dc_ros.msgs import messages
from dc_ros.msgs.records import Record, Topic
from dc_ros.recordings import pngs
from dc_ros.recordings.replay import Replay
from dc_ros.sim import lidar, sensor, shading
from dc_ros.sim.drive import POINT
from dc_ros.sim.raycast import World
from dc_ros.stream.outputs import OUTPUTS
from dc_ros.stream.settings import SPECS, Settings

STAMP = 1_700_000_000 * 10**9
RIGS = ("acfr_vlp16_fisheye", "lyft_40beam", "nuscenes_hdl32", "rellis_os1")
CAMERA_FROM_LIDAR = invert(BODY_FROM_OPTICAL)


def bags():
    pytest.importorskip("rosbags")
    return importlib.import_module("dc_ros.recordings.bags")


def hear_ctrl_c():
    """For preexec_fn: a shell's background jobs ignore it, and so would their children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Recorded:
    """A recording in memory."""

    def __init__(self, records):
        self.all = sorted(records, key=lambda record: record.time_ns)
        counts = Counter(record.topic for record in self.all)
        self.topics = {r.topic: Topic(r.message.__msgtype__, counts[r.topic]) for r in self.all}

    @classmethod
    def of(cls, recording):
        return cls(recording.records(recording.topics))

    def records(self, topics):
        return (record for record in self.all if record.topic in topics)

    def first(self, topic):
        return next(self.records([topic])).message

    def edited(self, topic, change):
        """`change` alters a copy of each of the topic's messages in place."""
        records = [r._replace(message=copy.deepcopy(r.message)) if r.topic == topic else r for r in self.all]
        for record in records:
            if record.topic == topic:
                change(record.message)
        return Recorded(records)

    def without(self, *topics):
        return Recorded(record for record in self.all if record.topic not in topics)

    def until(self, seconds):
        return Recorded(record for record in self.all if record.time_ns < STAMP + seconds * 1e9)

    def save(self, path, mcap=False):
        bag = bags().BagWriter(path, mcap)
        for record in self.all:
            bag.write(record)
        bag.close()
        return str(path)


def shifted(recording, seconds, topics=None):
    def shift(message):
        for part in getattr(message, "transforms", [message]):
            part.header = messages.header(messages.stamp_ns(part) + int(seconds * 1e9), part.header.frame_id)

    for topic in topics or recording.topics:
        recording = recording.edited(topic, shift)
    return recording


def frozen(recording, topic, after_s, until_s=np.inf):
    """Between those times the topic repeats its last message's data, under new stamps."""
    last = {}

    def edit(message):
        if last and after_s < (messages.stamp_ns(message) - STAMP) / 1e9 < until_s:
            message.data = last["data"]
        last["data"] = message.data

    return recording.edited(topic, edit)


def noisy(recording, sigma_m=0.01):
    """A simulated drive with noise in its ranges."""
    rng = np.random.default_rng(0)

    def edit(cloud):
        rows = np.frombuffer(cloud.data, POINT).copy()
        share = 1 + rng.normal(0, sigma_m, len(rows)) / np.sqrt(sum(rows[axis] ** 2 for axis in "xyz"))
        for axis in "xyz":
            rows[axis] *= share
        cloud.data = rows.view(np.uint8)

    return recording.edited("/points", edit)


def xyz_cloud(points, stamp=STAMP, frame="lidar"):
    rows = np.ascontiguousarray(points, "<f4").view([("x", "<f4"), ("y", "<f4"), ("z", "<f4")]).reshape(-1)
    return messages.cloud(messages.header(stamp, frame), rows)


def still(rgb, calibration, cloud, camera_from_lidar=CAMERA_FROM_LIDAR, topic="/image", frame="camera"):
    """One frame of a rig that stands still."""
    header = messages.header(STAMP, frame)
    parts = {
        "/tf_static": messages.transforms(STAMP, [("lidar", "camera", invert(camera_from_lidar))]),
        "/camera_info": messages.camera_info(header, calibration),
        topic: messages.image(header, rgb, "rgb8"),
        "/points": xyz_cloud(cloud) if isinstance(cloud, np.ndarray) else cloud,
    }
    return Recorded(Record(name, STAMP, message) for name, message in parts.items())


def rig(data, name, index=0):
    stem = data / "rigs" / name / str(index)
    facts, rgb = json.loads(stem.with_suffix(".json").read_text()), pngs.read_rgb(stem.with_suffix(".jpg"))
    calibration = Calibration.of(rgb.shape[1::-1], np.array(facts["K"]), facts["distortion_model"], facts["D"])
    return still(rgb, calibration, np.load(stem.with_suffix(".npy")), np.array(facts["camera_from_lidar"]))


def settings_with(**values):
    """depth_max_range=5 sets depth.max_range."""
    return Settings().updated({n if n in SPECS else n.replace("_", ".", 1): value for n, value in values.items()})


def serve(recording, stage="complete", topics=None, **settings):
    """Every frame's result. With stage "project", stop before completing."""
    replay = Replay(recording, settings_with(**settings), topics)
    return list(replay.projections() if stage == "project" else replay.results())


def points_in(message):
    """Read with struct, as a consumer would."""
    offsets = {field.name: field.offset for field in message.fields}
    assert [offsets[axis] for axis in "xyz"] == [0, 4, 8]
    return np.array(list(struct.iter_unpack(f"<3f{message.point_step - 12}x", bytes(message.data))))


def obstacles(result):
    return points_in(OUTPUTS["obstacles"].make(result))


def photograph(scene, elevations, offset=(0, 0, 0.1), height=1.0, seed=0):
    """A scene as a recording from a camera that looks along x, and its true depth."""
    world, rng = World(scene), np.random.default_rng(seed)
    K = np.array([[600, 0, 319.5], [0, 600, 179.5], [0, 0, 1]])
    world_from_camera = from_euler((0, 0, height)) @ BODY_FROM_OPTICAL
    world_from_lidar = from_euler(np.add(offset, (0, 0, height)))
    light = shading.Light(np.array([-3e3, 6e3, 6e3]), np.full(3, 2.0), np.full(3, 0.4), np.ones(3), 1e9, 1e5)
    radiance, truth = shading.render(world, world_from_camera, K, (360, 640), light, rng)
    points = lidar.scan(world, world_from_lidar, lidar.rings(elevations, 0.2, 60))
    points *= 1 + rng.normal(0, 0.01, (len(points), 1)) / np.linalg.norm(points, axis=1, keepdims=True)
    camera_from_lidar = invert(world_from_camera) @ world_from_lidar
    return still(sensor.expose(radiance), Calibration.of((640, 360), K), points, camera_from_lidar), truth


def in_world(points, height=1.0):
    return apply(from_euler((0, 0, height)) @ BODY_FROM_OPTICAL, points)


def renamed(recording, **topics):
    return [r._replace(topic=topics[r.topic[1:]]) for r in recording.records([f"/{name}" for name in topics])]


def scan_message(stamp_ns, ranges, frame="lidar"):
    angles = {"angle_min": -0.5, "angle_max": 0.5, "angle_increment": 1 / (len(ranges) - 1)}
    rest = {"time_increment": 0.0, "scan_time": 0.1, "range_min": 0.2, "range_max": 30.0}
    arrays = {"ranges": np.array(ranges, np.float32), "intensities": np.zeros(0, np.float32)}
    return messages.Message(messages.SCAN, header=messages.header(stamp_ns, frame), **angles, **rest, **arrays)
