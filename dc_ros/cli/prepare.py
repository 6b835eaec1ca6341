"""dc-ros prepare"""

from argparse import ArgumentParser, Namespace

from dc_ros.files import user_path
from dc_ros.stream.pipeline import Pipeline
from dc_ros.stream.settings import Settings
from dc_ros.stream.warm_up import warm_up
from dc_ros.vision import encoder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoder", type=user_path, metavar="FOLDER", help="where to put it; default: where `encoder: auto` looks"
    )
    parser.add_argument(
        "--weights",
        type=user_path,
        metavar="FILE",
        help=f"a copy of {encoder.MODEL}'s {encoder.WEIGHTS}, to use offline",
    )


def run(options: Namespace) -> None:
    print("Compiling the kernels. The first time, that takes a minute or two.", flush=True)
    warm_up(Pipeline(Settings()))  # first, as it needs no network
    folder = options.encoder or encoder.default_folder()
    if options.weights:
        encoder.convert(options.weights, folder)
    elif not encoder.is_ready(folder):
        print(f"Fetching {encoder.MODEL} (88 MB, Apache-2.0) from the model hub.", flush=True)
        encoder.fetch(folder)
    print(f"Ready. The image encoder is in {folder}")
