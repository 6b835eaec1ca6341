"""Time and memory of the pipeline's stages, on a simulated street of any size."""

import multiprocessing
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import invert
from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_cloud
from dc_ros.rig.mounting import Compensation, Motion, Mount
from dc_ros.sim import lidar
from dc_ros.sim.drive import START_NS, SimulatedDrive
from dc_ros.stream.intake import Job
from dc_ros.stream.outputs import LAYOUTS, OUTPUTS
from dc_ros.stream.pipeline import Pipeline
from dc_ros.stream.settings import Settings

STAGES = ("decode", "rectify", "project", "pre-fill", "network", "mask", "encode")
ENCODED = ("depth/image_rect", "obstacles")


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


@cache
def _scene(case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A small image, a whole sweep, and camera_from_lidar."""
    drive = SimulatedDrive(size=(640, 640 * case.height // case.width), focal=0.59 * 640)
    rings = int(np.clip(np.sqrt(case.points / 30), 8, 128))
    beams = lidar.rings(np.linspace(-24, 2.5, rings), 360 * rings / case.points)
    points = lidar.scan(drive.world, drive.base_from_lidar, beams)
    return drive.render(START_NS)[0], points.astype(np.float32), invert(drive.base_from_camera) @ drive.base_from_lidar


def _measure(case: Case, scene: tuple[np.ndarray, ...], settings: Settings, precision: str, seconds: float) -> Timing:
    cv2.setNumThreads(1)  # as the node does
    (rgb, points, camera_from_lidar), size, focal = scene, (case.width, case.height), 0.59 * case.width
    cloud, header = np.zeros(len(points), LAYOUTS["xyzirc"]), messages.header(1, "camera")
    cloud["x"], cloud["y"], cloud["z"] = points.T
    K = np.array([[focal, 0, case.width / 2], [0, focal, 0.4 * case.height], [0, 0, 1]])
    calibration = Calibration.of(size, K, D=(-0.02 * case.distorted, 0, 0, 0, 0))
    image, message = messages.image(header, cv2.resize(rgb, size), "bgr8"), messages.cloud(header, cloud)
    placed = Mount("camera", camera_from_lidar), Motion(Compensation.DONE, twist=np.ones(6))
    pipeline = Pipeline(settings, "image_raw", precision)
    laps: dict[str, list[float]] = defaultdict(list)

    def serve() -> dict[str, float]:
        began = time.perf_counter()
        sweep = decode_cloud(message)
        decode_s = time.perf_counter() - began
        result = pipeline(Job(image, sweep, calibration, False, *placed, 0))
        pipeline.stopwatch.laps_s["decode"] += decode_s
        for name in ENCODED:
            OUTPUTS[name].make(result)
        pipeline.stopwatch.lap("encode")
        outer, inner = pipeline.stopwatch.laps_s, pipeline.completer.stopwatch.laps_s
        return (
            outer
            | inner
            | {"mask": outer["complete"] - inner["pre-fill"] - inner["network"], "total": sum(outer.values())}
        )

    for _ in range(3):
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
