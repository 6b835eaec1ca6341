"""Start the node on kitti2bag's topics. It also takes the arguments of completion.launch.py."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from launch import Condition, LaunchDescription


def generate_launch_description() -> LaunchDescription:
    arguments = {
        "image": ("/kitti/camera_color_left/image_raw", "The camera's Image topic"),
        "camera_info": ("/kitti/camera_color_left/camera_info", "Its CameraInfo topic"),
        "points": ("/kitti/velo/pointcloud", "The LiDAR's PointCloud2 topic"),
        "source": ("", "A KITTI raw drive or a bag to play in a loop; leave it empty for `ros2 bag play`"),
        "rate": ("1.0", "Speed at which the source plays"),
    }
    player = Node(
        package="dc_ros",
        executable="dc-ros",
        namespace=LaunchConfiguration("namespace"),
        arguments=["play", LaunchConfiguration("source"), "--rate", LaunchConfiguration("rate"), "--clock", "--loop"],
        remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],
        output="screen",
        condition=Condition(predicate=lambda context: bool(context.launch_configurations["source"])),
    )
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=value, description=text)
                for name, (value, text) in arguments.items()
            ),
            IncludeLaunchDescription(
                PythonLaunchDescriptionSource(str(Path(__file__).with_name("completion.launch.py")))
            ),
            player,
        ]
    )
