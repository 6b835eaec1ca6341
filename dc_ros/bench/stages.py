"""Time and memory of the pipeline's stages, on a simulated street of any size."""

import itertools
import multiprocessing
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.allocator import keep_freed_frames
from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import from_euler, invert
from dc_ros.msgs import messages
from dc_ros.sim import lidar
from dc_ros.sim.drive import PERIOD_NS, START_NS, SimulatedDrive
from dc_ros.stopwatch import Stopwatch
from dc_ros.stream.engine import Engine
from dc_ros.stream.outputs import LAYOUTS, OUTPUTS
from dc_ros.stream.pipeline import Pipeline
from dc_ros.stream.settings import Settings
from dc_ros.stream.warm_up import INPUTS

STAGES = ("decode", "world", "rectify", "project", "recall", "complete", "encode")
ENCODED = ("depth/image_rect", "obstacles")
ROCKING = 4  # poses, which the rig takes in turn so that its memory holds other returns than its sweep


class Case(NamedTuple):
    width: int
    height: int
    points: int
    distorted: bool = True


class Timing(NamedTuple):
    precision: str
    seconds: dict[str, list[float]]  # of each stage, and "total"
    cpu_s: float  # a frame
    peak_mb: float


def time_case(case: Case, settings: Settings, precision: str, seconds: float) -> Timing:
    """In a process of its own, so that the peak of memory is this case's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, case, _scene(case), settings, precision, seconds).result()


def _rocked(index: int) -> np.ndarray:
    phase = 2 * np.pi * index / ROCKING
    return from_euler((0.02 * np.sin(phase), 0, 0), pitch=0.004 * np.cos(phase) + 0.001 * np.sin(phase))


@cache
def _scene(case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A small image, whole sweeps, and lidar_from_camera."""
    drive = SimulatedDrive(size=(640, 640 * case.height // case.width), focal=0.59 * 640)
    rings = int(np.clip(np.sqrt(case.points / 30), 8, 128))
    beams = lidar.rings(np.linspace(-24, 2.5, rings), 360 * rings / case.points)
    sweeps = [lidar.scan(drive.world, drive.base_from_lidar @ _rocked(index), beams) for index in range(ROCKING)]
    return (
        drive.render(START_NS)[0],
        np.array(sweeps, np.float32),
        invert(drive.base_from_lidar) @ drive.base_from_camera,
    )


def _measure(case: Case, scene: tuple[np.ndarray, ...], settings: Settings, precision: str, seconds: float) -> Timing:
    cv2.setNumThreads(1)  # both as the node does
    keep_freed_frames()
    (small, sweeps, lidar_from_camera), size, focal = scene, (case.width, case.height), 0.59 * case.width
    clouds, rgb = np.zeros(sweeps.shape[:2], LAYOUTS["xyzirc"]), cv2.resize(small, size)
    clouds["x"], clouds["y"], clouds["z"] = sweeps.transpose(2, 0, 1)
    K = np.array([[focal, 0, case.width / 2], [0, focal, 0.4 * case.height], [0, 0, 1]])
    calibration = Calibration.of(size, K, D=(-0.02 * case.distorted, 0, 0, 0, 0))
    engine = Engine(settings.updated({"lidar.deskewed": True}), INPUTS)
    pipeline = engine.pipeline = Pipeline(settings, precision)
    engine.intake.add("tf_static", messages.transforms(0, [("lidar", "optical", lidar_from_camera)]), 0)
    engine.intake.add("camera_info", messages.camera_info(messages.header(0, "optical"), calibration), 0)
    laps: dict[str, list[float]] = defaultdict(list)
    indices, outer = itertools.count(), Stopwatch()

    def serve() -> dict[str, float]:
        index = next(indices)
        stamp_ns, now_s = START_NS + index * PERIOD_NS, index / 10
        engine.intake.add("tf", messages.transforms(stamp_ns, [("odom", "lidar", _rocked(index))]), now_s)
        engine.intake.add("image", messages.image(messages.header(stamp_ns, "optical"), rgb, "bgr8"), now_s)
        outer.start()
        engine.intake.add("points", messages.cloud(messages.header(stamp_ns, "lidar"), clouds[index % ROCKING]), now_s)
        outer.lap("cloud")
        (job,) = engine.jobs_of(engine.intake.take(now_s))
        outer.lap("world")
        result = pipeline(job)
        outer.lap("pipeline")
        for name in ENCODED:
            OUTPUTS[name].make(result)
        outer.lap("encode")
        total_s = sum(outer.laps_s.values())
        stages = outer.laps_s | pipeline.stopwatch.laps_s
        return stages | {"decode": stages["cloud"] + stages["decode"], "total": total_s}

    for _ in range(3 + round(10 * settings.memory.seconds)):
        serve()
    end, cpu_before = time.perf_counter() + seconds, time.process_time()
    while time.perf_counter() < end or len(laps["total"]) < 10:
        for stage, lap in serve().items():
            laps[stage].append(lap)
    peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return Timing(
        pipeline.completer.precision,
        dict(laps),
        (time.process_time() - cpu_before) / len(laps["total"]),
        peak_kb / 1000,
    )
