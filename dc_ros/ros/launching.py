"""What the launch files share. `ros2 launch` imports it with the system's Python, which lacks pip's packages."""

from collections.abc import Mapping
from typing import Any

from launch.actions import DeclareLaunchArgument, GroupAction
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node


def scoped(arguments: Mapping[str, tuple[str, str]], *actions: Any) -> LaunchDescription:
    """Declares `arguments` (default, description) in a group, or a file that includes this one would inherit them."""
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([GroupAction([*declarations, *actions])])


def namespaced_node(context: LaunchContext, remappings: Mapping[str, str] | None = None, **options: Any) -> Node:
    """A node in the `namespace` argument, with TF moved there too, as Nav2 does."""
    namespace = context.launch_configurations.get("namespace", "")
    # A parent like Nav2's bringup pushes its `namespace`, and we inherit that argument as well.
    already_pushed = context.launch_configurations.get("ros_namespace", "").endswith(f"/{namespace.strip('/')}")
    transforms = [(f"/{name}", context.launch_configurations.get(name, name)) for name in ("tf", "tf_static")]
    return Node(
        namespace="" if already_pushed and not namespace.startswith("/") else namespace,
        remappings=[*(remappings or {}).items(), *transforms],
        **options,
    )
