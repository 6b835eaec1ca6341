"""A patch discriminator between true and completed depth."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dc_ros.learning.losses.loss_input import LossInput


class Adversarial(nn.Module):
    """The discriminator descends this loss. The gradient is reversed on its way to the model, which so ascends it."""

    def __init__(self) -> None:
        super().__init__()
        self.discriminator: nn.Module = nn.Sequential(
            nn.Conv2d(1, 16, 4, 2), nn.LeakyReLU(0.2), nn.Conv2d(16, 32, 4, 2), nn.LeakyReLU(0.2), nn.Conv2d(32, 1, 1)
        )

    def forward(self, given: LossInput) -> Tensor:
        reversed_depth = 2 * given.depth.detach() - given.depth
        real, fake = self.discriminator(
            torch.cat([given.target.log() * given.known, reversed_depth.log() * given.known])
        ).chunk(2)
        return functional.softplus(-real).mean() + functional.softplus(fake).mean()
