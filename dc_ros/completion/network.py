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

from dc_ros.completion.prefill import CANDIDATES, FEATURES, FROM_ABOVE, FROM_BELOW

LEAST_SIGMA = 0.002  # relative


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
    """Works on blocks of 2x2 cells. `widths` and `depths` are each level's channels and encoder convolutions."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int], hidden: int) -> None:
        super().__init__()
        self.stem = nn.Linear(4 * FEATURES, widths[0])
        self.encoder = nn.ModuleList(
            nn.Sequential(*([Conv(widths[level - 1], width, 2)] if level else []), *(Conv(width, width) for _ in range(depth)))
            for level, (width, depth) in enumerate(zip(widths, depths, strict=True))
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.decoder = nn.ModuleList(Conv(width, width) for width in widths[:-1])
        outputs = 4 * (CANDIDATES + 4)
        self.context = nn.Linear(widths[0], hidden or outputs)
        self.local = nn.Linear(4 * FEATURES, hidden or outputs, bias=False)
        self.head = nn.Linear(hidden, outputs) if hidden else None

    def forward(self, features: Tensor, reference: Tensor | None = None, camera: Tensor | None = None) -> Estimate:
        batch, _, rows, columns = features.shape
        # Matrix products take either layout for free: planar in, channels-last inside, planar out.
        planes = features.flatten(2)
        x = _product(planes.mT, self.stem.weight.T, self.stem.bias).relu_()
        x = x.view(batch, rows, columns, -1).permute(0, 3, 1, 2)
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        for level in reversed(range(len(self.decoder))):
            x = self.decoder[level](add_upsampled(skips[level], self.narrow[level](x)))
        head = _product(self.context.weight, x.flatten(2), self.context.bias[:, None])
        head = _product(self.local.weight, planes, head)
        if self.head is not None:
            head = _product(self.head.weight, head.relu_(), self.head.bias[:, None])
        log_ratio, sigma = _blend(head.view(batch, -1, 4, rows, columns), features.view(batch, -1, 4, rows, columns))
        return Estimate(functional.pixel_shuffle(log_ratio, 2), functional.pixel_shuffle(sigma, 2))


def _product(left: Tensor, right: Tensor, plus: Tensor) -> Tensor:
    batch = len(left) if left.ndim == 3 else len(right)
    return torch.baddbmm(plus, left.expand(batch, -1, -1), right.expand(batch, -1, -1))


def _blend(head: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    head, candidates = head.float(), features[:, :CANDIDATES].float()
    weights = head[:, : CANDIDATES + 1].softmax(1)[:, :CANDIDATES]  # the rest goes to the reference, at 0
    residual, noise, doubt = head[:, CANDIDATES + 1 :].unbind(1)
    weighted = weights * candidates
    mean = weighted.sum(1)
    spread = ((weighted * candidates).sum(1) - mean * mean).clamp(min=0)
    variance = (2 * noise - 7).clamp(max=2).exp() + doubt.sigmoid() * spread.detach()
    return mean + 0.02 * residual, (variance + LEAST_SIGMA**2).sqrt()


def geometric_sigma(features: Tensor, log_ratio: Tensor) -> Tensor:
    """Sigma for a model that predicts none.

    It grows as the surfaces above and below disagree, and as the estimate strays from both.
    """
    candidates = functional.pixel_shuffle(features[:, : 4 * (FROM_BELOW + 1)].float(), 2)
    above, below = candidates[:, FROM_ABOVE, None], candidates[:, FROM_BELOW, None]
    step = candidates[:, :4].amax(1, keepdim=True) - candidates[:, :4].amin(1, keepdim=True)
    astray = torch.minimum((log_ratio - above).abs(), (log_ratio - below).abs())
    return 0.005 + 0.5 * torch.minimum(step, (above - below).abs()) + torch.minimum(astray, log_ratio.abs() + step)
