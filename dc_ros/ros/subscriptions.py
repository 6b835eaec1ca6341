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

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class MatchedSubscription:
    """Call `follow` to subscribe, and again now and then."""

    def __init__(
        self, node: Node, kinds: tuple[str, ...], topic: str, callback: Callable[[Any], None], depth: int
    ) -> None:
        """`kinds` are the message types that will do, the usual one first."""
        self._node, self._kinds, self._callback, self._depth = node, kinds, callback, depth
        self._kind = kinds[0]
        self.topic, self.best_effort = topic, False
        self._latched = False
        self._subscription: Any = None

    def follow(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offers, types = [info.qos_profile for info in publishers], {info.topic_type for info in publishers}
        kind = next((kind for kind in self._kinds if kind in types and find_spec(kind.split("/")[0])), self._kind)
        best_effort = any(qos.reliability == ReliabilityPolicy.BEST_EFFORT for qos in offers)
        latched = bool(offers) and all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
        if self._subscription is not None:
            if not offers or (best_effort, latched, kind) == (self.best_effort, self._latched, self._kind):
                return
            self._node.destroy_subscription(self._subscription)
        self.best_effort, self._latched, self._kind = best_effort, latched, kind
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)  # a mismatch is mended here, not warned of
        self._subscription = self._node.create_subscription(
            ros_type(kind), self.topic, self._callback, qos, event_callbacks=quiet, raw=kind in livox.KINDS
        )
