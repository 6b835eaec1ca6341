"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from dc_ros.data.recording import open_recording
from dc_ros.data.replay import Replay
from dc_ros.files import user_path
from dc_ros.stream.settings import Settings, read_parameter_file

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
    values = read_parameter_file(options.params_file) if options.params_file else {}
    model = getattr(options, "model", None)
    return Settings().updated(values | ({"model": model} if model else {}))


def replay_of(source: str, options: Namespace) -> Replay:
    return Replay(open_recording(source), settings_of(options), vars(options))
