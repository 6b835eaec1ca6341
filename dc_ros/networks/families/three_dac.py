"""3D-aware convolution: features mix between returns that are near in space, not in the image."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dc_ros.networks.families.blocks import WIDTHS, Decoder, Encoder, Family, Head, Inputs, Prediction
from dc_ros.networks.maps import window


class ContinuousConv(nn.Module):
    """Over the nearest few returns among a window's, with weights that depend on their offsets."""

    WINDOW, NEIGHBOURS = 5, 6

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, width))

    def forward(self, x: Tensor, points: Tensor, mask: Tensor) -> Tensor:
        rows, columns = x.shape[2:]
        place = torch.arange(rows * columns, device=x.device, dtype=torch.float32).view(1, 1, rows, columns)
        offsets = window(points, self.WINDOW) - points[:, :, None]
        distances = offsets.square().sum(1) + 1e9 * (1 - window(mask, self.WINDOW)[:, 0])
        distances, nearest = distances.topk(self.NEIGHBOURS, 1, largest=False)
        offsets = offsets.gather(2, nearest[:, None].expand(-1, 3, -1, -1, -1))
        places = window(place, self.WINDOW)[:, 0].expand(len(x), -1, -1, -1).gather(1, nearest).long()
        neighbours = x.flatten(2).mT.gather(1, places.reshape(len(x), -1, 1).expand(-1, -1, x.shape[1]))
        weights = self.weights(offsets.movedim(1, -1).mul(10).tanh()) * (distances < 1e8)[..., None]
        return (neighbours.view_as(weights) * weights).mean(1).movedim(-1, 1) * mask


class ThreeDAC(Family):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder, self.head = Encoder(5), Decoder(), Head()
        self.in_space = nn.ModuleList(ContinuousConv(width) for width in WIDTHS[1:3])

    def predict(self, inputs: Inputs) -> Prediction:
        levels = self.encoder(inputs.fused)
        for level, conv in enumerate(self.in_space, 1):
            # Each site of this level stands for its nearest return.
            nearness, which = functional.max_pool2d(
                (-inputs.sparse).exp() * inputs.mask, 2 << level, return_indices=True
            )
            points = (
                inputs.points.flatten(2).gather(2, which.flatten(2).expand(-1, 3, -1)).unflatten(2, which.shape[2:])
            )
            levels[level] = levels[level] + conv(levels[level], points, (nearness > 0).float())
        return self.head(self.decoder(levels)[0]), {}
