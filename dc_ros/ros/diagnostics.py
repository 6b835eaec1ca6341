"""Each sensor's health on /diagnostics, and its problems in the log."""

import math
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.publisher import Publisher

from dc_ros.stream.health import Level, Report

KIND, REPEAT_LOG_S = "diagnostic_msgs/msg/DiagnosticArray", 10.0


class Diagnostics:
    def __init__(self, node: Node, publisher: Publisher, hardware: str) -> None:
        self._node, self._publisher, self._hardware = node, publisher, hardware
        self._logged: dict[str, float] = {}

    def publish(self, reports: Mapping[str, Report], now_s: float) -> None:
        """`reports` are by sensor. Without a list of sensors there is one, named ''."""
        problems = {
            f"{sensor}/{cause}": f"{sensor}: {text}" if sensor else text
            for sensor, report in reports.items()
            for cause, text in report.problems.items()
        }
        self._logged = {key: at_s for key, at_s in self._logged.items() if key in problems}
        for key, text in problems.items():
            if now_s - self._logged.get(key, -math.inf) >= REPEAT_LOG_S:
                self._logged[key] = now_s
                self._node.get_logger().warning(text)
        array = DiagnosticArray(status=[self._status(sensor, report) for sensor, report in reports.items()])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)

    def _status(self, sensor: str, report: Report) -> DiagnosticStatus:
        usual = "serving" if report.level is Level.OK else "waiting for the first pair"
        return DiagnosticStatus(
            level=bytes([report.level]),
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: {sensor or 'stream'}",
            hardware_id=self._hardware,
            message="; ".join(report.problems.values()) or usual,
            values=[KeyValue(key=key, value=value) for key, value in report.values.items()],
        )
