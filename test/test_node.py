"""The node over real rclpy and DDS, in two processes."""

import copy
import os
import subprocess
import sys
import time

import cv2
import dds
import numpy as np
import pytest
from dds import running, until
from halls import room, rover, scanned
from support import RIGS, Recorded, bags, frozen, noisy, points_in, renamed, rig, scan_message, shifted

from dc_ros.cli import main
from dc_ros.geometry.rigid import invert
from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message, stamp_ns
from dc_ros.msgs.records import Record
from dc_ros.recordings.kitti_raw import KittiDrive
from dc_ros.stream.outputs import OUTPUTS

KITTI_TOPICS = {
    "image": "/kitti/camera_color_left/image_raw",
    "camera_info": "/kitti/camera_color_left/camera_info",
    "points": "/kitti/velo/pointcloud",
}


def depth_in(message):
    return np.frombuffer(message.data, "<f4").reshape(message.height, message.width)


def test_no_frame_of_the_real_drive_is_lost(kitti_drive, tmp_path):
    with running(tmp_path, KITTI_TOPICS) as peer:
        depths = peer.listen("depth/image_rect", keep=lambda m: np.isfinite(depth_in(m)[[40, 300]]).mean(axis=1))
        clouds = peer.listen("points", keep=lambda m: m.width)
        peer.play(KittiDrive(kitti_drive), laps=8)
        until(lambda: len(depths) == len(clouds) == 80)
        assert min(clouds) > 100_000
        assert all(sky == 0 and road > 0.5 for sky, road in depths)
        assert "KITTI" in peer.log


def test_live_equals_offline_and_every_lap_counts_alike(street, tmp_path):
    assert main(["run", street.save(tmp_path / "in"), "--output", str(tmp_path / "out")]) == 0
    offline = {
        stamp_ns(r.message): r.message
        for r in bags().Bag(tmp_path / "out").records(["/depth_completion/depth/image_rect"])
    }
    with running(tmp_path) as peer:
        heard = {name: peer.listen(name) for name in OUTPUTS}
        peer.play(street, laps=3, rate=0.25)
        until(lambda: all(len(messages) >= 30 for messages in heard.values()))
        values = peer.status()[1]
    for name, received in heard.items():
        frame = {"scan": "camera_optical_level", "clear": "camera_optical_level", "grid": "odom"}.get(
            name, "camera_optical"
        )
        assert [(stamp_ns(m), m.header.frame_id) for m in received] == 3 * [(s, frame) for s in offline]
    for message in heard["depth/image_rect"]:
        # A late frame sees the world with the next sweep in it, and a later lap knows the LiDAR's field better.
        assert np.isclose(depth_in(message), depth_in(offline[stamp_ns(message)]), 0.02, equal_nan=True).mean() > 0.95
    assert values["frames"] == "30" and values["pairing_offset_ms"] == "-30.0" and "compensated in" in values["motion"]


def test_four_rigs_in_turn_with_no_tuning(data, tmp_path):
    with running(tmp_path) as peer:
        depths, overlays = peer.listen("depth/image_rect"), peer.listen("overlay")
        for index, name in enumerate(RIGS):
            recording = shifted(rig(data, name), 5 * index)
            player = peer.play(recording)
            until(lambda count=index + 1: len(depths) == len(overlays) == count)
            player.withdraw()
            assert (
                depths[-1].width == recording.first("/image").width and np.isfinite(depth_in(depths[-1])).mean() > 0.1
            )


def test_a_fast_camera_with_lost_and_late_images(street, tmp_path):
    start, rng, images = stamp_ns(street.first("/points")), np.random.default_rng(0), []
    for index in (index for index in range(-4, 34) if index % 7 != 3):
        image, stamp = copy.copy(street.first("/image")), start + index * 33_300_000 - 40_000_000
        image.header = messages.header(stamp, "camera_optical")
        images.append(Record("/image", stamp + 40_000_000 * (rng.random() < 0.3), image))
    stamps = [stamp_ns(record.message) for record in images]
    with running(tmp_path, **{"sync.wait": 0.12, "motion.frame": "none"}) as peer:
        heard = peer.listen("depth/camera_info", keep=stamp_ns)
        peer.play(Recorded(street.without("/image").all + images))
        until(lambda: len(heard) == 10)
    assert heard == [
        min(stamps, key=lambda s: abs(s - cloud.time_ns + 45_000_000)) for cloud in street.records(["/points"])
    ]


def test_bad_messages_publish_nothing_and_the_next_good_frame_is_served(street, tmp_path):
    edits = {
        "/points": {0: {"data": np.zeros(9, np.uint8)}, 1: {"width": 0}, 2: {"header": messages.header(0, "lidar")}},
        "/image": {4: {"encoding": "mono8"}, 5: {"data": np.zeros(0, np.uint8)}, 6: {"width": 20_000}},
    }
    edits["/points"][3] = {"data": street.first("/points").data | 255}  # NaN throughout
    edits["/image"][8] = {"data": 0 * street.first("/image").data}  # black, and served
    recording = street
    for topic, changes in edits.items():
        numbers = iter(range(10))
        recording = recording.edited(topic, lambda m, c=changes, n=numbers: vars(m).update(c.get(next(n), {})))
    with running(tmp_path) as peer:
        clouds = peer.listen("obstacles")
        peer.play(recording)
        until(lambda: len(clouds) >= 3)
        values = peer.status()[1]
    assert [stamp_ns(cloud) for cloud in clouds] == [record.time_ns for record in street.records(["/image"])][7:]
    assert [values[f"dropped_{cause}"] for cause in ("bad_cloud", "bad_image", "zero_stamp", "no_returns")] == list(
        "2311"
    )


def test_each_silence_is_explained_within_five_seconds(street, tmp_path):
    def uncalibrate(info):
        info.k[:], info.p[:] = 0, 0

    with running(tmp_path, use_sim_time=True) as peer:
        peer.node.create_publisher(dds.ros_type(messages.CLOUD), "/ouster/points", 1)
        until(lambda: "nothing has come on /points" in peer.log and "/ouster/points" in peer.log, 5)
        for start, recording, words in (
            (0, street.without("/tf_static"), "'lidar' to 'camera_optical'"),
            (10, street.edited("/camera_info", uncalibrate), "uncalibrated"),
            (20, shifted(street, 37.5, ["/image"]), "camera's stamps are 37."),
        ):
            player = peer.play(shifted(recording, start), rate=1)
            until(lambda words=words: words in peer.log, 4)
            player.withdraw()


def test_tf_that_was_remapped_away_from_its_publisher_is_told(street, tmp_path):
    with running(tmp_path, {"/tf": "/robot/tf", "/tf_static": "/robot/tf_static"}) as peer:
        peer.play(street, laps=2, rate=1)
        until(lambda: "reads TF on /robot/tf, which has no publisher, but /tf has" in peer.log)


def test_a_best_effort_compressed_camera_with_camera_info_latched_once(street, tmp_path):
    from rclpy.qos import qos_profile_sensor_data

    from dc_ros.ros.convert import to_ros
    from dc_ros.ros.subscriptions import LATCHED

    kinds = {"/cam/compressed": messages.COMPRESSED, "/points": messages.CLOUD}
    with running(tmp_path, {"image": "/cam"}, image_transport="compressed") as peer:
        heard = peer.listen("color/image_rect")
        for topic in ("/camera_info", "/tf_static"):
            peer.node.create_publisher(dds.ros_type(street.topics[topic].kind), topic, LATCHED).publish(
                to_ros(street.first(topic))
            )
        publishers = [peer.node.create_publisher(dds.ros_type(k), t, qos_profile_sensor_data) for t, k in kinds.items()]
        until(lambda: all(publisher.get_subscription_count() for publisher in publishers))
        time.sleep(0.7)
        for image, cloud in zip(street.records(["/image"]), street.records(["/points"]), strict=True):
            rgb = image.message.data.reshape(200, 480, 3)
            data = cv2.imencode(".png", rgb[..., ::-1])[1].ravel()
            publishers[0].publish(
                to_ros(Message(messages.COMPRESSED, header=image.message.header, format="png", data=data))
            )
            publishers[1].publish(to_ros(cloud.message))
            time.sleep(0.25)
        until(lambda: len(heard) == 10)
    assert bytes(heard[-1].data) == rgb.tobytes()


def test_ranges_change_while_running_and_the_rest_do_not(street, tmp_path):
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter

    with running(tmp_path) as peer:
        client, clouds = (
            peer.node.create_client(SetParameters, "/depth_completion/set_parameters"),
            peer.listen("obstacles"),
        )
        assert client.wait_for_service(10)
        changes = [("depth.max_range", 9), ("depth.min_range", 20.0), ("obstacles.voxel", -1.0), ("threads", 1)]
        answer = client.call_async(
            SetParameters.Request(parameters=[Parameter(n, value=v).to_parameter_msg() for n, v in changes])
        )
        assert [result.successful for result in until(answer.result).results] == [True, False, False, False]
        peer.play(street)
        assert 8.5 < points_in(until(lambda: clouds)[0])[:, 2].max() <= 9


def test_a_rig_without_an_optical_frame_is_given_one(street, tmp_path):
    from dc_ros.ros.subscriptions import LATCHED

    shared = street.without("/tf_static").edited("/image", lambda image: setattr(image.header, "frame_id", "lidar"))
    with running(tmp_path, **{"lidar.extrinsics": [0.0, -0.2, -0.25, 0.5, -0.5, 0.5, 0.5]}) as peer:
        clouds, static = peer.listen("obstacles"), []
        peer.node.create_subscription(dds.ros_type(messages.TF), "/tf_static", static.append, LATCHED)
        peer.play(shared)
        (edge,) = until(lambda: clouds and static)[0].transforms
    assert (edge.header.frame_id, edge.child_frame_id) == ("lidar", clouds[0].header.frame_id)
    assert np.allclose(invert(messages.matrix_of(edge.transform))[:3, 3], (0, -0.2, -0.25))


def test_a_second_cameras_depth_is_given_a_frame_at_its_centre(street, tmp_path):
    from dc_ros.ros.subscriptions import LATCHED

    def baseline(info):
        info.p[3] = -0.3 * info.p[0]

    parameters = {"camera.baseline": "projection", "lidar.extrinsics": "0 -0.2 -0.25 0.5 -0.5 0.5 0.5"}
    with running(tmp_path, **parameters) as peer:
        infos, static = peer.listen("depth/camera_info"), []
        peer.node.create_subscription(dds.ros_type(messages.TF), "/tf_static", static.append, LATCHED)
        peer.play(street.without("/tf_static").edited("/camera_info", baseline))
        (edge,) = until(lambda: infos and static)[0].transforms
    assert (edge.header.frame_id, edge.child_frame_id) == ("camera_optical", infos[0].header.frame_id)
    assert infos[0].p[3] == 0 and np.allclose(messages.matrix_of(edge.transform)[:3, 3], (0.3, 0, 0))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("threads", 0, "from 1 to 64"),
        ("model", "a: #b", "'a: #b'"),
        ("qos_overrides./points.subscription.reliability", "fast", "best_effort"),
        ("qos_overrides./depth_completion/marks.publisher.depht", 1, "no policy"),
    ],
)
def test_a_bad_parameter_stops_start_up(name, value, cause):
    with dds.node_process({}, {name: value}, stderr=subprocess.PIPE, text=True) as process:
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and cause in said and "Traceback" not in said


@pytest.mark.parametrize(("block", "starts"), [("/**", True), ("/**/depth_completion", False)])
def test_an_unknown_name_stops_start_up_only_under_our_node(tmp_path, block, starts):
    (tmp_path / "p.yaml").write_text(f"{block}:\n  ros__parameters:\n    mode: fast\n")
    command = [sys.executable, "-m", "dc_ros.ros.main", "--ros-args", "--params-file", tmp_path / "p.yaml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        line = next(line for line in process.stderr if "ready" in line or "FATAL" in line)
        process.terminate()
    assert ("ready" if starts else "no parameter mode") in line


def test_a_familys_weights_run_in_the_node(street, tmp_path):
    from dc_ros.networks import families, weights

    weights.save(weights.Weights(families.build("RDM"), {"family": "RDM"}, {}), tmp_path / "rdm")
    with running(tmp_path, model=str(tmp_path / "rdm")) as peer:
        depths = peer.listen("depth/image_rect")
        peer.play(street)
        assert np.isfinite(depth_in(until(lambda: depths)[0])).mean() > 0.2


def test_named_sensors_each_have_topics_and_diagnostics_and_a_dead_one_stops_no_other(street, tmp_path):
    records = street.without("/image", "/camera_info", "/points").all + renamed(street, points="/top/points")
    records += [Record("/scan", r.time_ns, scan_message(r.time_ns, [3] * 200)) for r in street.records(["/points"])]
    for name in ("front", "spare"):
        records += renamed(street, image=f"/{name}/image", camera_info=f"/{name}/camera_info")
    parameters = {"cameras": ["front", "rear", "spare"], "lidars": ["dead", "top", "low"], "spare.scale": 0.5}
    with running(tmp_path, {"low/points": "/scan"}, **parameters) as peer:
        front, spare = (
            peer.listen(f"/depth_completion/{name}/depth/image_rect", messages.IMAGE) for name in ("front", "spare")
        )
        peer.play(Recorded(records), laps=2, rate=0.2)
        until(lambda: len(front) == len(spare) == 20)
        statuses = {status.name: status for status in peer.heard["/diagnostics"][-1].status}
    assert (front[-1].width, spare[-1].width) == (480, 240) and (depth_in(front[-1]) < 3).sum() >= 150
    failed = {name.partition(": ")[2] for name, status in statuses.items() if status.level == b"\x02"}
    assert len(statuses) == 6 and failed == {"rear", "dead"}
    assert "/rear/image" in statuses["depth_completion: rear"].message


def test_a_live_livox_is_read_where_its_package_is_installed(street, tmp_path):
    custom = pytest.importorskip("livox_ros_driver2.msg", reason="needs Livox's message package")
    from dc_ros.msgs.clouds import decode_cloud
    from dc_ros.ros.convert import to_ros

    sweep = decode_cloud(street.first("/points"))
    message = custom.CustomMsg(header=to_ros(street.first("/points").header))
    message.points = [custom.CustomPoint(x=x, y=y, z=z) for x, y, z in sweep.points.tolist()]
    with running(tmp_path) as peer:
        heard, publisher = peer.listen("depth/image_rect"), peer.node.create_publisher(custom.CustomMsg, "/points", 5)
        until(publisher.get_subscription_count)
        peer.play(street.until(0).without("/points"))
        publisher.publish(message)
        assert np.isfinite(depth_in(until(lambda: heard)[0])).mean() > 0.3


def test_qos_overrides_reach_publishers_and_subscriptions(street, tmp_path):
    from rclpy.qos import DurabilityPolicy, ReliabilityPolicy, qos_profile_sensor_data

    overrides = {
        "qos_overrides./depth_completion/marks.publisher.reliability": "best_effort",
        "qos_overrides./depth_completion/scan.publisher.durability": "transient_local",
        "qos_overrides./cloud.subscription.reliability": "best_effort",
        "qos_overrides./someone/elses.publisher.reliability": "whatever",
    }
    with running(tmp_path, {"points": "/cloud"}, **overrides) as peer:
        marks, publishers = [], peer.node.get_publishers_info_by_topic
        kind = dds.ros_type(messages.CLOUD)
        peer.node.create_subscription(kind, "/depth_completion/marks", marks.append, qos_profile_sensor_data)
        peer.play(Recorded(street.without("/points").all + renamed(street, points="/cloud")), laps=2)
        until(lambda: marks)
        offered = {name: publishers(f"/depth_completion/{name}")[0].qos_profile for name in ("marks", "scan", "points")}
        asked = {name: peer.node.get_subscriptions_info_by_topic(name)[0].qos_profile for name in ("/cloud", "/image")}
    everything = offered | asked
    assert [name for name, qos in everything.items() if qos.reliability == ReliabilityPolicy.BEST_EFFORT] == [
        "marks",
        "/cloud",
    ]
    assert [name for name, qos in offered.items() if qos.durability == DurabilityPolicy.TRANSIENT_LOCAL] == ["scan"]


def test_a_burst_is_answered_with_its_last_frame_and_the_diagnostics_say_what_was_left_out(street, tmp_path):
    with running(tmp_path, threads=1) as peer:
        heard = peer.listen("dense/image_rect", keep=stamp_ns)
        peer.play(Recorded(r for lap in range(6) for r in shifted(street, lap).all), rate=30)
        until(lambda: heard and heard[-1] == stamp_ns(street.first("/image")) + 59 * 10**8)
        message, values = peer.status()
    assert len(heard) < 60 and int(values["dropped_sweeps"]) > 0 and "the memory takes fewer sweeps" in message


def test_a_frozen_lidar_silences_the_node_which_says_why(street, tmp_path):
    with running(tmp_path) as peer:
        heard = peer.listen("depth/camera_info", keep=stamp_ns)
        peer.play(frozen(noisy(street), "/points", 0.4))
        until(lambda: "the LiDAR is frozen: /points" in peer.status()[0] and "the LiDAR is frozen" in peer.log)
    assert 0 < max(heard) - stamp_ns(street.first("/points")) < 0.5e9


def test_a_large_graph_costs_few_questions():
    from dc_ros.ros.graph import Offers

    with dds.spinning("crowd") as node:
        for index in range(300):
            node.create_publisher(dds.ros_type((messages.CLOUD, "std_msgs/msg/Empty")[index % 2]), f"/t{index}", 1)
        node.create_publisher(dds.ros_type("std_msgs/msg/Empty"), "/zz", 1)
        until(lambda: "/zz" in dict(node.get_topic_names_and_types()))
        asked, ask = [], node.get_publishers_info_by_topic
        node.get_publishers_info_by_topic = lambda name: asked.append(name) or ask(name)
        offers = Offers(node, ["/zz", "/absent"])
        assert not asked and offers["/zz"] == ["std_msgs/msg/Empty"] and offers["/t0"] == [messages.CLOUD]
        assert "/absent" not in offers and len(asked) < 20


PLAIN_DDS = """
import os, sys
from dataclasses import dataclass
from cyclonedds import domain, idl, pub, topic
@dataclass
class Cloud(idl.IdlStruct, typename="sensor_msgs::msg::dds_::PointCloud2_"):
    data: str
participant = domain.DomainParticipant(int(os.environ["ROS_DOMAIN_ID"]))
names = "rt/lidar/0/points", "rt/two//slashes", "rt/ends/"
writers = [pub.DataWriter(participant, topic.Topic(participant, name, Cloud)) for name in names]
sys.stdin.read()
"""
LOOPBACK = (
    '<General><Interfaces><NetworkInterface name="lo"/></Interfaces><AllowMulticast>false</AllowMulticast></General>'
    '<Discovery><ParticipantIndex>auto</ParticipantIndex><Peers><Peer address="127.0.0.1"/></Peers></Discovery>'
)


def test_topic_names_that_ros_would_not_allow_stop_nothing(tmp_path):
    pytest.importorskip("cyclonedds")
    command, environment = [sys.executable, "-c", PLAIN_DDS], os.environ | {"CYCLONEDDS_URI": LOOPBACK}
    with running(tmp_path) as peer, subprocess.Popen(command, stdin=subprocess.PIPE, env=environment):
        until(lambda: "/lidar/0/points" in dict(peer.node.get_topic_names_and_types()), 30)
        assert "nothing has come on /points" in [peer.status()[0] for _ in range(4)][-1]


def test_a_planar_lidar_on_scan_is_found_and_gives_way_to_points(street, tmp_path):
    simulated = rover(room(), speed=0.5, frames=6)
    with running(tmp_path, encoder="none") as peer:
        depths, marks, clear = (peer.listen(name) for name in ("depth/image_rect", "marks", "clear"))
        peer.play(scanned(simulated))
        until(lambda: len(depths) == len(marks) == len(clear) == 6)
        depth, truth = depth_in(depths[-1]), simulated.render(stamp_ns(depths[-1]))[1]
        assert (depth > 0).sum() > 100 and np.mean(np.abs(depth - truth)[depth > 0] < 0.08) > 0.95
        assert np.allclose(points_in(marks[-1])[:, 1], 0.3 - 0.19, atol=0.04) and np.isnan(clear[-1].ranges).all()
        assert "read from /scan" in peer.log
        peer.play(shifted(street, 5), rate=1)
        until(lambda: np.isfinite(depth_in(depths[-1])).mean() > 0.1)


def test_the_camera_frees_the_floor_for_a_planar_lidar(encoder, tmp_path):
    simulated = rover(room(), speed=0.3, frames=20)
    with running(tmp_path) as peer:
        depths, clear = (peer.listen(name) for name in ("depth/image_rect", "clear"))
        peer.play(scanned(simulated))
        until(lambda: clear and np.nan_to_num(clear[-1].ranges)[len(clear[-1].ranges) // 2] > 3)
        depth, truth = depth_in(depths[-1]), simulated.render(stamp_ns(depths[-1]))[1]
        assert np.mean(np.abs(depth - truth)[truth < 1.5] < 0.1) > 0.8


def test_our_own_scan_is_never_taken_for_a_lidar(tmp_path):
    with running(tmp_path, {"~/scan": "/scan"}) as peer:
        until(lambda: peer.node.count_publishers("/scan"))
        until(lambda: "nothing has come on /points" in peer.log)
        assert not peer.node.count_subscribers("/scan")
