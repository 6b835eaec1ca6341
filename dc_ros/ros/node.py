"""The node. The executor only files messages away; one worker serves the newest pair."""

import gc
import math
import threading
import time
import traceback
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from dc_ros.fault import FaultError
from dc_ros.msgs import messages
from dc_ros.ros import parameters
from dc_ros.ros.convert import ros_type, to_ros
from dc_ros.ros.subscriptions import LATCHED, MatchedSubscription
from dc_ros.stream.health import OK, Health, Served
from dc_ros.stream.intake import Intake, Job
from dc_ros.stream.outputs import OUTPUTS, invented_frames
from dc_ros.stream.pipeline import Pipeline
from dc_ros.stream.settings import NODE_NAME, Settings
from dc_ros.stream.warm_up import warm_up

POLL_S, MATCH_S, REPORT_S, REPEAT_LOG_S = 0.005, 0.2, 1.0, 10.0


class CompletionNode(Node):
    def __init__(self) -> None:
        super().__init__(NODE_NAME)
        settings = parameters.declare(self, self._on_settings)
        topics = {role: self.resolve_topic_name(role) for role in ("image", "points", "camera_info")}
        topics |= {role: self.resolve_topic_name(f"/{role}") for role in ("tf", "tf_static")}
        if settings.image_transport == "compressed":
            remapped = self.resolve_topic_name("image/compressed")
            own = remapped != self.resolve_topic_name("image/compressed", only_expand=True)
            topics["image"] = remapped if own else topics["image"].removesuffix("/compressed") + "/compressed"
        self._pipeline = Pipeline(settings, topics["image"])
        self._health = Health(topics, time.monotonic(), settings)
        self._intake = Intake(settings, self._health)
        self._lock = threading.Condition()  # guards the intake and the health
        self._logged: dict[str, float] = {}
        self._described = ""

        self._outputs = {
            name: self.create_publisher(ros_type(output.kind), f"~/{name}", 5) for name, output in OUTPUTS.items()
        }
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 5)
        self._own_frame: Any = None
        inputs = [(role, kind, topics[role], 10) for role, kind in self._health.kinds.items()]
        inputs += [(role, messages.TF, topics[role], 100) for role in ("tf", "tf_static")]
        self._inputs = {
            role: MatchedSubscription(self, kind, topic, partial(self._on_message, role), depth)
            for role, kind, topic, depth in inputs
        }
        # A bag may replay /tf_static unlatched while the robot's own is latched, so both are heard.
        self.create_subscription(ros_type(messages.TF), "/tf_static", partial(self._on_message, "tf_static"), LATCHED)
        # Steady time: with use_sim_time and no /clock the node must still say why it is silent.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(MATCH_S, self._match_publishers, clock=steady)
        self.create_timer(REPORT_S, self._report, clock=steady)

        self.ready, self._stopping = False, False
        self._worker = threading.Thread(target=self._work, name="completion", daemon=True)
        self._worker.start()

    @property
    def alive(self) -> bool:
        return self._worker.is_alive()

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
            self._lock.notify()
        if self.ready:
            self._worker.join()

    def _on_settings(self, settings: Settings) -> None:
        self._pipeline.settings = settings

    def _on_message(self, role: str, message: Any) -> None:
        with self._lock:
            self._intake.add(role, message, time.monotonic())
            if self._intake.waiting:
                self._lock.notify()

    def _match_publishers(self) -> None:
        if self.ready:  # a player that waits for subscribers then loses no frame
            for subscription in self._inputs.values():
                subscription.follow()

    def _work(self) -> None:
        warm_up(self._pipeline)
        completer = self._pipeline.completer
        self.get_logger().info(
            f"ready: model {self._pipeline.settings.model} on {completer.device} in {completer.precision}"
        )
        gc.freeze()  # a full collection would walk all of torch and numba, and stall a frame
        self._health.started_s, self.ready = time.monotonic(), True
        while job := self._newest_job():
            try:
                self._serve(job)
            except FaultError as fault:
                self._drop(fault)
            except Exception:  # a defect that one frame meets must not end the stream
                if not self._stopping:
                    self._drop(FaultError("internal", f"a frame failed; please report this:\n{traceback.format_exc()}"))
            del job

    def _newest_job(self) -> Job | None:
        with self._lock:
            while not self._stopping:
                if jobs := self._intake.take(time.monotonic()):
                    for _ in jobs[:-1]:
                        text = "frames come faster than they are served. Use model tiny, or a smaller camera.scale"
                        self._drop(FaultError("busy", text))
                    return jobs[-1]
                self._lock.wait(POLL_S if self._intake.waiting else None)
        return None

    def _drop(self, fault: FaultError) -> None:
        with self._lock:
            self._health.dropped(fault, time.monotonic())

    def _serve(self, job: Job) -> None:
        result = self._pipeline(job)
        if self._own_frame is None and (frames := invented_frames(result)):
            self._own_frame = self.create_publisher(ros_type(messages.TF), "/tf_static", LATCHED)
            self._own_frame.publish(to_ros(frames))
        for name, publisher in self._outputs.items():
            if publisher.get_subscription_count():
                publisher.publish(to_ros(OUTPUTS[name].make(result)))
        now_s = time.monotonic()
        offset_s = (messages.stamp_ns(job.image) - job.sweep.stamp_ns) / 1e9
        with self._lock:
            self._health.served(
                Served(
                    now_s,
                    now_s - job.arrival_s,
                    offset_s,
                    result.coverage,
                    job.motion.state,
                    job.motion_note,
                    job.sweep.timing,
                )
            )
        description = f"camera: {result.view.camera.description}; outputs are in frame '{job.mount.frame}'"
        if description != self._described:
            self._described = description
            self.get_logger().info(description)

    def _report(self) -> None:
        now_s = time.monotonic()
        if not self.ready:
            if self._due("compiling", now_s):
                self.get_logger().info(
                    "warming up; the first start after installing compiles kernels, for up to a minute"
                )
            return
        own = f"{self.get_fully_qualified_name()}/"
        graph = {
            name: kinds
            for name, kinds in self.get_topic_names_and_types()
            if self.count_publishers(name) and not name.startswith(own)
        }
        with self._lock:
            self._health.best_effort = {role for role, subscription in self._inputs.items() if subscription.best_effort}
            level, problems, values = self._health.report(now_s, graph)
        for cause, text in problems.items():
            if self._due(cause, now_s):
                self.get_logger().warning(text)
        self._logged = {cause: at_s for cause, at_s in self._logged.items() if cause in problems}
        status = DiagnosticStatus(
            level=bytes([level]),
            name=f"{self.get_fully_qualified_name().lstrip('/')}: stream",
            hardware_id=str(self._pipeline.completer.device),
            message="; ".join(problems.values()) or ("serving" if level == OK else "waiting for the first pair"),
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)

    def _due(self, cause: str, now_s: float) -> bool:
        due = now_s - self._logged.get(cause, -math.inf) >= REPEAT_LOG_S
        if due:
            self._logged[cause] = now_s
        return due
