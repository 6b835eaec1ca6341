"""What fills the costmap: dc_ros, the raw LiDAR, or the truth."""

import numpy as np

from dc_ros.bench.costmap import Layer, Source, marked, observed
from dc_ros.bench.courses import HEIGHT_M
from dc_ros.bench.robot import Robot
from dc_ros.fault import FaultError
from dc_ros.geometry.rigid import apply, invert
from dc_ros.geometry.tree import TransformTree
from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message
from dc_ros.stream.engine import Engine
from dc_ros.stream.outputs import OUTPUTS, OwnFrames
from dc_ros.stream.settings import Settings

CONTESTANTS = ("dc_ros", "raw LiDAR", "truth")


def shipped_layers() -> list[Layer]:
    """The wiring of config/nav2_costmap.yaml. Any topic but `points` is an output of the node."""
    return [
        Layer(Source("marks", -10, 2, marks_to_m=6), Source("clear", -100, 100, clears_to_m=6.5)),
        Layer(
            Source("points", 0.35, 2, marks_to_m=1.5),
            Source("points", 0.6, 2, marks_to_m=3),
            Source("points", 1.15, 2, marks_to_m=6),
            Source("points", -100, 100, clears_to_m=6.5),
        ),
    ]


def raw_layers() -> list[Layer]:
    """For a flat floor: from just above its noise to just above the robot."""
    return [Layer(Source("points", 0.05, HEIGHT_M + 0.1, marks_to_m=6, clears_to_m=6.5))]


class Node:
    """The engine, with nothing but messages going in and out."""

    def __init__(self, settings: Settings, outputs: set[str]) -> None:
        # As docs/navigation.md tells a user to.
        settings = settings.updated({"scan.max_height": HEIGHT_M})
        self._engine = Engine(settings, {name: f"/{name}" for name in ("image", "camera_info", "points")})
        self._outputs, self._frames, self._wait_s = sorted(outputs), OwnFrames(), settings.sync.wait

    def __call__(self, inputs: list[tuple[str, Message]], now_s: float) -> list[tuple[str, Message]]:
        engine, published = self._engine, []
        for name, message in inputs:
            engine.intake.add(name, message, now_s)
        for at_s in (now_s, now_s + 1.01 * self._wait_s):  # it may wait for a nearer image
            for job in engine.jobs_of(engine.intake.take(at_s)):
                try:
                    result = engine.pipeline(job)
                except FaultError as fault:
                    engine.dropped(job, fault, at_s)
                    continue
                if frames := self._frames.news(result, self._outputs):
                    published.append(("tf_static", frames))
                published += [(name, OUTPUTS[name].make(result)) for name in self._outputs]
        return published


class Sensing:
    """A costmap that is fed by messages alone."""

    def __init__(self, layers: list[Layer], settings: Settings) -> None:
        self._layers, self._tree = layers, TransformTree()
        self._topics = {source.topic for layer in layers for source in layer.sources}
        outputs = self._topics - {"points"}
        self._node = Node(settings, outputs) if outputs else None
        self.silent_steps = 0  # in which a topic had no message

    def lethal(self, robot: Robot) -> np.ndarray:
        heard = [("tf_static", robot.mounts())] if robot.steps == 0 else []
        heard += [*(("tf", pose) for pose in robot.poses()), ("points", robot.cloud())]
        if self._node:
            image, info = robot.picture()
            heard += self._node([("camera_info", info), ("image", image), *heard], robot.stamp_ns / 1e9)

        observations = {}
        for name, message in heard:
            if name in self._topics:
                observations[name] = observed(message, self._tree)
                continue
            for edge in message.transforms:
                stamp_ns = messages.stamp_ns(edge) if name == "tf" else None
                self._tree.add(edge.header.frame_id, edge.child_frame_id, messages.matrix_of(edge.transform), stamp_ns)
        self.silent_steps += len(observations) < len(self._topics)
        for layer in self._layers:
            layer.update(observations, robot.odom_from_base[:2, 3])
        return np.any([layer.lethal for layer in self._layers], axis=0)


class Truth:
    """Is told where everything is. If it does not arrive, the course or the planner is at fault."""

    silent_steps = 0

    def lethal(self, robot: Robot) -> np.ndarray:
        points = np.pad(robot.course.obstacles(robot.walked_s), ((0, 0), (0, 1)))
        return marked(apply(robot.odom_from_base @ invert(robot.world_from_base), points))


def contestant(name: str, settings: Settings, planar: bool) -> Sensing | Truth:
    if name == "truth":
        return Truth()
    layers = {"dc_ros": shipped_layers, "raw LiDAR": raw_layers}[name]()
    if planar and name == "dc_ros":  # a scan has no ground in it, and is under all of the shipped heights
        layers[1:] = raw_layers()
    return Sensing(layers, settings)
