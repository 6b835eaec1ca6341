"""Sparsity-aware CNN: convolutions that see only observed cells."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dc_ros.networks.families.blocks import Family, Inputs, Prediction


class SparseConv(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__()
        self.conv, self.size = nn.Conv2d(inputs, outputs, size, padding="same", bias=False), size
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.normal_(self.conv.weight, std=inputs**-0.5)  # the sum is divided by a count

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        count = functional.conv2d(mask, mask.new_ones(1, 1, self.size, self.size), padding=self.size // 2)
        return self.conv(x * mask) / count.clamp(min=1) + self.bias[:, None, None], (count > 0).to(mask.dtype)


class SACNN(Family):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(SparseConv(16 if i else 1, 16, size) for i, size in enumerate((11, 7, 5, 3, 3)))
        self.head = nn.Conv2d(16, 1, 1)

    def predict(self, inputs: Inputs) -> Prediction:
        x, mask = inputs.sparse, inputs.mask
        for layer in self.layers:
            x, mask = layer(x, mask)
            x = x.relu()
        return self.head(x).float(), {}
