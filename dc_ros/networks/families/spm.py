"""Spatial propagation models: a first depth is refined by repeated averaging, anchored at the returns."""

import torch
from torch import Tensor

from dc_ros.networks.families.blocks import Family, Inputs, Prediction, UNet
from dc_ros.networks.maps import sample, window

STEPS = 4


class Convolutional(Family):
    """Fixed 3x3 neighbours and fixed affinities. `guide` is the channels that steer a step."""

    def __init__(self, guide: int = 9) -> None:
        super().__init__()
        self.net = UNet(5, 2 + guide)

    def neighbours(self, depth: Tensor, guide: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """Their depths, and the logits of their affinities."""
        return window(depth)[:, 0], guide

    def propagate(self, depth: Tensor, guide: Tensor, sparse: Tensor, anchor: Tensor) -> Tensor:
        depth = depth.lerp(sparse, anchor)
        for step in range(STEPS):
            values, logits = self.neighbours(depth, guide, step)
            depth = (values * logits.softmax(1)).sum(1, keepdim=True).lerp(sparse, anchor)
        return depth

    def predict(self, inputs: Inputs) -> Prediction:
        first, confidence, guide = self.net(inputs.fused).tensor_split([1, 2], 1)
        # A return may have seen past an edge, so how firmly it anchors is learned.
        return self.propagate(first, guide, inputs.sparse, inputs.mask * (confidence + 2).sigmoid()), {
            "first_depth": first
        }


class NonLocal(Convolutional):
    """Four neighbours wherever the network points, and the cell itself."""

    def __init__(self) -> None:
        super().__init__(4 + 4 + 5)

    def neighbours(self, depth: Tensor, guide: Tensor, step: int) -> tuple[Tensor, Tensor]:
        across, down, logits = guide.split([4, 4, 5], 1)
        rows, columns, turn = (torch.arange(size, device=depth.device) for size in (*depth.shape[2:], 4))
        angle = turn[:, None, None] * torch.pi / 2
        u, v = columns + 2 * angle.cos() + 4 * across, rows[:, None] + 2 * angle.sin() + 4 * down
        return torch.cat([depth, sample(depth, u.flatten(1, 2), v.flatten(1, 2)).reshape(across.shape)], 1), logits


class Dynamic(Convolutional):
    """Neighbours at two distances, and at each step a new attention between them and the cell itself."""

    def __init__(self) -> None:
        super().__init__(9 + 3 * STEPS)

    def neighbours(self, depth: Tensor, guide: Tensor, step: int) -> tuple[Tensor, Tensor]:
        affinities, attention = guide[:, :9].softmax(1), guide[:, 9 + 3 * step : 12 + 3 * step]
        near, far = ((window(depth, 3, dilation)[:, 0] * affinities).sum(1, keepdim=True) for dilation in (1, 3))
        return torch.cat([depth, near, far], 1), attention
