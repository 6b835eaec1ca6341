"""The node. The executor only files messages away; one worker serves each camera's newest frame."""

import gc
import threading
import time
import traceback
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile

from dc_ros.allocator import release_freed
from dc_ros.fault import Cause, FaultError
from dc_ros.msgs import messages
from dc_ros.ros import diagnostics, parameters
from dc_ros.ros.convert import ros_type, to_ros
from dc_ros.ros.graph import Offers
from dc_ros.ros.qos import QosOverrides
from dc_ros.ros.subscriptions import LATCHED, MatchedSubscription
from dc_ros.stream.engine import Engine
from dc_ros.stream.health import Health
from dc_ros.stream.inputs import input_name
from dc_ros.stream.intake import Work
from dc_ros.stream.job import Job
from dc_ros.stream.outputs import OUTPUTS, OwnFrames, topic_of
from dc_ros.stream.result import Result
from dc_ros.stream.settings import NODE_NAME, Settings
from dc_ros.stream.triage import Triage
from dc_ros.stream.warm_up import warm_up

POLL_S, MATCH_S, REPORT_S = 0.005, 0.2, 1.0
BUSY = FaultError(Cause.BUSY, "frames come faster than they are served. Use model tiny, or a smaller camera.scale")
SKIPPED = FaultError(Cause.SWEEPS, "time is short, so the memory takes fewer sweeps than come, and frames stay fresh")


class CompletionNode(Node):
    def __init__(self) -> None:
        super().__init__(NODE_NAME)
        settings = parameters.declare(self, self._on_settings)
        topics = self._input_topics(settings)
        self._engine = Engine(settings, topics, live=True)
        outputs = {f"~/{topic_of(camera, name)}" for camera in settings.each_camera() for name in OUTPUTS}
        published = [self.resolve_topic_name(name) for name in (*outputs, "/diagnostics", "/tf_static")]
        self._lidar_topics = self._usual_lidar_topics(topics, published)
        self._overrides = QosOverrides(self, published, [*topics.values(), *self._lidar_topics[1:]])
        self._intake = self._engine.intake
        for each in self._intake.inputs.values():
            each.simulated = self.get_parameter("use_sim_time").value
        self._lock = threading.Condition()  # guards the intake, with each sensor's health
        device = str(self._engine.pipeline.completer.device)
        self._diagnostics = diagnostics.Diagnostics(self, self._publisher(diagnostics.KIND, "/diagnostics"), device)
        self._described: dict[str, str] = {}
        self._own_frames = OwnFrames()
        self._tf_static: Any = None
        self._triage = Triage()

        kinds = {topic_of(camera, name): each.kind for camera in self._intake.cameras for name, each in OUTPUTS.items()}
        self._outputs = {topic: self._publisher(kind, f"~/{topic}") for topic, kind in kinds.items()}
        inputs = [(name, each.kinds, 10) for name, each in self._intake.inputs.items()]
        inputs += [(name, (messages.TF,), 100) for name in ("tf", "tf_static")]
        self._inputs = {
            name: MatchedSubscription(
                self, kinds, topics[name], partial(self._on_message, name), depth, self._overrides
            )
            for name, kinds, depth in inputs
        }
        # A bag may replay /tf_static unlatched while the robot's own is latched, so both are heard.
        self.create_subscription(ros_type(messages.TF), "/tf_static", partial(self._on_message, "tf_static"), LATCHED)
        # Steady time: with use_sim_time and no /clock the node must still say why it is silent.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(MATCH_S, self._match_publishers, clock=steady)
        self.create_timer(REPORT_S, self._report, clock=steady)
        self._became_ready = self.create_guard_condition(self._match_publishers)

        self.ready, self._stopping, self._started_s = False, False, 0.0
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

    def _input_topics(self, settings: Settings) -> dict[str, str]:
        names = [input_name(camera, role) for camera in settings.each_camera() for role in ("image", "camera_info")]
        names += [input_name(lidar, "points") for lidar in settings.each_lidar()]
        topics = {name: self.resolve_topic_name(name) for name in names}
        for name in (name for name in names if name.endswith("image") and settings.image_transport == "compressed"):
            remapped = self.resolve_topic_name(f"{name}/compressed")
            own = remapped != self.resolve_topic_name(f"{name}/compressed", only_expand=True)
            topics[name] = remapped if own else topics[name].removesuffix("/compressed") + "/compressed"
        return topics | {name: self.resolve_topic_name(f"/{name}") for name in ("tf", "tf_static")}

    def _usual_lidar_topics(self, topics: dict[str, str], published: list[str]) -> list[str]:
        """`points` and then `scan`, unless the user has chosen. An output that is remapped to `scan` is no LiDAR."""
        points, scan = self.resolve_topic_name("points", only_expand=True), self.resolve_topic_name("scan")
        return [points, scan] if topics.get("points") == points and scan not in published else []

    def _publisher(self, kind: str, name: str, usual: QoSProfile | None = None) -> Publisher:
        qos = self._overrides.applied(self.resolve_topic_name(name), "publisher", usual or QoSProfile(depth=5))
        return self.create_publisher(ros_type(kind), name, qos)

    def _on_settings(self, settings: Settings) -> None:
        self._engine.pipeline.settings = settings

    def _on_message(self, name: str, message: Any) -> None:
        with self._lock:
            self._intake.add(name, message, time.monotonic())
            if self._intake.waiting:
                self._lock.notify()

    def _match_publishers(self) -> None:
        if self.ready:  # a player that waits for subscribers then loses no frame
            self._choose_lidar()
            for subscription in self._inputs.values():
                subscription.follow()

    def _choose_lidar(self) -> None:
        """A LiDAR on `points` that has once been heard is never replaced: its silence is a fault."""
        if not self._lidar_topics:
            return
        (points, scan), lidar = self._lidar_topics, self._intake.inputs["points"]
        if self.count_publishers(points):
            topic = points
        elif lidar.heard_s is None and self.count_publishers(scan):
            topic = scan
        else:
            return
        if topic != lidar.topic:
            self._inputs["points"].move(topic)
            lidar.topic = topic
            self.get_logger().info(f"the LiDAR is read from {topic}. For another, launch with points:=TOPIC")

    def _work(self) -> None:
        pipeline = self._engine.pipeline
        warm_up(pipeline)
        completer = pipeline.completer
        self.get_logger().info(f"ready: model {pipeline.settings.model} on {completer.device} in {completer.precision}")
        release_freed()
        gc.freeze()  # a full collection would walk all of numba, and stall a frame
        self._started_s, self.ready = time.monotonic(), True
        if not self._stopping:
            self._became_ready.trigger()
        while not self._stopping:
            try:
                self._step()
            except Exception:  # a defect that one frame meets must not end the stream
                fault = FaultError(Cause.INTERNAL, f"a frame failed; please report this:\n{traceback.format_exc()}")
                with self._lock:
                    self._intake.drop(fault, time.monotonic())

    def _step(self) -> None:
        choice = self._triage.choose(self._next_work())
        with self._lock:
            for job in choice.dropped:
                self._engine.dropped(job, BUSY, time.monotonic())
            for _ in choice.skipped if self._engine.pipeline.settings.memory.seconds else ():
                self._intake.drop(SKIPPED, time.monotonic())
        started_s = time.monotonic()
        for placed in choice.sweeps:
            self._engine.pipeline.add(placed)
        serving_s = time.monotonic()
        for job in choice.jobs:
            self._serve(job)
        frames_s = time.monotonic() - serving_s
        self._triage.spent(choice, time.monotonic() - started_s - frames_s, frames_s)

    def _next_work(self) -> Work:
        with self._lock:
            while not (any(work := self._intake.take(time.monotonic())) or self._triage.waiting or self._stopping):
                self._lock.wait(POLL_S if self._intake.waiting else None)
        return work

    def _serve(self, job: Job) -> None:
        try:
            self._publish(self._engine.pipeline(job))
        except FaultError as fault:
            with self._lock:
                self._engine.dropped(job, fault, time.monotonic())

    def _publish(self, result: Result) -> None:
        job, camera = result.job, result.job.camera.name
        publishers = {name: self._outputs[topic_of(camera, name)] for name in OUTPUTS}
        wanted = {name: each for name, each in publishers.items() if each.get_subscription_count()}
        if frames := self._own_frames.news(result, wanted):
            self._tf_static = self._tf_static or self._publisher(messages.TF, "/tf_static", LATCHED)
            self._tf_static.publish(to_ros(frames))
        for name, publisher in wanted.items():
            publisher.publish(to_ros(OUTPUTS[name].make(result)))
        with self._lock:
            self._intake.cameras[camera].health.served(result.served(time.monotonic()))
        described = (
            f"{camera or 'camera'}: {result.projected.camera.description}; outputs are in frame '{job.mount.frame}'"
        )
        if described != self._described.get(camera):
            self._described[camera] = described
            self.get_logger().info(described)

    def _report(self) -> None:
        if not self.ready:
            text = "warming up; the first start after installing compiles kernels, for a minute or two"
            self.get_logger().info(text, throttle_duration_sec=10)
            return
        graph, now_s = Offers(self, [each.topic for each in self._inputs.values()]), time.monotonic()
        sensors: dict[str, Health] = {name: camera.health for name, camera in self._intake.cameras.items()}
        sensors |= {feed.name: feed.health for feed in self._intake.lidars if feed.name}
        with self._lock:
            for name, each in self._intake.inputs.items():
                each.best_effort = self._inputs[name].best_effort
            reports = {name: health.report(now_s, self._started_s, graph) for name, health in sensors.items()}
        self._diagnostics.publish(reports, now_s)
