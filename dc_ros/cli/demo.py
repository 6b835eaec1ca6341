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
from dc_ros.evaluation.held_out import sweep_of
from dc_ros.evaluation.scores import Scores
from dc_ros.files import user_path
from dc_ros.geometry.projection import project
from dc_ros.msgs.messages import stamp_ns
from dc_ros.recordings import pngs
from dc_ros.recordings.replay import Replay
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.sim.living_room import living_room_drive
from dc_ros.stream import pictures
from dc_ros.stream.result import Result
from dc_ros.stream.settings import Settings

SHOWN_FRAMES = 10
SHOWN_BELOW_M, SHOWN_WITHIN_M = 0.3, 3.0  # of the marks; all of them would hide the room
LEAST_FRAMES, LONGEST_S = 30, 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="sim", help=shared.SOURCE_HELP)
    parser.add_argument("--output", "-o", type=user_path, default=Path("demo.png"), help="the picture (demo.png)")
    shared.add_rig_options(parser)


def run(options: Namespace) -> None:
    print("Starting. The first run compiles kernels, for a minute or two.", flush=True)
    replay = shared.replay_of(options.source, options)
    Inputs.of(options, replay.settings, options.source).check_picture(options.output)
    pipeline, camera = replay.pipeline, next(iter(replay.settings.each_camera()))
    results = list(islice((result for result in replay.results() if result.job.camera.name == camera), SHOWN_FRAMES))
    print(f"camera: {results[0].projected.camera.description}", flush=True)
    if find_spec("rclpy") and find_spec("tf2_msgs"):
        results = _through_the_node(replay, results)
    else:
        began = time.perf_counter()
        for result in results:
            pipeline(result.job)
        rate = len(results) / (time.perf_counter() - began)
        print(f"rate: {rate:.0f} Hz through the node's pipeline, in this process, as there is no ROS here")
    simulated, last = isinstance(replay.recording, SimulatedDrive), results[-1]
    print(f"error{' in the street' if simulated else ''}: {_error(replay, results)}", flush=True)
    picture = pictures.stack(last.projected.rgb, last.projected.sparse, last.depth, last.dense())
    if simulated:
        picture = pictures.beside(picture, _indoors(replay.settings))
    pngs.write_rgb(options.output, picture)
    print(f"image, returns, trusted depth and dense picture: {options.output}")


def _indoors(given: Settings) -> np.ndarray:
    """Drives another robot through a room, so none of the settings that describe a rig apply."""
    settings = Settings(
        model=given.model, device=given.device, encoder=given.encoder, threads=given.threads, depth=given.depth
    )
    replay = Replay(living_room_drive(), settings)
    results = list(replay.results())
    last, projected = results[-1], results[-1].projected
    print(f"error in the room: {_error(replay, results[2::3])}")
    marks = last.surroundings.marks
    marks = marks[(marks[:, 3] < SHOWN_BELOW_M) & (marks[:, 2] < SHOWN_WITHIN_M), :3]
    if settings.encoder == "none" or last.blindness:
        reason = last.blindness or "the floor that no beam reaches is unknown, as the parameter encoder is none"
        print(f"room: no beam hits the carton, and {reason}")
    else:
        print("room: no beam hits the carton or the floor around it. Marks that are low and near are drawn in cyan")
    dense = last.dense()
    # The returns are all far, so their span would leave the near floor in one colour.
    picture = pictures.stack(projected.rgb, projected.sparse, last.depth, dense, pictures.depth_span(dense))
    height, width = dense.shape
    picture[:height, :width] = pictures.marked(projected.rgb, project(marks, projected.K, dense.shape))
    return picture


def _through_the_node(replay: Replay, results: list[Result]) -> list[Result]:
    """The results again, with the depth that the node published."""
    from dc_ros.ros.trial import Trial

    wanted, heard = {result.job.image.stamp_ns: result for result in results}, {}

    def on_depth(message: Any) -> None:
        if result := wanted.get(stamp_ns(message)):
            metres = message.encoding == "32FC1"
            depth = np.frombuffer(message.data, "<f4" if metres else "<u2") / np.float32(1 if metres else 1000)
            heard[stamp_ns(message)] = result._replace(depth=depth.reshape(result.depth.shape))

    with Trial(replay.recording, replay.remappings, replay.settings, on_depth) as trial:
        outcome = trial.play(1, -(-LEAST_FRAMES // replay.clouds), LONGEST_S)
    if not heard:
        raise ValueError("the node published no depth; its log says why")
    served, latency_ms = len(outcome.latencies_s), 1000 * np.median(outcome.latencies_s)
    print(
        f"rate: {served} of {outcome.sent} frames over DDS, at {served / outcome.seconds:.1f} Hz, "
        f"{latency_ms:.0f} ms after their inputs"
    )
    return list(heard.values())


def _error(replay: Replay, results: list[Result]) -> str:
    if isinstance(replay.recording, SimulatedDrive) and replay.settings.camera.scale == 1:
        scores = Scores()
        for result in results:
            scores.add(
                result.depth, np.where(result.depth > 0, replay.recording.render(result.job.image.stamp_ns)[1], 0)
            )
        return f"{scores} on the published pixels, against the simulator's truth"
    if any(result.projected.planar for result in results):
        return "a planar LiDAR has no rings to hold out"
    scores = Scores.of(replay.pipeline.completer, (sweep_of(result.projected).with_lines(None) for result in results))
    return f"{scores} on held-out rings" if scores.rows else "too few returns to hold any out"
