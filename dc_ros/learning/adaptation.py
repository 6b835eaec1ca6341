"""Fine-tuning on a user's own sweeps, with no ground truth."""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from dc_ros.completion.completer import DepthCompleter
from dc_ros.completion.frame import Frame
from dc_ros.evaluation.held_out import Sweep
from dc_ros.evaluation.scores import Scores
from dc_ros.learning.learner import Learner
from dc_ros.learning.pool import batches
from dc_ros.learning.recipe import Recipe
from dc_ros.learning.samples import join
from dc_ros.sim.frames import RealSweep, random_frames

KEPT_APART = 0.2
# At a higher rate, minutes are enough to learn a few streets by heart.
RECIPE = Recipe(steps=10**7, batch=4, learning_rate=1.5e-4, reuse=3, pool=600, data="adaptation")
# Held-out returns alone would let the network forget edges, sky and sigma, so simulated crops stay in the mix.
REHEARSAL = replace(RECIPE, batch=4, reuse=12, pool=1200, seed=1)
OWN_LIDAR_SHARE = 0.75
WITH_HISTORY_SHARE, PAST_SWEEPS = 0.6, 9


class Split(NamedTuple):
    training: list[Sweep]
    validation: list[Sweep]


def split(sweeps: list[Sweep]) -> Split:
    """By drive where there are enough. Otherwise the end of each is kept apart, behind a gap."""
    if len(sweeps) < 8:
        raise ValueError(f"adapting needs at least 8 frames, and there are {len(sweeps)}")
    drives = sorted({sweep.drive for sweep in sweeps})
    if len(drives) >= 1 / KEPT_APART:
        apart = set(drives[2 :: round(1 / KEPT_APART)])
        return Split([s for s in sweeps if s.drive not in apart], [s for s in sweeps if s.drive in apart])
    parts = Split([], [])
    for drive in drives:
        own = [sweep for sweep in sweeps if sweep.drive == drive]
        cut = int(len(own) * (1 - KEPT_APART))
        parts.training.extend(own[: cut - len(own) // 20])
        parts.validation.extend(own[cut:])
    return parts


@dataclass
class SelfSupervised:
    """Frames whose truth is returns that the network is not shown."""

    sweeps: list[Sweep]

    def __call__(self, rng: np.random.Generator) -> list[Frame]:
        index = int(rng.integers(len(self.sweeps)))
        sweep = self.sweeps[index]
        remembers = rng.random() < WITH_HISTORY_SHARE
        # Sweeps that are shown as the past cannot be the truth too.
        first = index if remembers else max(index - 4, 0)
        around = [other for other in self.sweeps[first : index + 5] if sweep.is_near(other)]
        every = int(rng.choice([n for n in (1, 1, 2, 4, 8) if n <= 2 or sweep.ring_count >= 6 * n]))
        if around and rng.random() < 0.5:
            every = 1  # the LiDAR's own density, which is what the node will see
        phase = rng.integers(every)

        def shown(each: Sweep) -> np.ndarray:
            return rng.random(len(each.ring)) > 0.12 if every == 1 else each.ring % every == phase

        frame = sweep.held_out(shown(sweep), around)
        if remembers:
            frame = frame._replace(**sweep.history(self.sweeps[max(index - PAST_SWEEPS, 0) : index], shown))
        frame = frame._replace(truth=_foremost(frame), lidar_origin=frame.lidar_origin if rng.random() < 0.5 else None)
        return [frame] if frame.scorable and np.count_nonzero(frame.sparse) >= 20 else []


def _foremost(frame: Frame) -> np.ndarray:
    """The truth, less the returns right beside a much nearer one: many of those slipped past its edge."""
    assert frame.truth is not None
    returns = np.maximum(frame.sparse, frame.truth)
    nearest = cv2.erode(np.where(returns > 0, returns, np.float32(1e9)), np.ones((5, 9), np.uint8))
    return np.where(frame.truth < 1.15 * nearest, frame.truth, 0)


@dataclass
class Rehearsal:
    """Simulated frames, most of them scanned with the beams of the user's LiDAR, which then have a dense truth."""

    sweeps: list[Sweep]
    remembered: bool

    def __call__(self, rng: np.random.Generator) -> Iterator[Frame]:
        # A beam that met only sky left no point, so the fuller sweeps show more of the pattern.
        drawn = (self.sweeps[index] for index in rng.integers(len(self.sweeps), size=4))
        fullest = max(drawn, key=lambda sweep: len(sweep.points))
        own = RealSweep(fullest.points, fullest.ring, fullest.lidar_origin)
        return random_frames(rng, like=own if rng.random() < OWN_LIDAR_SHARE else None, remembered=self.remembered)


def held_back(start: nn.Module, tuned: nn.Module) -> nn.Module:
    """Weights three quarters of the way, which keep most of what tuning gained and little of what it forgot."""
    between, far = copy.deepcopy(start), tuned.state_dict()
    between.load_state_dict({name: (near.cpu() + 3 * far[name].cpu()) / 4 for name, near in start.state_dict().items()})
    return between


def validate(model: nn.Module, sweeps: list[Sweep], device: str) -> dict[str, float]:
    def frames() -> Iterator[Frame]:
        for index, sweep in enumerate(sweeps):
            later = [other for other in sweeps[index : index + 4] if sweep.is_near(other)]
            # With later sweeps for truth, the whole sweep can be shown, as it is to the node.
            for every, phase in [(1, 0)] if later else [(2, 0), (2, 1)]:
                shown = partial(_rings, every, phase)
                history = sweep.history(sweeps[max(index - PAST_SWEEPS, 0) : index], shown)
                yield sweep.held_out(shown(sweep), later)._replace(**history)

    scores = Scores.of(DepthCompleter(model, device), frames())
    if not scores.rows:
        raise ValueError("too few returns land in the images to hold any out; run dc-ros check")
    return scores.mean


def _rings(every: int, phase: int, sweep: Sweep) -> np.ndarray:
    return sweep.ring % every == phase


def is_better(after: dict[str, float], before: dict[str, float]) -> bool:
    return after["rmse_mm"] < 0.995 * before["rmse_mm"] and after["mae_mm"] < 1.02 * before["mae_mm"]


def fine_tune(model: nn.Module, sweeps: list[Sweep], seconds: float, device: torch.device, recipe: Recipe) -> int:
    """Trains `model` in place until the time is up, and returns the steps taken."""
    learner, step = Learner(model, recipe, device), 0
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eval()  # a few streets must not replace the statistics of thousands
    rehearsal = replace(REHEARSAL, losses=recipe.losses)
    real, simulated = (
        batches(SelfSupervised(sweeps), recipe, learner.reader, 0, device),
        batches(Rehearsal(sweeps, learner.reader.history), rehearsal, learner.reader, 0, device),
    )
    stream = zip(real, simulated, strict=True)
    next(stream)  # fills the pools before the clock starts
    start = time.monotonic()
    with tqdm(desc="adapting", total=round(seconds), unit="s", mininterval=1) as bar:
        for step, parts in enumerate(stream, 1):
            progress = min((time.monotonic() - start) / seconds, 1)
            learner.step(join(parts), progress)
            bar.update(round(progress * seconds) - bar.n)
            if progress == 1:
                return step
    return step
