"""Start the node on kitti2bag's topics. It also takes the arguments of completion.launch.py."""

from pathlib import Path

from launch.actions import IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from dc_ros.ros.launching import namespaced_node, scoped
from launch import LaunchContext, LaunchDescription

ARGUMENTS = {
    "image": ("/kitti/camera_color_left/image_raw", "The camera's Image topic"),
    "camera_info": ("/kitti/camera_color_left/camera_info", "Its CameraInfo topic"),
    "points": ("/kitti/velo/pointcloud", "The LiDAR's PointCloud2 topic"),
    "source": ("", "A KITTI raw drive or a bag to play in a loop; leave it empty for `ros2 bag play`"),
    "rate": ("1.0", "Speed at which the source plays"),
}


def play(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    if not given["source"]:
        return []
    arguments = ["play", given["source"], "--rate", given["rate"], "--clock", "--loop"]
    return [namespaced_node(context, package="dc_ros", executable="dc-ros", arguments=arguments, output="screen")]


def generate_launch_description() -> LaunchDescription:
    completion = PythonLaunchDescriptionSource(str(Path(__file__).with_name("completion.launch.py")))
    return scoped(ARGUMENTS, IncludeLaunchDescription(completion), OpaqueFunction(function=play))
