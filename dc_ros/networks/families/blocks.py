"""What the families share: their inputs, a U-Net's halves, and a head."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dc_ros.completion.features import HIT, QUADRANTS, RGB
from dc_ros.networks.guided import Conv, Estimate, add_upsampled
from dc_ros.networks.maps import rays_of

WIDTHS = (32, 48, 64, 96)  # at a half, a quarter, an eighth and a sixteenth of the grid
Prediction = tuple[Tensor, dict[str, Tensor]]


class Inputs(NamedTuple):
    """On the grid of cells. Depths are logs of the ratio to the frame's typical depth."""

    rgb: Tensor
    sparse: Tensor  # 0 outside the mask
    mask: Tensor
    fill: Tensor  # the returns, interpolated
    rays: Tensor

    @property
    def returns(self) -> Tensor:
        return torch.cat([self.sparse, self.mask], 1)

    @property
    def fused(self) -> Tensor:
        return torch.cat([self.rgb, self.sparse, self.mask], 1)

    @property
    def points(self) -> Tensor:
        return self.rays * self.sparse.exp() * self.mask


class Family(nn.Module):
    """A family implements `predict`: log depth, and whatever else the auxiliary loss should train."""

    def predict(self, inputs: Inputs) -> Prediction:
        raise NotImplementedError

    def forward(self, features: Tensor, reference: Tensor, camera: Tensor) -> Estimate:
        planes = features[:, : RGB + 3].float().contiguous()
        typical = reference.log().mean((1, 2, 3), keepdim=True)
        fill, mask = reference.log() - typical, planes[:, HIT, None]
        sparse = (fill + planes[:, QUADRANTS, None]) * mask
        depth, extras = self.predict(Inputs(planes[:, RGB:], sparse, mask, fill, rays_of(camera, fill)))
        extras = {name: (x + typical).exp() if name.endswith("depth") else x for name, x in extras.items()}
        return Estimate(depth - fill, None, extras)


class Encoder(nn.Module):
    def __init__(self, inputs: int, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        self.stages = nn.ModuleList(nn.Sequential(Conv(a, b, 2), Conv(b, b)) for a, b in pairwise((inputs, *widths)))

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = [x.contiguous(memory_format=torch.channels_last)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]


class Decoder(nn.Module):
    """Gives every level, the finest first."""

    def __init__(self, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.stages = nn.ModuleList(Conv(width, width) for width in widths[:-1])

    def forward(self, skips: list[Tensor]) -> list[Tensor]:
        levels = skips[-1:]
        for level in reversed(range(len(self.stages))):
            levels.insert(0, self.stages[level](add_upsampled(skips[level], self.narrow[level](levels[0]))))
        return levels


class Head(nn.Module):
    """From features at half the grid to maps on the grid, in float32: bf16 is too coarse for depth."""

    def __init__(self, outputs: int = 1, width: int = WIDTHS[0]) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, 4 * outputs, 1)
        nn.init.normal_(self.conv.weight, std=0.01)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return functional.pixel_shuffle(self.conv(x.to(self.conv.weight.dtype)), 2).float()


class UNet(nn.Module):
    def __init__(self, inputs: int, outputs: int = 1, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        self.encoder, self.decoder, self.head = Encoder(inputs, widths), Decoder(widths), Head(outputs, widths[0])

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.decoder(self.encoder(x))[0])
