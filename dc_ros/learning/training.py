"""A training run: checkpoints, curves, pictures, and several processes under torchrun."""

import io
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from dc_ros.files import plain_link, replacing
from dc_ros.learning.learner import Learner
from dc_ros.learning.pool import Source, batches
from dc_ros.learning.recipe import Recipe
from dc_ros.learning.samples import Batch
from dc_ros.networks import weights
from dc_ros.networks.guided import GuidedNet
from dc_ros.stream import pictures

CHECKPOINT_S = 60
CURVE_STEPS = 50


def train(
    architecture: dict[str, Any], recipe: Recipe, source: Source, output: Path, device: torch.device, workers: int
) -> None:
    """Writes the weights to `output`. Curves and the checkpoint go in a folder of its name, and resume from it."""
    folder, identity = run_folder(output), json.dumps([architecture, asdict(recipe)])
    with _process_group(device) as (rank, device), ExitStack() as stack:
        torch.manual_seed(recipe.seed)
        learner = Learner(first_model(architecture, recipe), recipe, device)
        first = _resume(learner, folder / "checkpoint.pt", identity, rank)
        board = stack.enter_context(_board(folder, first)) if rank == 0 else None
        saved_s, saved = time.monotonic(), first

        @stack.push
        def say_what_is_kept(error: type[BaseException] | None, *_: object) -> None:
            if error and board:
                logging.warning(f"stopped early: {saved} of {recipe.steps} steps are kept in {folder}, to resume from")

        stream = batches(source, recipe, learner.reader, first, device, workers, rank)
        with tqdm(stream, "training", recipe.steps, initial=first, disable=rank > 0, unit="step", mininterval=1) as bar:
            for step, batch in enumerate(bar, first):
                losses = learner.step(batch, step / recipe.steps)
                due = time.monotonic() > saved_s + CHECKPOINT_S or step + 1 == recipe.steps
                if board is None or not (due or step % CURVE_STEPS == 0):
                    continue
                values = {name: float(value) for name, value in losses.items()}
                if not np.isfinite(list(values.values())).all():
                    raise ValueError(f"training diverged at step {step} ({values}); lower the recipe's learning_rate")
                bar.set_postfix(values, refresh=False)
                for name, value in values.items():
                    board.add_scalar(f"loss/{name}", value, step)
                if due:
                    state = io.BytesIO()  # torch would report a full disk as an obscure RuntimeError
                    torch.save({"identity": identity, "step": step + 1, "learner": learner.state_dict()}, state)
                    with replacing(folder / "checkpoint.pt") as temporary:
                        temporary.write_bytes(state.getbuffer())
                    board.add_image("image, pre-fill, depth, truth", _picture(learner, batch), step, dataformats="HWC")
                    saved_s, saved = time.monotonic(), step + 1
        if board:
            if recipe.history_only:
                _restore_single_frame(learner.model.cpu(), first_model(architecture, recipe))
            weights.save(weights.Weights(learner.model, architecture, asdict(recipe)), output)


def first_model(architecture: dict[str, Any], recipe: Recipe) -> nn.Module:
    model = weights.build(architecture)
    if recipe.history_only and not (recipe.start and architecture.get("history")):
        raise ValueError("history_only needs base or tiny, weights to start from, and the simulator's histories")
    if recipe.start:
        start = weights.load(recipe.start)
        if {**start.architecture, "history": None} != {**architecture, "history": None}:
            raise ValueError(f"{recipe.start} holds {start.architecture}, and cannot be the start of {architecture}")
        model.load_state_dict(start.model.state_dict())
    return model


@torch.no_grad()
def _restore_single_frame(tuned: nn.Module, start: nn.Module) -> None:
    assert isinstance(tuned, GuidedNet)
    masks = tuned.history_masks()
    for tensor, first in zip(tuned.parameters(), start.parameters(), strict=True):
        tensor.copy_(tensor.where(masks[tensor], first) if tensor in masks else first)


def run_folder(output: Path) -> Path:
    return output.with_suffix(".run")


@contextmanager
def _board(folder: Path, first: int) -> Iterator[SummaryWriter]:
    folder.mkdir(parents=True, exist_ok=True)
    with plain_link(folder) as link, SummaryWriter(str(link), purge_step=first) as board:
        yield board


@contextmanager
def _process_group(device: torch.device) -> Iterator[tuple[int, torch.device]]:
    if "WORLD_SIZE" not in os.environ:
        yield 0, device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), device
    finally:
        distributed.destroy_process_group()


def _resume(learner: Learner, path: Path, identity: str, rank: int) -> int:
    found = [torch.load(path, "cpu", weights_only=True) if rank == 0 and path.exists() else None]
    if distributed.is_initialized():  # other machines need no shared disk
        distributed.broadcast_object_list(found)
    if found[0] is None:
        return 0
    if found[0]["identity"] != identity:
        raise ValueError(f"{path} is from another recipe or model: {found[0]['identity']}. Choose another --output")
    learner.load_state_dict(found[0]["learner"])
    return int(found[0]["step"])


@torch.no_grad()
def _picture(learner: Learner, batch: Batch) -> np.ndarray:
    batch = batch.select(slice(4))
    learner.model.eval()
    given = learner.predict(batch, learner.model)
    learner.set_training()
    assert given.image is not None
    image, *depths = (
        torch.cat(list(x), 2).cpu().numpy() for x in (given.image, batch.reference, given.depth, given.truth)
    )
    rgb = (255 * image.transpose(1, 2, 0) ** 2).astype(np.uint8)
    return np.vstack([rgb, *(pictures.colourise(depth[0], (0.3, 6)) for depth in depths)])
