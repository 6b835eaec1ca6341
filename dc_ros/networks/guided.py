"""The guided network: a U-Net that chooses among the pre-fill's candidates.

It predicts weights, not metres. Where it wavers between two surfaces their spread raises sigma,
so depth that hangs in mid-air is not trusted.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dc_ros.completion.blend import CHANNELS, PARALLAX, blend, cost_of, faith_in_parallax
from dc_ros.completion.features import CANDIDATES, COMPARED, COSTS, FEATURES, MISMATCH, SINGLE
from dc_ros.completion.inputs import Reader
from dc_ros.completion.prefill import CELLS_PER_RADIAN


class Estimate(NamedTuple):
    """What every model returns, as [batch, 1, rows, columns] of cells."""

    log_ratio: Tensor  # log(depth / reference)
    sigma: Tensor | None = None  # relative to depth
    extras: dict[str, Tensor] | None = None  # for losses


class Conv(nn.Module):
    """3x3 convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x)).relu_()

    def fold(self) -> None:
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.conv, self.norm = nn.utils.fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


def add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    return fine + functional.interpolate(coarse, scale_factor=2.0)[..., : fine.shape[2], : fine.shape[3]]


class GuidedNet(nn.Module):
    """Works on blocks of 2x2 cells. `widths` and `depths` are each level's channels and encoder convolutions.

    With `history` it trains on, and is given, past returns and the previous image.
    """

    def __init__(
        self,
        widths: Sequence[int],
        depths: Sequence[int],
        cells_per_radian: int = CELLS_PER_RADIAN,
        history: bool = False,
    ) -> None:
        super().__init__()
        self.cells_per_radian, self.history = cells_per_radian, history
        self.stem = nn.Conv2d(FEATURES, widths[0], 2, 2)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                *([Conv(widths[level - 1], width, 2)] if level else []), *(Conv(width, width) for _ in range(depth))
            )
            for level, (width, depth) in enumerate(zip(widths, depths, strict=True))
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.decoder = nn.ModuleList(Conv(width, width) for width in widths[:-1])
        self.context, self.local = (
            nn.Conv2d(widths[0], 4 * CHANNELS, 1),
            nn.Conv2d(FEATURES, 4 * CHANNELS, 2, 2, bias=False),
        )

    def history_masks(self) -> dict[Tensor, Tensor]:
        """Which weights make no difference to a single frame: they read a history's features, or weigh its parallax."""
        tensors = self.stem.weight, self.local.weight, *self.context.parameters()
        masks = {tensor: torch.zeros_like(tensor, dtype=torch.bool) for tensor in tensors}
        for tensor in tensors[:2]:
            masks[tensor][:, SINGLE:] = True
        for tensor in tensors[1:]:
            masks[tensor][4 * PARALLAX :] = True
        return masks

    def forward(self, features: Tensor, reference: Tensor | None = None, camera: Tensor | None = None) -> Estimate:
        x, skips = self.stem(features).relu_(), []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        for level in reversed(range(len(self.decoder))):
            x = self.decoder[level](add_upsampled(skips[level], self.narrow[level](x)))
        return Estimate(*blend_maps(self.context(x).add_(self.local(features)), features))


def blend_maps(head: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    """Log ratio and sigma. `head` has half the rows and columns of `features`, and four times CHANNELS."""
    outputs, candidates = list(_channels(functional.pixel_shuffle(head, 2))), _channels(features[:, :CANDIDATES])
    faith, compared, costs = (
        faith_in_parallax(outputs),
        [candidates[k] for k in COMPARED],
        _channels(features[:, COSTS:MISMATCH]),
    )
    for k, candidate in enumerate(candidates):
        outputs[k] = outputs[k] - faith * cost_of(candidate, compared, costs)
    log_ratio, variance = blend(outputs, candidates)
    return log_ratio, variance.sqrt()


def _channels(x: Tensor) -> tuple[Tensor, ...]:
    """Each is a contiguous [batch, 1, rows, columns]."""
    return x.transpose(0, 1).contiguous().float().unsqueeze(2).unbind()


def reader_of(model: nn.Module) -> Reader:
    """The input that a model trains and runs on."""
    return Reader(model.cells_per_radian, model.history) if isinstance(model, GuidedNet) else Reader()
