"""dc-ros run"""

import logging
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from dc_ros.cli import options as shared
from dc_ros.data.replay import Replay
from dc_ros.data.sinks import BagSink, FileSink, Sink, VideoSink
from dc_ros.stream.outputs import OUTPUTS
from dc_ros.stream.pipeline import Pipeline


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", help=shared.SOURCE_HELP)
    parser.add_argument("--output", "-o", type=Path, required=True, help="a folder, or a .mp4 or .avi file")
    formats = ("bag", "mcap", "png", "ply", "video")
    parser.add_argument("--format", choices=formats, help="default: video for .mp4 and .avi, else an SQLite bag")
    topics = [name for name in OUTPUTS if name != "overlay"]
    parser.add_argument(
        "--topics",
        nargs="+",
        choices=OUTPUTS,
        default=topics,
        metavar="NAME",
        help=f"of a bag, from {', '.join(OUTPUTS)}; default: all but overlay",
    )
    shared.add_force(parser)
    shared.add_rig_options(parser)


def run(options: Namespace) -> None:
    shared.check_output(options.output, options.force, options.source)
    replay = shared.replay_of(options.source, options)
    pipeline = Pipeline(replay.settings, replay.topics["image"])
    results = replay.served(pipeline)
    first = next(results)  # an old output is replaced only once there is something to replace it with
    began, frames = time.monotonic(), 1
    with closing(_open_sink(options, replay)) as sink:
        with shared.uninterrupted():
            sink.write(first)
        for result in tqdm(results, total=replay.clouds, initial=1, unit="frame", mininterval=1):
            with shared.uninterrupted():
                sink.write(result)
            frames += 1
    for line in replay.drops():
        logging.warning(line)
    print(
        f"wrote {frames} of {replay.clouds} frames to {options.output}, "
        f"at {frames / (time.monotonic() - began):.1f} a second"
    )


def _open_sink(options: Namespace, replay: Replay) -> Sink:
    kind = options.format or ("video" if options.output.suffix in (".mp4", ".avi") else "bag")
    if kind == "video":
        return VideoSink(options.output, replay.cloud_rate_hz())
    if kind in ("png", "ply"):
        return FileSink(options.output, kind)
    shared.clear_bag(options.output)
    sink = BagSink(options.output, options.topics, mcap=kind == "mcap")
    for record in replay.recording.records(replay.transform_topics):  # consumers need TF to place the outputs
        sink.copy(*record)
    return sink
