"""Adapt to a simulated rig unlike any in training, and score on other streets against their true depth.

    python tools/adapt_trial.py FOLDER [options of dc-ros adapt]

The rig's 16-ring LiDAR lies on its side, so its rings run up the image, and no training scan does that.
"""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from dc_ros.cli import main
from dc_ros.evaluation import metrics
from dc_ros.geometry.rigid import from_euler
from dc_ros.recordings.bags import BagWriter
from dc_ros.recordings.replay import Replay
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.stream.settings import Settings


def drive(seed: int, frames: int) -> SimulatedDrive:
    mount, rings = from_euler((-0.2, 0, 1.8), roll=np.pi / 2), np.linspace(-30, 30, 16)
    return SimulatedDrive(
        seed, frames, turn=0.1, size=(640, 320), focal=560, elevations_deg=rings, base_from_lidar=mount
    )


def record(street: SimulatedDrive, path: Path) -> str:
    if not path.exists():
        with closing(BagWriter(path)) as bag:
            for message in street.records(street.topics):
                bag.write(message)
    return str(path)


def true_error(model: str) -> str:
    """Over every pixel within 100 m, trusted or not."""
    rows = []
    for street in (drive(seed, 1) for seed in range(100, 120)):
        (result,) = Replay(street, Settings(model=model)).results()
        truth = street.render(result.job.image.stamp_ns)[1]
        rows.append(metrics.errors(result.completion.depth, np.where(truth < 100, truth, 0)))
    return "RMSE {rmse_mm:.0f} mm, MAE {mae_mm:.0f} mm".format(**metrics.mean_of(rows))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    bags = [record(drive(seed, 12), folder / f"street{seed}") for seed in range(15)]
    adapted = str(folder / "adapted.safetensors")
    if main(["adapt", *bags, "--output", adapted, "--force", *sys.argv[2:]]):
        sys.exit(1)
    print(f"true error before: {true_error('base')}\ntrue error after:  {true_error(adapted)}")
