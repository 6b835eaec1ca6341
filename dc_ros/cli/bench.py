"""dc-ros bench"""

import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from dc_ros.bench.blind import BlindCourse
from dc_ros.bench.courses import Course
from dc_ros.bench.rigs import RIGS
from dc_ros.bench.stages import STAGES, Case, time_case
from dc_ros.cli import options as shared
from dc_ros.cli.tables import table
from dc_ros.recordings.replay import Replay
from dc_ros.stream.settings import Settings
from dc_ros.vision.reader import open_reader

if TYPE_CHECKING:
    from dc_ros.bench.loop import Run
    from dc_ros.ros.trial import Outcome

KITTI = Case(1216, 352, 120_000, distorted=False)
CASES = (
    KITTI,
    KITTI._replace(points=1_200_000),
    KITTI._replace(width=3845, height=1113),
    Case(320, 240, 2000),
    Case(640, 480, 30_000),
    Case(1920, 1080, 260_000),
    Case(3840, 2160, 2_000_000),
)
SOAK_ROUND_S, SOAK_SILENCE_S = 55, 4


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="sim", help=f"for the node: {shared.SOURCE_HELP}")
    parser.add_argument(
        "--only",
        choices=("stages", "node", "loop"),
        help="default: stages, and node where there is ROS. loop drives a simulated robot through courses",
    )
    parser.add_argument("--courses", type=shared.positive(int), default=40, metavar="N", help="for the loop")
    parser.add_argument("--rig", choices=list(RIGS), default="rings", help="the LiDAR in the loop")
    parser.add_argument(
        "--blind", action="store_true", help="for the loop: short courses with things that only the camera sees"
    )
    parser.add_argument(
        "--seconds", type=shared.positive(float), default=3.0, help="for a row of stages; five times that for the node"
    )
    parser.add_argument(
        "--soak",
        type=shared.positive(int),
        metavar="MINUTES",
        help="instead, overload the node, with sensors that stop and restart",
    )
    shared.add_rig_options(parser)


def run(options: Namespace) -> None:
    if options.soak:
        _soak(shared.replay_of(options.source, options), options.soak)
        return
    if options.only == "loop":
        _loop(shared.settings_of(options), options.rig, options.courses, options.blind)
    if options.only in (None, "stages"):
        _stages(shared.settings_of(options), options.seconds)
    if options.only == "node" or (not options.only and find_spec("rclpy")):
        _node(shared.replay_of(options.source, options), 5 * options.seconds)


def plans(settings: Settings) -> list[tuple[Case, Settings, str]]:
    """The rows of the table of stages: a frame's size, the settings and the precision."""
    on_kitti = [
        (KITTI, replace(settings, model=model, threads=threads), precision)
        for model in (settings.model, "tiny")
        for threads in (2, 1)
        for precision in ("auto", "fp32")
    ]
    by_size = [
        (case, replace(settings, model=model), "auto") for case in CASES for model in (settings.model, "morphological")
    ]
    return list(dict.fromkeys(on_kitti + by_size))


def _stages(settings: Settings, seconds: float) -> None:
    rows = []
    for case, chosen, precision in tqdm(plans(settings), unit="row", leave=False):
        timing = time_case(case, chosen, precision, seconds)
        rows.append(
            {"image": f"{case.width}x{case.height}", "points": f"{case.points:,}", "model": chosen.model}
            | {"threads": str(chosen.threads), "type": timing.precision}
            | {stage: f"{1000 * np.median(timing.seconds[stage]):.1f}" for stage in STAGES}
            | _percentiles(timing.seconds["total"])
            | {"CPU": f"{1000 * timing.cpu_s:.0f}", "peak MB": f"{timing.peak_mb:.0f}"}
        )
    print(f"Milliseconds a frame; stages are medians.\n\n{table(rows)}\n")


def _percentiles(seconds: list[float]) -> dict[str, str]:
    return {f"p{share}": f"{1000 * np.percentile(seconds, share):.1f}" if seconds else "" for share in (50, 99)}


def _row(outcome: "Outcome") -> dict[str, str]:
    return (
        {"input Hz": f"{outcome.sent / outcome.seconds:.1f}", "sent": str(outcome.sent)}
        | {"depth": str(len(outcome.latencies_s)), "obstacles": str(outcome.clouds)}
        | _percentiles(outcome.latencies_s)
        | {"cores": f"{outcome.cpu_s / outcome.seconds:.2f}", "resident MB": f"{outcome.memory_mb:.0f}"}
    )


def _node(replay: Replay, seconds: float) -> None:
    from dc_ros.ros.trial import Trial

    rows, recorded_hz = [], replay.cloud_rate_hz()
    for model in dict.fromkeys((replay.settings.model, "morphological")):
        with Trial(replay.recording, replay.remappings, replace(replay.settings, model=model)) as trial:
            trial.play(10 / recorded_hz, None, seconds=1.5)  # the first pairs wait, until the camera's period is known
            for hz in (10, 30):
                outcome = trial.play(hz / recorded_hz, round(seconds * hz / replay.clouds) or 1)
                rows.append({"model": model} | _row(outcome) | {"first depth s": f"{trial.first_depth_s:.1f}"})
    print(f"Through the node over DDS; latency in ms from the later input to the received depth.\n\n{table(rows)}")


def _soak(replay: Replay, minutes: int) -> None:
    from dc_ros.ros.trial import Trial

    pipeline, job = replay.pipeline, list(islice(replay.results(), 2))[-1].job
    began = time.perf_counter()
    for _ in range(20):
        pipeline(job)
    hz = 3 * 20 / (time.perf_counter() - began)
    rows = []
    with Trial(replay.recording, replay.remappings, replay.settings) as trial:
        for minute in tqdm(range(minutes), unit="minute"):
            outcome = trial.play(hz / replay.cloud_rate_hz(), None, seconds=SOAK_ROUND_S)
            rows.append({"minute": str(minute + 1)} | _row(outcome))
            trial.restart_sensors(SOAK_SILENCE_S)
    print(f"Offered {hz:.0f} Hz, three times what the pipeline serves alone; latency in ms.\n\n{table(rows)}")


def _loop(settings: Settings, rig: str, count: int, blind: bool) -> None:
    from dc_ros.bench.contestants import CONTESTANTS
    from dc_ros.bench.loop import drive  # the planner needs scipy

    try:
        encoder = "on" if open_reader(settings.encoder) else "none"
    except ValueError as error:
        if blind:  # the figures would say nothing of the camera
            raise
        encoder = f"none, as {error}"
    runs: dict[str, list[Run]] = {name: [] for name in CONTESTANTS}
    for seed in tqdm(range(count), unit="course", leave=False):
        course = BlindCourse(seed, RIGS[rig]) if blind else Course(seed)
        for name in CONTESTANTS:
            runs[name].append(drive(course, rig, name, settings))
    if failures := [
        _failure(name, seed, run) for name in runs for seed, run in enumerate(runs[name]) if run.outcome != "arrived"
    ]:
        print(f"Drives that did not arrive; returns are those from the thing hit, and its part.\n\n{table(failures)}\n")
    totals = table([_totals(name, each) for name, each in runs.items()])
    print(f"{count} {'blind ' if blind else ''}courses; LiDAR: {rig}; encoder: {encoder}.\n\n{totals}")


def _failure(name: str, seed: int, run: "Run") -> dict[str, str]:
    x, y = run.track[-1]
    row = {"costmap from": name, "course": str(seed), "outcome": run.outcome, "at": f"{x:.1f}, {y:.1f}"}
    if hit := run.collision:
        row |= {"with": hit.kind, "returns": str(hit.returns), "from the part": str(hit.part_returns)}
    return row


def _totals(name: str, runs: list["Run"]) -> dict[str, str]:
    outcomes, hits = Counter(run.outcome for run in runs), [run.collision for run in runs if run.collision]
    row = {"costmap from": name} | {each: str(outcomes[each]) for each in ("arrived", "stalled", "collided")}
    for heading, seen in (("with what a beam had hit", True), ("with what none had", False)):
        kinds = Counter(hit.kind for hit in hits if bool(hit.returns) == seen)
        listed = ", ".join(f"{kind}: {times}" for kind, times in kinds.most_common())
        row[heading] = f"{kinds.total()} ({listed})" if kinds else "0"
    return row | {"silent steps": str(sum(run.silent_steps for run in runs))}
