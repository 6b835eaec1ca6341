"""Subscriptions that follow their publishers' QoS.

A best-effort subscriber loses large messages even from a reliable publisher, and a reliable one
gets nothing from a best-effort publisher.
"""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks

from dc_ros.ros.convert import ros_type

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class MatchedSubscription:
    """Call `follow` to subscribe, and again now and then."""

    def __init__(self, node: Node, kind: str, topic: str, callback: Callable[[Any], None], depth: int) -> None:
        self._node, self._kind, self._callback, self._depth = node, kind, callback, depth
        self.topic, self.best_effort = topic, False
        self._latched = False
        self._subscription: Any = None

    def follow(self) -> None:
        offers = [info.qos_profile for info in self._node.get_publishers_info_by_topic(self.topic)]
        best_effort = any(qos.reliability == ReliabilityPolicy.BEST_EFFORT for qos in offers)
        latched = bool(offers) and all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
        if self._subscription is not None:
            if not offers or (best_effort, latched) == (self.best_effort, self._latched):
                return
            self._node.destroy_subscription(self._subscription)
        self.best_effort, self._latched = best_effort, latched
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)  # a mismatch is mended here, not warned of
        self._subscription = self._node.create_subscription(
            ros_type(self._kind), self.topic, self._callback, qos, event_callbacks=quiet
        )
