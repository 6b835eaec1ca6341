"""dc-ros demo"""

import time
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from dc_ros.cli import options as shared
from dc_ros.cli.destination import Inputs
from dc_ros.evaluation import metrics
from dc_ros.evaluation.held_out import sweep_of
from dc_ros.files import user_path
from dc_ros.msgs.messages import stamp_ns
from dc_ros.recordings import pngs
from dc_ros.recordings.replay import Replay
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.stream import pictures
from dc_ros.stream.pipeline import Pipeline, Result

SHOWN_FRAMES = 10
LEAST_FRAMES, LONGEST_S = 30, 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="sim", help=shared.SOURCE_HELP)
    parser.add_argument("--output", "-o", type=user_path, default=Path("demo.png"), help="the picture (demo.png)")
    shared.add_rig_options(parser)


def run(options: Namespace) -> None:
    print("Starting. The first run compiles kernels, for up to a minute.", flush=True)
    replay = shared.replay_of(options.source, options)
    Inputs.of(options, replay.settings, options.source).check_picture(options.output)
    pipeline = Pipeline(replay.settings, replay.topics["image"])
    results = list(islice(replay.served(pipeline), SHOWN_FRAMES))
    print(f"camera: {results[0].view.camera.description}", flush=True)
    if find_spec("rclpy") and find_spec("tf2_msgs"):
        results = _through_the_node(replay, results)
    else:
        began = time.perf_counter()
        for result in results:
            pipeline(result.view.job)
        rate = len(results) / (time.perf_counter() - began)
        print(f"rate: {rate:.0f} Hz through the node's pipeline, in this process, as there is no ROS here")
    print(f"error: {_error(replay, pipeline, results)}")
    pngs.write_rgb(options.output, pictures.stack(results[-1].view.rgb, results[-1].view.sparse, results[-1].depth))
    print(f"image, returns and depth: {options.output}")


def _through_the_node(replay: Replay, results: list[Result]) -> list[Result]:
    """The results again, with the depth that the node published."""
    from dc_ros.ros.trial import Trial

    wanted, heard = {stamp_ns(result.view.job.image): result for result in results}, {}

    def on_depth(message: Any) -> None:
        if result := wanted.get(stamp_ns(message)):
            metres = message.encoding == "32FC1"
            depth = np.frombuffer(message.data, "<f4" if metres else "<u2") / np.float32(1 if metres else 1000)
            heard[stamp_ns(message)] = result._replace(depth=depth.reshape(result.depth.shape))

    with Trial(replay, replay.settings, on_depth) as trial:
        outcome = trial.play(1, -(-LEAST_FRAMES // replay.clouds), LONGEST_S)
    if not heard:
        raise ValueError("the node published no depth; its log says why")
    served, latency_ms = len(outcome.latencies_s), 1000 * np.median(outcome.latencies_s)
    print(
        f"rate: {served} of {outcome.sent} frames over DDS, at {served / outcome.seconds:.1f} Hz, "
        f"{latency_ms:.0f} ms after their inputs"
    )
    return list(heard.values())


def _error(replay: Replay, pipeline: Pipeline, results: list[Result]) -> str:
    rows = []
    for result in results:
        if isinstance(replay.recording, SimulatedDrive) and replay.settings.camera_scale == 1:
            truth = replay.recording.render(stamp_ns(result.view.job.image))[1]
            rows.append(metrics.errors(result.depth, np.where(result.depth > 0, truth, 0)))
            against = "on the published pixels, against the simulator's truth"
        elif (frame := sweep_of(result.view).with_lines(None)).scorable and frame.truth is not None:
            depth = pipeline.completer.complete(frame.rgb, frame.sparse, frame.K, frame.lidar_origin).depth
            rows.append(metrics.errors(depth, frame.truth))
            against = "on held-out rings"
    if not rows:
        return "too few returns to hold any out"
    mean = metrics.mean_of(rows)
    return f"RMSE {mean['rmse_mm']:.0f} mm, MAE {mean['mae_mm']:.0f} mm {against}"
