"""Start the depth completion node."""

from launch.actions import DeclareLaunchArgument, SetEnvironmentVariable
from launch.conditions import IfCondition
from launch.substitutions import EnvironmentVariable, LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from launch import Condition, LaunchDescription

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
TF_IN_NAMESPACE = [("/tf", "tf"), ("/tf_static", "tf_static")]


def config(name: str) -> PathJoinSubstitution:
    return PathJoinSubstitution([FindPackageShare("dc_ros"), "config", name])


def generate_launch_description() -> LaunchDescription:
    arguments = {
        "image": ("image", "The camera's Image topic"),
        "camera_info": ("camera_info", "Its CameraInfo topic"),
        "points": ("points", "The LiDAR's PointCloud2 topic"),
        "namespace": ("", "Namespace of the node, and of its /tf and /tf_static"),
        "params_file": (config("completion.yaml"), "Parameter file"),
        "model": ("", "base, tiny, morphological or a weights file, in place of the parameter file's"),
        "use_sim_time": ("false", "Follow /clock"),
        "rviz": ("false", "Start RViz"),
    }
    namespace = LaunchConfiguration("namespace")
    time = {"use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)}
    model = {"model": ParameterValue(LaunchConfiguration("model"), value_type=str)}

    def node(overrides: dict, model_given: bool) -> Node:
        return Node(
            package="dc_ros",
            executable="completion_node",
            name="depth_completion",
            namespace=namespace,
            parameters=[LaunchConfiguration("params_file"), overrides],
            remappings=[(name, LaunchConfiguration(name)) for name in ("image", "camera_info", "points")]
            + TF_IN_NAMESPACE,
            output="screen",
            condition=Condition(predicate=lambda context: bool(context.launch_configurations["model"]) == model_given),
        )

    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=namespace,
        arguments=["-d", config("completion.rviz")],
        parameters=[time],
        remappings=TF_IN_NAMESPACE,
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    # A profile that the user has set, under either release's variable, wins over ours.
    profile = [
        SetEnvironmentVariable(
            name,
            EnvironmentVariable(name, default_value=EnvironmentVariable(other, default_value=config("fastdds.xml"))),
        )
        for name, other in (PROFILE_VARIABLES, PROFILE_VARIABLES[::-1])
    ]
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=value, description=text)
                for name, (value, text) in arguments.items()
            ),
            *profile,
            node(time, model_given=False),
            node(time | model, model_given=True),
            rviz,
        ]
    )
