"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from dc_ros.files import user_path
from dc_ros.recordings.recording import open_recording
from dc_ros.recordings.replay import Replay
from dc_ros.recordings.topics import choose_sensors, choose_transforms, namespace_of
from dc_ros.stream.parameter_files import Parameters, read_for_robot
from dc_ros.stream.settings import Settings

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
    if model:
        parser.add_argument("--model", help="base, tiny, morphological or a weights file")


def settings_of(options: Namespace) -> Settings:
    """For input that is no recording, or several."""
    return _robot(options, "/" + (options.points or options.image or "").lstrip("/"), "")[1]


def replay_of(source: str, options: Namespace) -> Replay:
    recording = open_recording(source)
    sensors = choose_sensors(recording, vars(options))
    namespace, settings = _robot(options, sensors["points"], namespace_of(choose_transforms(recording, sensors)))
    return Replay(recording, settings, vars(options), namespace)


def _robot(options: Namespace, topic: str, namespace: str) -> tuple[str, Settings]:
    values, own = Parameters({}, set())
    if options.params_file:
        namespace, (values, own) = read_for_robot(options.params_file, topic, namespace)
    model = getattr(options, "model", None)
    return namespace, Settings().updated(values | ({"model": model} if model else {}), own)
