"""Start the node on a TurtleBot 4's camera and planar LiDAR. It also takes the arguments of completion.launch.py.

For a TurtleBot 3, add image:=camera/image_raw camera_info:=camera/camera_info, and give a parameter file that sets
camera.frame to camera_rgb_optical_frame. docs/your-own-robot.md has more.
"""

from pathlib import Path

from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from dc_ros.ros.launching import scoped
from launch import LaunchDescription

# They are relative, as a TurtleBot's topics and its TF all move into its namespace.
ARGUMENTS = {
    "image": ("oakd/rgb/preview/image_raw", "The camera's Image topic"),
    "camera_info": ("oakd/rgb/preview/camera_info", "Its CameraInfo topic"),
    "points": ("scan", "The LiDAR's LaserScan topic"),
}


def generate_launch_description() -> LaunchDescription:
    completion = PythonLaunchDescriptionSource(str(Path(__file__).with_name("completion.launch.py")))
    return scoped(ARGUMENTS, IncludeLaunchDescription(completion))
