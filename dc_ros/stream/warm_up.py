"""One made-up frame through every stage, so that the first real one does not wait for the compiler."""

import numpy as np

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.projection import unproject
from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_cloud
from dc_ros.rig.mounting import Compensation, Motion, Mount
from dc_ros.stream.intake import Job
from dc_ros.stream.outputs import LAYOUTS, OUTPUTS
from dc_ros.stream.pipeline import Pipeline
from dc_ros.stream.settings import Settings


def wall_job(width: int, height: int, points: int, focal: float) -> Job:
    """A wall 10 m ahead that fills the view, scanned in rings."""
    K = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
    rings = min(int(np.sqrt(points / 8)), height)
    u, v = np.meshgrid(np.linspace(0, width - 1, points // rings), np.linspace(0, height - 1, rings))
    cloud = np.zeros(u.size, LAYOUTS["xyzirc"])
    cloud["x"], cloud["y"], cloud["z"] = unproject(u.ravel(), v.ravel(), np.full(1, 10.0), K).T
    header = messages.header(1, "camera")
    image = messages.image(header, np.full((height, width, 3), 128, np.uint8), "bgr8")
    calibration, mount = Calibration.of((width, height), K), Mount("camera", np.eye(4))
    return Job(
        image, decode_cloud(messages.cloud(header, cloud)), calibration, False, mount, Motion(Compensation.OFF), 0.0
    )


def warm_up(pipeline: Pipeline) -> None:
    lenient = Settings(depth_max_sigma=1)
    result = pipeline.complete(pipeline.project(wall_job(128, 96, 2000, 100), lenient), lenient)
    for output in OUTPUTS.values():
        output.make(result)
