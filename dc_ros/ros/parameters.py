"""The settings as ROS parameters."""

import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from dc_ros.parameters import Spec, written
from dc_ros.stream.parameter_files import for_node, lists_given, read_blocks
from dc_ros.stream.settings import Settings


def declare(node: Node, on_change: Callable[[Settings], None]) -> Settings:
    """Raises ValueError for a bad value. Later changes are checked likewise, then passed to `on_change`."""
    given = {name: parameter.value for name, parameter in node._parameter_overrides.items()}
    files = [Path(value) for option, value in pairwise(sys.argv) if option == "--params-file"]
    blocks = [block for file in files for block in read_blocks(file)]
    # rcl merges what is for this node with what is for all, so the files are read again to tell them apart.
    own = for_node(blocks, node.get_fully_qualified_name()).own
    own |= {word.partition(":=")[0].partition(":")[2] for word in sys.argv if word.startswith(f"{node.get_name()}:")}
    # rcl keeps a parameter's text, such as the shipped file's "", when a later file or -p gives it a list.
    lists = lists_given(sys.argv, node.get_fully_qualified_name())
    given |= {name: value for name, value in lists.items() if isinstance(given.get(name), str)}
    settings = Settings().updated(given, own)
    for name, spec in settings.specs().items():
        value = (list(spec.default) or "") if isinstance(spec.default, tuple) else written(spec.default)
        node.declare_parameter(name, value, _descriptor(spec), ignore_override=True)

    def change(parameters: list[Parameter]) -> SetParametersResult:
        nonlocal settings
        try:
            settings = settings.updated({parameter.name: parameter.value for parameter in parameters})
        except ValueError as error:
            return SetParametersResult(successful=False, reason=str(error))
        on_change(settings)
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(change)
    return settings


def _descriptor(spec: Spec) -> ParameterDescriptor:
    # Dynamic typing lets 10 stand for 10.0; Spec.checked does the checking.
    descriptor = ParameterDescriptor(
        description=spec.meta.description,
        additional_constraints=spec.constraint,
        read_only=not spec.meta.extra["live"],
        dynamic_typing=True,
    )
    if spec.kind is int:
        descriptor.integer_range = [IntegerRange(from_value=int(spec.meta.ge), to_value=int(spec.meta.le), step=1)]
    elif spec.kind is float:
        descriptor.floating_point_range = [
            FloatingPointRange(from_value=float(spec.meta.ge), to_value=float(spec.meta.le))
        ]
    return descriptor
