"""ROS's `qos_overrides.TOPIC.publisher.POLICY` and `qos_overrides.TOPIC.subscription.POLICY` parameters.

rclpy would read them only as a subscription is made, which here is long after a bad one should have stopped the start.
"""

import copy
import re
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, LivelinessPolicy, QoSProfile, ReliabilityPolicy

NAMED = {
    "reliability": ReliabilityPolicy,
    "durability": DurabilityPolicy,
    "history": HistoryPolicy,
    "liveliness": LivelinessPolicy,
}
DURATIONS = ("deadline", "lifespan", "liveliness_lease_duration")  # in nanoseconds
POLICIES = (*NAMED, "depth", *DURATIONS)


class QosOverrides:
    """Raises ValueError for a bad one. Those for other topics are left alone: they may be another node's."""

    def __init__(self, node: Node, published: list[str], subscribed: list[str]) -> None:
        self._policies: dict[tuple[str, str], dict[str, Any]] = {}
        own = {"publisher": published, "subscription": subscribed}
        for name, parameter in node._parameter_overrides.items():
            parts = re.fullmatch(r"qos_overrides\.([^.]+)\.(publisher|subscription)\.(.+)", name)
            if parts and parts[1] in own[parts[2]]:
                value = _checked(name, parts[3], parameter.value)
                self._policies.setdefault((parts[1], parts[2]), {})[parts[3]] = value
                node.declare_parameter(name, parameter.value, ParameterDescriptor(read_only=True))
            elif name.startswith("qos_overrides."):
                node.get_logger().info(f"{name} is taken to be another node's: it names none of this node's topics")

    def applied(self, topic: str, side: str, usual: QoSProfile) -> QoSProfile:
        """`topic` is a full name, after remapping. `side` is publisher or subscription."""
        qos = copy.copy(usual)
        for policy, value in self._policies.get((topic, side), {}).items():
            setattr(qos, policy, value)
        return qos


def _checked(name: str, policy: str, value: Any) -> Any:
    if policy not in POLICIES:
        raise ValueError(f"{name} names no policy; there are {', '.join(POLICIES)}")
    if policy in NAMED:
        members = NAMED[policy].__members__
        choices = {word.lower(): member for word, member in members.items() if word != "UNKNOWN" and "RMW" not in word}
        if str(value).lower() not in choices:
            raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(choices)}")
        return choices[value.lower()]
    least = int(policy == "depth")
    if type(value) is not int or value < least:
        raise ValueError(f"{name} is {value!r}; it must be a whole number from {least}")
    return value if policy == "depth" else Duration(nanoseconds=value)
