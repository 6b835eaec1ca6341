"""Start the depth completion node."""

import os
from pathlib import Path

from launch.actions import OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from dc_ros.files import config_folder
from dc_ros.ros.dds_profile import profile_variables
from dc_ros.ros.launching import namespaced_node, scoped
from launch import LaunchContext, LaunchDescription

SHIPPED_PARAMETERS = str(config_folder() / "completion.yaml")
ARGUMENTS = {
    "image": ("image", "The camera's Image topic"),
    "camera_info": ("camera_info", "Its CameraInfo topic"),
    "points": ("points", "The LiDAR's PointCloud2 or LaserScan topic. While `points` has no publisher, `scan` is used"),
    "remap": ("", "For named cameras and LiDARs: 'front/image:=/topic top/points:=/topic'"),
    "namespace": ("", "Namespace of the node, and of its /tf and /tf_static"),
    "tf": ("tf", "The TF topic; /tf where robots in namespaces share one"),
    "tf_static": ("tf_static", "The static TF topic, likewise"),
    "params_file": (SHIPPED_PARAMETERS, "Parameter file"),
    "model": ("", "base, tiny, morphological or a weights file, in place of the parameter file's"),
    "use_sim_time": ("false", "Follow /clock"),
    "rviz": ("false", "Start RViz"),
}


def start(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    params_file = Path(given["params_file"] or SHIPPED_PARAMETERS).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and start the node on its defaults
        raise FileNotFoundError(f"params_file {params_file} is not a file")
    time = {"use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)}
    model = {"model": ParameterValue(LaunchConfiguration("model"), value_type=str)} if given["model"] else {}
    completion = namespaced_node(
        context,
        package="dc_ros",
        executable="completion_node",
        name="depth_completion",
        parameters=[params_file, time | model],
        remappings={name: given[name] for name in ("image", "camera_info", "points")}
        | dict(rule.split(":=", 1) for rule in given["remap"].split()),
        additional_env=profile_variables(os.environ),
        output="screen",
    )
    rviz = namespaced_node(
        context,
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(config_folder() / "completion.rviz")],
        parameters=[time],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return [completion, rviz]


def generate_launch_description() -> LaunchDescription:
    return scoped(ARGUMENTS, OpaqueFunction(function=start))
