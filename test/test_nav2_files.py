"""The Nav2 files, against the parameters that Nav2 1.1.20, 1.3.13, 1.4.2 and 1.5.1 declare.

Nav2 refuses a value of another type, even an integer for a float, and ignores a name that it does not know.
"""

import numpy as np
import pytest
import yaml

from dc_ros.files import config_folder
from dc_ros.stream.outputs import OUTPUTS

HUMBLE, LATER = "nav2_humble.yaml", "nav2_costmap.yaml"
TYPES = {
    "costmap": {
        str: "global_frame robot_base_frame",
        float: "robot_radius resolution update_frequency publish_frequency",
        int: "width height",
        bool: "rolling_window use_sim_time",
        list: "plugins",
    },
    "nav2_costmap_2d::ObstacleLayer": {
        str: "plugin observation_sources",
        float: "min_obstacle_height max_obstacle_height",
    },
    "nav2_costmap_2d::InflationLayer": {str: "plugin", float: "inflation_radius"},
    "layer's source": {
        str: "topic data_type",
        float: "min_obstacle_height max_obstacle_height obstacle_max_range raytrace_max_range expected_update_rate",
        bool: "marking clearing inf_is_valid",
    },
    "monitor": {
        str: "base_frame_id odom_frame_id cmd_vel_in_topic cmd_vel_out_topic",
        float: "source_timeout",
        bool: "use_sim_time",
        list: "polygons observation_sources",
    },
    "monitor's source": {str: "type topic", float: "min_height max_height"},
    f"zone in {HUMBLE}": {str: "type action_type", int: "max_points", list: "points"},
    f"zone in {LATER}": {str: "type action_type points", int: "min_points"},
}


def nodes(file):
    tree = yaml.safe_load((config_folder() / file).read_text())
    return {name: node["ros__parameters"] for name, node in (tree | tree["local_costmap"]).items()}


def groups(file):
    """Each group of parameters, with its kind and the names of the groups that Nav2 reads within it."""
    costmap, monitor = nodes(file)["local_costmap"], nodes(file)["collision_monitor"]
    yield "costmap", costmap, costmap["plugins"]
    for layer in map(costmap.get, costmap["plugins"]):
        sources = layer.get("observation_sources", "").split()
        yield layer["plugin"], layer, sources
        yield from (("layer's source", layer[name], []) for name in sources)
    yield "monitor", monitor, monitor["polygons"] + monitor["observation_sources"]
    yield from ((f"zone in {file}", monitor[name], []) for name in monitor["polygons"])
    yield from (("monitor's source", monitor[name], []) for name in monitor["observation_sources"])


@pytest.mark.parametrize("file", [HUMBLE, LATER])
def test_nav2_reads_every_parameter_as_the_type_it_has(file):
    for kind, group, inner in groups(file):
        declared = {name: type_ for type_, names in TYPES[kind].items() for name in names.split()}
        assert {name: type(value) for name, value in group.items() if name not in inner}.items() <= declared.items()


@pytest.mark.parametrize("file", [HUMBLE, LATER])
def test_the_sources_are_topics_that_the_node_publishes(file):
    ours = [group for _, group, _ in groups(file) if group.get("topic", "").startswith("/depth_completion/")]
    assert len(ours) == 3
    for source in ours:
        published = OUTPUTS[source["topic"].removeprefix("/depth_completion/")].kind
        assert (source.get("data_type") or source["type"]).lower() in published.lower()


def test_humble_has_the_same_costmap_sources_and_stop_zone():
    humble, later = nodes(HUMBLE), nodes(LATER)
    assert humble["local_costmap"] == later["local_costmap"] | {"use_sim_time": False}
    old, new = humble["collision_monitor"], later["collision_monitor"]
    assert all(old[name] == new[name] for name in ("observation_sources", "polygons", *new["observation_sources"]))
    assert old["stop_zone"]["points"] == np.ravel(yaml.safe_load(new["stop_zone"]["points"])).tolist()
    assert all(type(number) is float for number in old["stop_zone"]["points"])
    assert old["stop_zone"]["max_points"] + 1 == new["stop_zone"]["min_points"]


def test_each_monitor_hears_what_its_releases_bringup_sends():
    humble, later = (nodes(file)["collision_monitor"] for file in (HUMBLE, LATER))
    assert humble["cmd_vel_in_topic"] == "cmd_vel" != humble["cmd_vel_out_topic"]
    assert (later["cmd_vel_in_topic"], later["cmd_vel_out_topic"]) == ("cmd_vel_smoothed", "cmd_vel")


def test_the_launch_files_can_choose_the_clock():
    """Humble's rewrite a `use_sim_time` that is there. Later ones set it for all nodes, which a file would override."""
    assert all(node["use_sim_time"] is False for node in nodes(HUMBLE).values())
    assert not any("use_sim_time" in node for node in nodes(LATER).values())


def test_silence_brakes_the_robot_within_a_second():
    assert 0 < nodes(LATER)["collision_monitor"]["source_timeout"] < 1  # 0 would turn the stop off
    costmap, smoother = nodes(HUMBLE)["local_costmap"], nodes(HUMBLE)["velocity_smoother"]
    for source in costmap["depth_layer"]["marks"], costmap["lidar_layer"]["lidar_clearing"]:
        assert source["expected_update_rate"] > 0
        assert source["expected_update_rate"] + 1 / costmap["update_frequency"] + smoother["velocity_timeout"] < 1
