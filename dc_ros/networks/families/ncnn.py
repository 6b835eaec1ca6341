"""Normalized CNN: weighted averages that carry a confidence, over several scales."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dc_ros.networks.families.blocks import Family, Inputs, Prediction


class NormalizedConv(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, size, size))

    def forward(self, x: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
        weight = self.weight.flatten(1).mul(3).softmax(1).view_as(self.weight)  # positive, and summing to 1
        with torch.autocast(x.device.type, enabled=False):
            total, support = functional.conv2d(torch.cat([x * confidence, confidence]), weight, padding="same").chunk(2)
        return total / (support + 1e-10), support


class NCNN(Family):
    SCALES = 4

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = NormalizedConv(1, 4, 5), NormalizedConv(4, 1, 1)
        self.down = nn.ModuleList(NormalizedConv(4, 4, 5) for _ in range(self.SCALES))
        self.up = nn.ModuleList(NormalizedConv(8, 4, 3) for _ in range(self.SCALES - 1))

    def predict(self, inputs: Inputs) -> Prediction:
        x, confidence = self.down[0](*self.first(inputs.sparse, inputs.mask))
        skips = []
        for layer in self.down[1:]:
            skips.append((x, confidence))
            confidence, surest = functional.max_pool2d(confidence, 2, return_indices=True)
            x, confidence = layer(x.flatten(2).gather(2, surest.flatten(2)).view_as(surest), confidence / 4)
        for layer, fine in zip(self.up, reversed(skips), strict=True):
            coarse = (functional.interpolate(part, fine[0].shape[2:]) for part in (x, confidence))
            x, confidence = layer(*(torch.cat(pair, 1) for pair in zip(fine, coarse, strict=True)))
        return self.last(x, confidence)[0], {}
