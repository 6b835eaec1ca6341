"""Learning from point clouds: the returns are encoded as an unordered set before they meet the image."""

import torch
from torch import Tensor, nn

from dc_ros.networks.families.blocks import Family, Inputs, Prediction, UNet


class PointEncoder(nn.Module):
    """PointNet: one MLP for every point, and a maximum over all of them as context."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.each = nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.own, self.context = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, points: Tensor, mask: Tensor) -> Tensor:
        """[batch, points, 4] of x, y, z and log z, and [batch, points, 1] of which are there."""
        features = self.each(points) * mask
        return (self.own(features) + self.context(features.amax(1, keepdim=True))) * mask


class LfPC(Family):
    def __init__(self) -> None:
        super().__init__()
        self.cloud, self.net = PointEncoder(), UNet(5 + 16)

    def predict(self, inputs: Inputs) -> Prediction:
        points = torch.cat([inputs.points, inputs.sparse], 1).flatten(2).mT
        features = self.cloud(points, inputs.mask.flatten(2).mT).mT.unflatten(2, inputs.mask.shape[2:])
        return self.net(torch.cat([inputs.fused, features], 1)), {}
