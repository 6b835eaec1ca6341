"""Subscriptions that follow their publishers' QoS and type.

A best-effort subscriber loses large messages even from a reliable publisher, and a reliable one
gets nothing from a best-effort publisher.
"""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks

from dc_ros.msgs import livox
from dc_ros.ros.convert import ros_type
from dc_ros.ros.qos import QosOverrides

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class MatchedSubscription:
    """Call `follow` to subscribe, and again now and then."""

    def __init__(
        self,
        node: Node,
        kinds: tuple[str, ...],
        topic: str,
        callback: Callable[[Any], None],
        depth: int,
        overrides: QosOverrides,
    ) -> None:
        """`kinds` are the message types that will do, the usual one first."""
        self._node, self._kinds, self._callback, self._depth = node, kinds, callback, depth
        self.topic, self._kind, self._overrides = topic, kinds[0], overrides
        self._qos = QoSProfile(depth=depth)
        self._subscription: Any = None

    @property
    def best_effort(self) -> bool:
        return bool(self._qos.reliability == ReliabilityPolicy.BEST_EFFORT)

    def move(self, topic: str) -> None:
        """It takes effect at the next `follow`."""
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self.topic, self._subscription = topic, None

    def follow(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offers, types = [info.qos_profile for info in publishers], {info.topic_type for info in publishers}
        kind = next((kind for kind in self._kinds if kind in types and find_spec(kind.split("/")[0])), self._kind)
        best_effort = any(qos.reliability == ReliabilityPolicy.BEST_EFFORT for qos in offers)
        latched = bool(offers) and all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
        matching = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        qos = self._overrides.applied(self.topic, "subscription", matching)
        if self._subscription is not None:
            if not offers or (qos, kind) == (self._qos, self._kind):
                return
            self._node.destroy_subscription(self._subscription)
        self._qos, self._kind = qos, kind
        # A mismatch is mended here. Only one that an override makes is worth ROS's warning.
        warnings = SubscriptionEventCallbacks(use_default_callbacks=qos != matching)
        self._subscription = self._node.create_subscription(
            ros_type(kind), self.topic, self._callback, qos, event_callbacks=warnings, raw=kind in livox.KINDS
        )
