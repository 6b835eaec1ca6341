"""A rolling pool of crops. Making a crop costs more than a step on it, so each is drawn several times.

What the pool holds at a step follows from the seed alone, which is why a run resumes exactly.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from dc_ros.completion.frame import Frame
from dc_ros.completion.inputs import Reader
from dc_ros.learning.recipe import Recipe
from dc_ros.learning.samples import Batch, crops, join

Source = Callable[[np.random.Generator], Iterable[Frame]]
CROPS_PER_FRAME, CROPS_PER_LOT = 4, 12
FIRST_LOTS = 24


@dataclass
class Lots(Dataset):
    source: Source
    recipe: Recipe
    reader: Reader
    rank: int

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng((self.recipe.seed, self.rank, index))
        made: list[Batch] = []
        for _ in range(200):
            for frame in self.source(rng):
                made += crops(frame, CROPS_PER_FRAME, self.recipe.crop, self.recipe.views, self.reader, rng)
            if len(made) >= CROPS_PER_LOT:
                return join(made[:CROPS_PER_LOT])
        raise ValueError("hardly any frame of this data has both returns and a truth")


def batches(
    source: Source,
    recipe: Recipe,
    reader: Reader,
    first_step: int,
    device: torch.device,
    workers: int = 0,
    rank: int = 0,
) -> Iterator[Batch]:
    def lots_by(step: int) -> int:
        return min(FIRST_LOTS, capacity) + int(step * recipe.batch / recipe.reuse / CROPS_PER_LOT)

    capacity = max(recipe.pool // CROPS_PER_LOT, 1)
    taken = max(lots_by(first_step) - capacity, 0)
    loader = DataLoader(
        Lots(source, recipe, reader, rank),
        batch_size=None,
        sampler=range(taken, lots_by(recipe.steps)),
        num_workers=workers,
        multiprocessing_context="spawn" if workers else None,
        prefetch_factor=6 if workers else None,
        worker_init_fn=_one_thread,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )
    lots, pool = iter(loader), None
    for step in range(first_step, recipe.steps):
        while taken < lots_by(step):
            lot = next(lots)
            pool = pool or Batch(*(_room_for(capacity, part, device) for part in lot))
            for held, part in zip(pool.select(_slot(taken % capacity)), lot, strict=True):
                held.copy_(part, non_blocking=True)
            taken += 1
        assert pool is not None
        rng = np.random.default_rng((recipe.seed, rank, step, 1))
        chosen = torch.from_numpy(rng.integers(min(taken, capacity) * CROPS_PER_LOT, size=recipe.batch))
        yield pool.select(chosen.to(device, non_blocking=True))


def _room_for(lots: int, part: torch.Tensor, device: torch.device) -> torch.Tensor:
    layout = torch.channels_last if part.ndim == 4 else torch.contiguous_format
    return torch.empty((lots * len(part), *part.shape[1:]), dtype=part.dtype, device=device, memory_format=layout)


def _slot(index: int) -> slice:
    return slice(index * CROPS_PER_LOT, (index + 1) * CROPS_PER_LOT)


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(1)
