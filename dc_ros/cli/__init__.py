"""The `dc-ros` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from dc_ros import __version__
from dc_ros.allocator import keep_freed_frames
from dc_ros.cli.stopping import Stopped, stoppable
from dc_ros.imports import EXTRAS, extra_for, raised_by_import

COMMANDS = {
    "prepare": "fetch the image encoder and compile the kernels, once",
    "demo": "complete a drive, print rate and error, and save a picture",
    "check": "check a recording's rig, and print its launch line",
    "calibrate": "find the extrinsics and the time offset from a short drive",
    "run": "complete a recording offline",
    "play": "publish a recording",
    "kitti2bag": "write a KITTI raw drive as a ROS 2 bag",
    "eval": "score models on ground truth or on held-out rings",
    "bench": "time each stage and the node, or drive simulated courses",
    "train": "train a model",
    "adapt": "fine-tune on your own recordings, with no ground truth",
    "export": "write the network as ONNX",
    "models": "list the shipped models and the trainable families",
}
EXTRA_OF = {"train": "train", "adapt": "train", "export": "export"}  # which has torch, and all else that it needs


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if "--ros-args" in words:  # rclpy reads these from sys.argv
        words = words[: words.index("--ros-args")]
    keep_freed_frames()
    logging.basicConfig(format="dc-ros: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path need not be UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="dc-ros", description="Dense depth from a camera and a LiDAR.")
    parser.add_argument("--version", action="version", version=f"dc-ros {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {name: subparsers.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    try:
        if words and words[0] in COMMANDS:  # only the chosen command pays for its imports
            import_module(f"dc_ros.cli.{words[0]}").add_arguments(parsers[words[0]])
        options = parser.parse_args(words)
        with stoppable():
            return import_module(f"dc_ros.cli.{options.command}").run(options) or 0
    except (ValueError, OSError) as error:
        if raised_by_import(error):
            raise
        logging.error(error)
    except ModuleNotFoundError as error:
        missing = error.name  # a part of a package is missing when that is broken, or built for another Python
        if missing == "rclpy":
            logging.error("this needs ROS 2: source your installation, or run `make setup` in the checkout")
        elif missing in EXTRAS:
            logging.error(f"this {extra_for(missing, EXTRA_OF.get(words[0], '') if missing == 'torch' else '')}")
        else:
            raise
    except KeyboardInterrupt as stop:
        logging.error("interrupted")
        return 128 + stop.number if isinstance(stop, Stopped) else 130
    return 1
