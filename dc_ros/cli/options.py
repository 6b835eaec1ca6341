"""Options that several commands share."""

import shutil
import signal
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dc_ros.data.recording import open_recording
from dc_ros.data.replay import Replay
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
    parser.add_argument("--params-file", type=Path, metavar="FILE", help="the node's parameter file")
    if model:
        parser.add_argument("--model", help="base, tiny, morphological or a weights file")


def settings_of(options: Namespace) -> Settings:
    values = read_parameter_file(options.params_file) if options.params_file else {}
    model = getattr(options, "model", None)
    return Settings().updated(values | ({"model": model} if model else {}))


def replay_of(source: str, options: Namespace) -> Replay:
    return Replay(open_recording(source), settings_of(options), vars(options))


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")


def check_output(path: Path, force: bool, *sources: str) -> None:
    if any(Path(source).resolve().is_relative_to(path.resolve()) for source in sources):
        raise ValueError(f"{path} is or holds the source; choose another output")
    if path.exists() and not force and not (path.is_dir() and not any(path.iterdir())):
        raise ValueError(f"{path} exists; choose another output, or replace it with --force")


def clear_bag(path: Path) -> None:
    if path.is_dir():
        if any(file.suffix not in (".db3", ".mcap") and file.name != "metadata.yaml" for file in path.iterdir()):
            raise ValueError(f"{path} holds more than a bag, so it is not replaced; choose another output")
        shutil.rmtree(path)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect after the block, so that no frame is half written."""
    caught = []
    previous = signal.signal(signal.SIGINT, lambda *_: caught.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if caught:
        raise KeyboardInterrupt
