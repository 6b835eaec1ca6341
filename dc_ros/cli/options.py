"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any

import yaml

from dc_ros.files import user_path
from dc_ros.recordings.recording import open_recording
from dc_ros.recordings.replay import Replay
from dc_ros.recordings.topics import choose_transforms, namespace_of, robot_topic
from dc_ros.stream.parameter_files import Parameters, read_for_robot
from dc_ros.stream.settings import ROS_OWN, Settings

SOURCE_HELP = "a ROS 1 or ROS 2 bag, a KITTI raw drive, or 'sim'"


def positive(kind: type) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < float("inf"):
            raise ArgumentTypeError(f"{text} is not above 0")
        return kind(text)

    return number


def add_rig_options(parser: ArgumentParser, model: bool = True) -> None:
    for role in ("image", "camera-info", "points"):
        parser.add_argument(f"--{role}", metavar="TOPIC", help="needed only where several topics have its type")
    parser.add_argument("--params-file", type=user_path, metavar="FILE", help="the node's parameter file")
    parser.add_argument("--camera", metavar="NAME", help="only this one of the parameter file's cameras")
    if model:
        parser.add_argument("--model", help="base, tiny, morphological or a weights file")


def settings_of(options: Namespace) -> Settings:
    """For input that is no recording, or several."""
    return _robot(options, "/" + (options.points or options.image or "").lstrip("/"), "")[1]


def replay_of(source: str, options: Namespace) -> Replay:
    recording = open_recording(source)
    topic = robot_topic(recording, vars(options))
    # Where no topic tells the robot, choosing the sensors will say so.
    transforms = choose_transforms(recording, [topic]) if topic != "/" else {}
    namespace, settings = _robot(options, topic, namespace_of(transforms))
    return Replay(recording, settings, vars(options), namespace if transforms or namespace else None)


def all_set(replay: Replay, options: Namespace) -> dict[str, Any]:
    """What was set for the replay's robot: every camera's parameters, whichever --camera chose, and ROS's own."""
    settings = _robot(Namespace(**vars(options) | {"camera": None}), replay.lidar_topic, replay.namespace)[1]
    given = (
        read_for_robot(options.params_file, replay.lidar_topic, replay.namespace)[1].values
        if options.params_file
        else {}
    )
    ros_own = {name: yaml.safe_load(str(text)) for name, text in given.items() if name.partition(".")[0] in ROS_OWN}
    return ros_own | settings.changed()


def _robot(options: Namespace, topic: str, namespace: str) -> tuple[str, Settings]:
    values, own = Parameters({}, set())
    if options.params_file:
        namespace, (values, own) = read_for_robot(options.params_file, topic, namespace)
    model = getattr(options, "model", None)
    settings = Settings().updated(values | ({"model": model} if model else {}), own)
    return namespace, settings.with_only(options.camera) if options.camera else settings
