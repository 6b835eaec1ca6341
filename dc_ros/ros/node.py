"""The node. The executor only files messages away; one worker serves each camera's newest frame."""

import gc
import threading
import time
import traceback
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from dc_ros.allocator import release_freed
from dc_ros.fault import Cause, FaultError
from dc_ros.msgs import messages
from dc_ros.ros import parameters
from dc_ros.ros.convert import ros_type, to_ros
from dc_ros.ros.diagnostics import Diagnostics
from dc_ros.ros.subscriptions import LATCHED, MatchedSubscription
from dc_ros.stream.engine import Engine
from dc_ros.stream.health import Health
from dc_ros.stream.inputs import input_name
from dc_ros.stream.intake import Work
from dc_ros.stream.job import Job
from dc_ros.stream.outputs import OUTPUTS, OwnFrames
from dc_ros.stream.result import Result
from dc_ros.stream.settings import NODE_NAME, Settings
from dc_ros.stream.warm_up import warm_up

POLL_S, MATCH_S, REPORT_S = 0.005, 0.2, 1.0
IN_TIME_STEPS = 4
BUSY = FaultError(Cause.BUSY, "frames come faster than they are served. Use model tiny, or a smaller camera.scale")


class CompletionNode(Node):
    def __init__(self) -> None:
        super().__init__(NODE_NAME)
        settings = parameters.declare(self, self._on_settings)
        topics = self._input_topics(settings)
        self._engine = Engine(settings, topics, live=True)
        self._intake = self._engine.intake
        self._lock = threading.Condition()  # guards the intake, with each sensor's health
        self._diagnostics = Diagnostics(self, str(self._engine.pipeline.completer.device))
        self._described: dict[str, str] = {}
        self._own_frames = OwnFrames()
        self._tf_static: Any = None
        self._steps_in_time = 0

        self._outputs = {
            camera: {
                name: self.create_publisher(ros_type(output.kind), f"~/{input_name(camera, name)}", 5)
                for name, output in OUTPUTS.items()
            }
            for camera in self._intake.cameras
        }
        inputs = [(name, each.kinds, 10) for name, each in self._intake.inputs.items()]
        inputs += [(name, (messages.TF,), 100) for name in ("tf", "tf_static")]
        self._inputs = {
            name: MatchedSubscription(self, kinds, topics[name], partial(self._on_message, name), depth)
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

    def _on_settings(self, settings: Settings) -> None:
        self._engine.pipeline.settings = settings

    def _on_message(self, name: str, message: Any) -> None:
        with self._lock:
            self._intake.add(name, message, time.monotonic())
            if self._intake.waiting:
                self._lock.notify()

    def _match_publishers(self) -> None:
        if self.ready:  # a player that waits for subscribers then loses no frame
            for subscription in self._inputs.values():
                subscription.follow()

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
        jobs = self._engine.jobs_of(self._next_work())
        newest = {job.camera.name: job for job in jobs}
        # A brief stall is made up for. If the worker keeps falling behind, only the newest frames are served.
        catching_up = len(jobs) <= 2 * len(newest) and self._steps_in_time >= IN_TIME_STEPS
        self._steps_in_time = 0 if len(jobs) > len(newest) else self._steps_in_time + bool(jobs)
        for job in jobs:
            try:
                if catching_up or job is newest[job.camera.name]:
                    self._publish(self._engine.pipeline(job))
                else:
                    self._drop(job, BUSY)
            except FaultError as fault:
                self._drop(job, fault)
        if jobs or not self._intake.waiting:
            self._engine.scene.tidy()

    def _next_work(self) -> Work:
        with self._lock:
            while not any(work := self._intake.take(time.monotonic())) and not self._stopping:
                self._lock.wait(POLL_S if self._intake.waiting else None)
        return work

    def _drop(self, job: Job, fault: FaultError) -> None:
        with self._lock:
            self._engine.dropped(job, fault, time.monotonic())

    def _publish(self, result: Result) -> None:
        job, camera = result.job, result.job.camera.name
        wanted = {name: each for name, each in self._outputs[camera].items() if each.get_subscription_count()}
        if frames := self._own_frames.news(result, wanted):
            self._tf_static = self._tf_static or self.create_publisher(ros_type(messages.TF), "/tf_static", LATCHED)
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
        graph, now_s = self._diagnostics.graph(), time.monotonic()
        sensors: dict[str, Health] = {name: camera.health for name, camera in self._intake.cameras.items()}
        sensors |= {feed.name: feed.health for feed in self._intake.lidars if feed.name}
        with self._lock:
            for name, each in self._intake.inputs.items():
                each.best_effort = self._inputs[name].best_effort
            reports = {name: health.report(now_s, self._started_s, graph) for name, health in sensors.items()}
        self._diagnostics.publish(reports, now_s)
