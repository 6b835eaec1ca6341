"""An example to copy: two cameras and two LiDARs in one node. Put your own topics on the right."""

from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import PathJoinSubstitution
from launch_ros.substitutions import FindPackageShare

from dc_ros.files import config_folder
from dc_ros.ros.launching import scoped
from launch import LaunchDescription

TOPICS = {
    "front/image": "/front/image_raw",
    "front/camera_info": "/front/camera_info",
    "rear/image": "/rear/image_raw",
    "rear/camera_info": "/rear/camera_info",
    "roof/points": "/points",
    "bumper/points": "/scan",
}


def generate_launch_description() -> LaunchDescription:
    completion = PythonLaunchDescriptionSource(
        PathJoinSubstitution([FindPackageShare("dc_ros"), "launch", "completion.launch.py"])
    )
    arguments = {
        "params_file": str(config_folder() / "several_sensors.yaml"),
        "remap": " ".join(f"{name}:={topic}" for name, topic in TOPICS.items()),
    }
    return scoped({}, IncludeLaunchDescription(completion, launch_arguments=arguments.items()))
