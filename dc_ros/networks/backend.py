"""Completing with torch: for the families, CUDA, 16-bit floats, and modules that are not in a file."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from torch import nn

from dc_ros.completion.inputs import all_features
from dc_ros.completion.network import Estimate, Network
from dc_ros.completion.prefill import Grid
from dc_ros.networks import weights
from dc_ros.networks.devices import choose_device, has_bf16
from dc_ros.networks.guided import Conv, GuidedNet, reader_of

TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


class TorchNetwork(Network):
    # Another thread may do the completing. With a second team left here, OpenMP would sleep between layers.
    @_torch_threads(1)
    def __init__(self, model: Path | nn.Module, device: str, precision: str, threads: int) -> None:
        self.device, self._threads = str(choose_device(device)), threads
        module = copy.deepcopy(model).eval() if isinstance(model, nn.Module) else weights.load(model).model
        self.parameters = sum(tensor.numel() for tensor in module.parameters())
        self.reader = reader_of(module)
        if precision != "auto":
            self.precision = precision
        elif isinstance(module, GuidedNet):
            self.precision = "fp16" if self.device != "cpu" else "bf16" if has_bf16() else "fp32"
        for part in list(module.modules()):
            if isinstance(part, Conv):
                part.fold()
        # A family keeps its depths and geometry in float32, so only its layers take 16 bits, as in training.
        self._mixed = self.precision != "fp32" and not isinstance(module, GuidedNet)
        self._type = torch.float32 if self._mixed else TYPES[self.precision]
        self._module = module.to(self.device, self._type, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, grid: Grid) -> Estimate:
        mixed = torch.autocast(torch.device(self.device).type, TYPES[self.precision]) if self._mixed else nullcontext()
        with _torch_threads(self._threads), mixed:
            features = torch.from_numpy(all_features(grid))[None].to(self.device)
            features = features.to(self._type, memory_format=torch.channels_last)
            reference = torch.from_numpy(grid.reference)[None, None].to(self.device)
            maps = self._module(features, reference, torch.from_numpy(grid.camera)[None].to(self.device))[:2]
            return Estimate(*(x[0, 0].float().contiguous().cpu().numpy() for x in maps if x is not None))
