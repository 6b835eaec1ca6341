"""dc-ros run"""

import logging
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tqdm import tqdm

from dc_ros.cli import options as shared
from dc_ros.cli.destination import Inputs, Writer, add_force
from dc_ros.files import user_path
from dc_ros.recordings import earlier
from dc_ros.recordings.posed import MapSink
from dc_ros.recordings.replay import Replay
from dc_ros.recordings.sinks import CODECS, BagSink, FileSink, VideoSink
from dc_ros.stream.outputs import OUTPUTS
from dc_ros.stream.result import Result

EARLIER: dict[str, Callable[[Path], list[Path]]] = {
    "bag": earlier.completed_bag,
    "mcap": earlier.completed_bag,
    "png": partial(earlier.frames, suffix="png"),
    "ply": partial(earlier.frames, suffix="ply"),
    "video": earlier.video,
    "map": earlier.fused_map,
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", help=shared.SOURCE_HELP)
    parser.add_argument("--output", "-o", type=user_path, required=True, help="a folder, a video, or a map's .ply file")
    parser.add_argument("--format", choices=EARLIER, help="default: video for .mp4 and .avi, else an SQLite bag")
    topics = [name for name in OUTPUTS if name != "overlay"]
    parser.add_argument(
        "--topics",
        nargs="+",
        choices=OUTPUTS,
        default=topics,
        metavar="NAME",
        help=f"of a bag, from {', '.join(OUTPUTS)}; default: all but overlay",
    )
    add_force(parser)
    shared.add_rig_options(parser)


def run(options: Namespace) -> None:
    kind = options.format or ("video" if options.output.suffix in CODECS else "bag")
    if kind == "video" and options.output.suffix not in CODECS:
        raise ValueError(f"a video must end in .mp4 or .avi, which {options.output} does not")
    replay = shared.replay_of(options.source, options)
    if len(replay.settings.cameras) > 1 and kind not in ("bag", "mcap", "map"):
        raise ValueError(f"{kind} output is of one camera; choose with --camera: {', '.join(replay.settings.cameras)}")
    inputs = Inputs.of(options, replay.settings, options.source)
    destination = inputs.claim(options.output, options.force, EARLIER[kind])
    results = replay.results()
    first = next(results)  # nothing is created for a recording that gives no frame
    began = time.monotonic()
    counted = _with_progress(first, results, replay.frames)
    frames = destination.fill(partial(_open_sink, kind, options, replay), counted, f"of {replay.frames} frames")
    for line in replay.drops() + replay.notes():
        logging.warning(line)
    print(
        f"wrote {frames} of {replay.frames} frames to {options.output}, "
        f"at {frames / (time.monotonic() - began):.1f} a second"
    )


def _with_progress(first: Result, rest: Iterator[Result], total: int) -> Iterator[Result]:
    yield first
    yield from tqdm(rest, total=total, initial=1, unit="frame", mininterval=1)


def _open_sink(kind: str, options: Namespace, replay: Replay, path: Path) -> Writer[Result]:
    if kind == "video":
        return VideoSink(path, options.output.suffix, replay.frame_rate_hz())
    if kind == "map":
        return MapSink(path)
    if kind in ("png", "ply"):
        return FileSink(path, kind)
    return BagSink(path, options.topics, replay.recording.records(replay.transform_topics), mcap=kind == "mcap")
