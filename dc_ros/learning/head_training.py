"""Training the encoder's head. Workers render and encode new scenes all the while, into pools that roll."""

import itertools
import math
import multiprocessing
import time
from collections.abc import Iterator
from multiprocessing.queues import Queue
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dc_ros.files import replacing
from dc_ros.learning.head_network import HeadNetwork
from dc_ros.learning.muon import Muon
from dc_ros.sim.furniture import Furniture
from dc_ros.sim.keyframes import RIGS, random_keyframes
from dc_ros.vision.cues import FARTHEST_M, PLANE, RETURNS, patches_of
from dc_ros.vision.encoder import Encoder
from dc_ros.vision.head import FLOOR, KINDS, LOG_DEPTH, LOG_ERROR, MUCH_NEARER, NEARER, NEARER_WEIGHT, THING

SHAPES = {patches_of(10, 16): 0.5, patches_of(3, 4): 0.33, patches_of(3, 10): 0.12, patches_of(4, 3): 0.05}
WEIGHT_DECAY = 0.05
REPORT_S = 60
FIRST_IMAGES, LEAST_DRAWS = 800, 14  # making an image costs as much as several steps on it, so workers may rest


class Sample(NamedTuple):
    features: Tensor
    rgb: Tensor
    cues: Tensor
    kinds: Tensor
    log_depth: Tensor


class Pool:
    """Samples of one shape."""

    def __init__(self, first: list[np.ndarray], capacity: int, device: torch.device) -> None:
        empty = (
            torch.empty(capacity, *each.shape, dtype=torch.from_numpy(each).dtype, device=device) for each in first
        )
        self._held, self._capacity, self.added = Sample(*empty), capacity, 0

    def add(self, sample: list[np.ndarray]) -> None:
        for held, part in zip(self._held, sample, strict=True):
            held[self.added % self._capacity] = torch.from_numpy(part)
        self.added += 1

    def draw(self, count: int) -> Sample:
        device = self._held.rgb.device
        chosen = torch.randint(min(self.added, self._capacity), (count,), device=device)
        features, rgb, cues, kinds, log_depth = self._held
        parts = features[chosen], rgb[chosen], cues[chosen, torch.randint_like(chosen, RIGS)], kinds[chosen] / 255
        return Sample(*(part.float() for part in (*parts, log_depth[chosen])))


def train(
    network: HeadNetwork,
    furniture: Furniture,
    encoder: Path,
    checkpoint: Path,
    minutes: float,
    device: torch.device,
    workers: int,
    batch: int,
    capacity: int,
    top_rate: float,
    seed: int,
) -> None:
    """It runs for that long, so a faster machine makes a better head."""
    cv2.setNumThreads(0)  # a pool of threads does not survive a fork
    next(_samples(furniture, encoder, (seed, workers)))  # the workers inherit the compiled kernels
    context = multiprocessing.get_context("fork")
    queue = context.Queue(16 * workers)
    processes = [context.Process(target=_work, args=(queue, furniture, encoder, (seed, n))) for n in range(workers)]
    for process in processes:
        process.start()
    try:
        _fit(network.to(device).train(), _batches(queue, batch, capacity, device), checkpoint, 60 * minutes, top_rate)
    finally:
        for process in processes:
            process.kill()


def _samples(furniture: Furniture, folder: Path, seed: tuple[int, int]) -> Iterator[list[np.ndarray]]:
    encoder, rng = Encoder(folder), np.random.default_rng(seed)
    while True:
        patches = list(SHAPES)[rng.choice(len(SHAPES), p=list(SHAPES.values()))]
        for rgb, cues, kinds, depth in random_keyframes(rng, furniture, patches):
            features, log_depth = encoder(rgb, *patches).astype("f2"), np.log(depth.clip(max=2 * FARTHEST_M))
            yield [features, rgb, cues.astype("f2"), np.rint(255 * kinds).astype("u1"), log_depth.astype("f2")]


def _work(queue: Queue, furniture: Furniture, encoder: Path, seed: tuple[int, int]) -> None:
    for sample in _samples(furniture, encoder, seed):
        queue.put(sample)


def _batches(queue: Queue, batch: int, capacity: int, device: torch.device) -> Iterator[tuple[Sample, int]]:
    """With the number of images made so far."""
    pools: dict[tuple[int, int], Pool] = {}
    rng, made = np.random.default_rng(0), 0
    for step in itertools.count():
        wanted = FIRST_IMAGES + step * batch // LEAST_DRAWS - made
        for _ in range(max(min(queue.qsize(), wanted), 8 * batch - made)):
            sample = queue.get(timeout=60)
            if (patches := sample[0].shape[:2]) not in pools:
                pools[patches] = Pool(sample, math.ceil(capacity * SHAPES[patches]), device)
            pools[patches].add(sample)
            made += 1
        shares = [pool.added / made for pool in pools.values()]
        yield _varied(list(pools.values())[rng.choice(len(pools), p=shares)].draw(batch)), made


def _varied(sample: Sample) -> Sample:
    """Colours change, so that the head leans on the encoder. Cues go missing, as they do on a robot."""
    rgb, cues = sample.rgb, sample.cues
    mixing = torch.eye(3, device=rgb.device) + 0.15 * torch.randn(len(rgb), 3, 3, device=rgb.device)
    rgb = (rgb.flatten(1, 2) @ mixing).view_as(rgb).clamp_(0, 255)
    chance = torch.rand(len(rgb), 1, 1, 1, device=rgb.device)
    cues[:, PLANE:RETURNS] *= chance > 0.08
    cues[:, RETURNS:] *= chance > 0.12
    return sample._replace(rgb=rgb, cues=cues)


def _fit(
    network: HeadNetwork, batches: Iterator[tuple[Sample, int]], checkpoint: Path, seconds: float, top_rate: float
) -> None:
    weights = list(network.parameters())
    device, matrices = weights[0].device, [each for each in weights if each.ndim > 1 and each.shape[1] > 1]
    on_gpu, rate = device.type == "cuda", torch.tensor(0.0, device=device)
    others = [each for each in weights if not any(each is matrix for matrix in matrices)]
    optimisers = (
        Muon([{"params": matrices}], rate, WEIGHT_DECAY, torch.bfloat16 if on_gpu else torch.float32),
        torch.optim.AdamW(others, rate, weight_decay=0, capturable=on_gpu, foreach=on_gpu),
    )
    started, reports, total = time.monotonic(), 0, torch.zeros(4, device=device)
    for step, (sample, made) in zip(itertools.count(1), batches):
        done = (time.monotonic() - started) / seconds
        rate.fill_(top_rate * min(step / 100, 1, max(1 - done, 0) / 0.6))
        with torch.autocast(device.type, torch.bfloat16, enabled=on_gpu):
            answer = network(*sample[:3])
        losses = losses_of(answer, sample)
        network.zero_grad()
        losses.sum().backward()
        for optimiser in optimisers:
            optimiser.step()
        total.lerp_(losses.detach(), max(1 / step, 0.01))
        if done >= 1 or done * seconds > (reports + 1) * REPORT_S:
            reports += 1
            figures = "kinds {:.3f}, depth {:.3f}, error {:.3f}, nearer {:.3f}".format(*total.tolist())
            print(f"step {step}, {made} images: {figures}", flush=True)
            with replacing(checkpoint) as temporary:
                torch.save(network.state_dict(), temporary)
        if done >= 1:
            return


def losses_of(answer: Tensor, sample: Sample) -> Tensor:
    """Of the kinds, the depth, its error, and `nearer`."""
    kinds, cues, truth = sample.kinds, sample.cues, sample.log_depth[:, 0]
    floor, thing = kinds[:, FLOOR : FLOOR + 1], kinds[:, THING : THING + 1]
    # Small things on the floor are all outline, and they matter most.
    outline = functional.interpolate(functional.max_pool2d(floor, 4) * functional.max_pool2d(thing, 4), scale_factor=4)[
        :, 0
    ]
    entropy = functional.cross_entropy(answer[:, :KINDS], kinds, reduction="none") + torch.xlogy(kinds, kinds).sum(1)

    # Without a plane or a return there is no scale to learn.
    has_returns = cues[:, RETURNS + 2] > 0
    solid = (truth < math.log(FARTHEST_M)) & (has_returns | (cues[:, PLANE + 2] > 0))
    weight, miss = solid * (1 + 2 * thing[:, 0] * (truth < math.log(4))), (answer[:, LOG_DEPTH] - truth).abs()
    log_error = answer[:, LOG_ERROR]
    surprise = (miss.detach() + 0.003) * (-log_error).exp() + log_error

    nearer = (truth < cues[:, RETURNS] + math.log(MUCH_NEARER)) * thing[:, 0]
    missed = functional.binary_cross_entropy_with_logits(answer[:, NEARER], nearer, reduction="none")
    missed = missed * (1 + (NEARER_WEIGHT - 1) * nearer) * (cues[:, RETURNS + 2] / 2) ** 2  # it matters between beams
    depth = (weight * (miss + 0.1 * (miss + 0.01).log())).mean()
    parts = (
        2 * (entropy * (1 + 4 * outline)).mean(),
        depth,
        0.05 * (solid * surprise).mean(),
        4 * missed.mean(),
    )
    return torch.stack(parts)
