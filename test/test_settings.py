from pathlib import Path

import pytest

from dc_ros.rig.sensors import parse_extrinsics
from dc_ros.stream.parameter_files import read_for_robot
from dc_ros.stream.settings import SPECS, Settings

ROOT = Path(__file__).parents[1]


def read_parameter_file(path):
    return read_for_robot(path, "/points", "")[1].values


def test_the_parameter_file_and_the_docs_hold_every_default():
    values = read_parameter_file(ROOT / "config" / "completion.yaml")
    assert set(values) == set(SPECS) and Settings().updated(values) == Settings()
    page = (ROOT / "docs" / "node.md").read_text()
    assert [name for name, spec in SPECS.items() if f"| `{name}` | {spec.default or ''}" not in page] == []


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("threads", 0, "from 1 to 64"),
        ("threads", 1.5, "whole number"),
        ("threads", True, "whole number"),
        ("camera.scale", float("nan"), "a number"),
        ("depth.encoding", "8UC1", "32FC1, 16UC1"),
        ("depth.min_range", 500, "below depth.max_range"),
        ("depth.maxrange", 5, "did you mean depth.max_range"),
        ("lidar.extrinsics", [1, 2, 3], "3 numbers"),
        ("lidar.extrinsics", "0 0 0 0 0 0 0", "no rigid transform"),
        ("lidar.extrinsics", [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, -1, 0], "not a rotation"),
    ],
)
def test_a_bad_value_says_why(name, value, cause):
    with pytest.raises(ValueError, match=cause):
        Settings().updated({name: value})


def test_a_parameter_file_as_people_save_it(tmp_path):
    text = """# mine

robot:
  depth_completion:
    ros__parameters:
      use_sim_time: true
      obstacles.range: 10   # whole
      sync: {tolerance: 1e-2}

      lidar:
        extrinsics: [0, 0.5, 0, 0, 0, 0, 1]
other_node:
  ros__parameters:
    threads: 7
"""
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "p.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        settings = Settings().updated(read_parameter_file(tmp_path / "p.yaml"))
        assert (settings.obstacles.range, settings.sync.tolerance, settings.threads) == (10, 0.01, 2)
        assert parse_extrinsics(settings.lidar.extrinsics)[:3, 3].tolist() == [0, 0.5, 0]


def settings_from(tmp_path, text, topic="/points", tf_namespace=""):
    (tmp_path / "p.yaml").write_text(text)
    namespace, parameters = read_for_robot(tmp_path / "p.yaml", topic, tf_namespace)
    return namespace, Settings().updated(*parameters)


@pytest.mark.parametrize("name", ["mode", "device_id", "model_path", "lidar_topic", "camera"])
def test_a_name_outside_our_groups_is_refused_only_under_our_node(tmp_path, name):
    block = ": {ros__parameters: {use_sim_time: true, qos_overrides./tf.subscription.depth: 5, " + name + ": x}}"
    assert settings_from(tmp_path, "/**" + block) == ("", Settings())
    for node in ("depth_completion", "/**/depth_completion", "/robot/depth_completion"):
        with pytest.raises(ValueError, match=f"no parameter {name}"):
            settings_from(tmp_path, node + block)


def test_every_unknown_name_in_our_groups_is_listed(tmp_path):
    with pytest.raises(ValueError, match=r"sync\.slop, camera\.rectified"):
        settings_from(tmp_path, "/**: {ros__parameters: {sync.slop: 1, camera: {rectified: true}}}")


def test_each_robot_gets_its_own_block(tmp_path):
    text = """
    /**: {ros__parameters: {threads: 3, model: tiny}}
    /r1/depth_completion: {ros__parameters: {threads: 4}}
    r10: {depth_completion: {ros__parameters: {threads: 5}}}
    /r2/**: {ros__parameters: {threads: 6}}
    """
    for topic, tf, namespace, threads in (
        ("/r1/points", "", "/r1", 4),
        ("/r10/points", "/r10", "/r10", 5),
        ("/r2/points", "/r2", "/r2", 6),
        ("/r3/points", "/r3", "/r3", 3),
    ):
        assert settings_from(tmp_path, text, topic, tf) == (namespace, Settings(model="tiny", threads=threads))
    with pytest.raises(ValueError, match="/r1, /r10, /r2"):
        settings_from(tmp_path, text)
