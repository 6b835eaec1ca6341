"""One model, its optimiser, and a step of training."""

import math

import torch
from torch import Tensor, nn

from dc_ros.completion.features import COLOUR_GAPS, COSTS, RGB, SINGLE
from dc_ros.learning import losses as registry
from dc_ros.learning.losses.loss_input import LossInput
from dc_ros.learning.muon import Muon
from dc_ros.learning.recipe import Recipe
from dc_ros.learning.samples import Batch
from dc_ros.networks.devices import has_bf16
from dc_ros.networks.guided import GuidedNet, reader_of

WARM_UP_SHARE = 0.02
STEPS_BEFORE_CAPTURE = 3


class Learner:
    def __init__(self, model: nn.Module, recipe: Recipe, device: torch.device) -> None:
        self.model, self.recipe, self.device = model.to(device, memory_format=torch.channels_last), recipe, device  # type: ignore[call-overload]
        self.reader = reader_of(model)
        self.losses = {name: registry.build(name) for name in recipe.losses}
        self._trained = nn.ModuleList([model, *(loss for loss in self.losses.values() if isinstance(loss, nn.Module))])
        self._trained.to(device)
        self.set_training()
        self.forward: nn.Module = self.model
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self.forward = nn.parallel.DistributedDataParallel(self.model, find_unused_parameters=True)
        cuda = device.type == "cuda"
        self._bf16 = cuda or has_bf16()
        self._hasty = model.history_masks() if isinstance(model, GuidedNet) and recipe.haste != 1 else {}
        rate = torch.zeros((), device=device)
        matrices, rest = ([p for p in self._trained.parameters() if (p.ndim > 1) == wanted] for wanted in (True, False))
        self.optimisers = [
            Muon([{"params": matrices}], rate, recipe.weight_decay, torch.bfloat16 if self._bf16 else torch.float32),
            torch.optim.AdamW([{"params": rest}], rate, (0.9, 0.98), weight_decay=0, fused=True, capturable=cuda),
        ]
        # So small a network waits on kernel launches, unless its whole step is one CUDA graph.
        self._eager_steps = STEPS_BEFORE_CAPTURE if cuda and self.forward is self.model else math.inf
        self._graph: tuple[torch.cuda.CUDAGraph, Batch, dict[str, Tensor]] | None = None

    def set_training(self) -> None:
        """A model that is tuned keeps its batch norms' statistics, which came from far more data."""
        for module in self._trained.modules():
            module.training = not (self.recipe.start and isinstance(module, nn.BatchNorm2d))

    def step(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Train on a batch, at `progress` from 0 to 1 through the schedule. Returns each loss."""
        rate = self.recipe.learning_rate * min(progress / WARM_UP_SHARE + 0.01, 1, (1 - progress) / 0.7 + 0.003)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"].fill_(rate)
        if self._eager_steps > 0:
            self._eager_steps -= 1
            return self._update(batch)
        if self._graph is None:
            graph, inputs = torch.cuda.CUDAGraph(), Batch(*(part.clone() for part in batch))
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._graph = graph, inputs, self._update(inputs)
        graph, inputs, losses = self._graph
        for held, part in zip(inputs, batch, strict=True):
            held.copy_(part)
        graph.replay()
        return losses

    def state_dict(self) -> list[dict]:
        return [self._trained.state_dict(), *(optimiser.state_dict()["state"] for optimiser in self.optimisers)]

    def load_state_dict(self, state: list[dict]) -> None:
        self._trained.load_state_dict(state[0])
        for optimiser, moments in zip(self.optimisers, state[1:], strict=True):
            optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})

    def predict(self, batch: Batch, model: nn.Module) -> LossInput:
        features = batch.features.to(torch.bfloat16 if self._bf16 else torch.float32, memory_format=torch.channels_last)
        if not self.recipe.images:
            features = features.clone()
            features[:, RGB:COLOUR_GAPS], features[:, COLOUR_GAPS:SINGLE], features[:, COSTS:] = -1, 0, 0
        with torch.autocast(self.device.type, torch.bfloat16, self._bf16, cache_enabled=False):
            log_ratio, sigma, extras = model(features, batch.reference, batch.camera)
        depth = batch.reference * log_ratio.float().clamp(-5, 5).exp()
        image = features[:, RGB:COLOUR_GAPS].float() / 2 + 0.5
        others = {name: (batch.others[:, i], batch.poses[:, i]) for i, name in enumerate(self.recipe.views)}
        return LossInput(depth, batch.truth, image, batch.camera, sigma, extras or {}, others)

    def _update(self, batch: Batch) -> dict[str, Tensor]:
        self._trained.zero_grad()
        given = self.predict(batch, self.forward)
        losses = {name: loss(given) for name, loss in self.losses.items()}
        total = torch.stack([self.recipe.losses[name] * value for name, value in losses.items()]).sum()
        total.backward()
        nn.utils.clip_grad_norm_(self._trained.parameters(), 0.5)
        before = [tensor.detach().clone() for tensor in self._hasty]
        for optimiser in self.optimisers:
            optimiser.step()
        for old, (tensor, mask) in zip(before, self._hasty.items(), strict=True):
            tensor.data.add_((tensor.data - old) * mask, alpha=self.recipe.haste - 1)
        return {name: value.detach() for name, value in losses.items()}
