"""The encoder's head in torch: a small U-Net on the image and the cues, with the encoder's features at its waist."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from dc_ros.files import replacing
from dc_ros.vision.cues import CUES, NODES, PLANE, RETURNS, TRACKS, UPRIGHT
from dc_ros.vision.dinov2 import FEATURES
from dc_ros.vision.head import KINDS

FINE, MIDDLE, WAIST, HEADS = 32, 48, 128, 4
RAW = KINDS + 9  # the kinds; five weights of depths; a depth of its own; a correction; the error; and `nearer`


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), _conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x.relu()).relu())).relu()


class _Attention(nn.Module):
    """It lets a patch take the depth of a return that fell on the same thing, however far off in the image."""

    def __init__(self) -> None:
        super().__init__()
        self.around = nn.Conv2d(WAIST, WAIST, 3, padding=1, groups=WAIST)
        self.parts = nn.Sequential(nn.LayerNorm(WAIST), nn.Linear(WAIST, 3 * WAIST))
        self.mixed = nn.Linear(WAIST, WAIST)
        self.own = nn.Sequential(
            nn.LayerNorm(WAIST), nn.Linear(WAIST, 2 * WAIST), nn.ReLU(), nn.Linear(2 * WAIST, WAIST)
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens = (x + self.around(x)).flatten(2).transpose(1, 2)
        query, key, value = self.parts(tokens).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.mixed(
            functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        )
        return (tokens + self.own(tokens)).transpose(1, 2).reshape(x.shape)


class HeadNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.colours, self.cues = nn.Conv2d(3, FINE, 4, 4), nn.Conv2d(CUES, FINE, 2, 2)
        self.fine = nn.Sequential(nn.BatchNorm2d(FINE), nn.ReLU(), _conv(FINE, FINE))
        self.middle = nn.Sequential(nn.ReLU(), _conv(FINE, MIDDLE, stride=2), nn.ReLU(), _conv(MIDDLE, MIDDLE))
        self.coarse = nn.Sequential(nn.ReLU(), _conv(MIDDLE, WAIST, stride=2))
        self.features = nn.Sequential(nn.Dropout(0.15), nn.Linear(FEATURES, WAIST))
        self.waist = nn.Sequential(*(_Attention() for _ in range(3)))
        self.to_middle = nn.Sequential(_conv(WAIST, 4 * MIDDLE, 1), nn.PixelShuffle(2))
        self.to_fine = nn.Sequential(_Residual(MIDDLE), _conv(MIDDLE, 4 * FINE, 1), nn.PixelShuffle(2))
        self.to_nodes = nn.Sequential(_Residual(FINE), nn.Conv2d(FINE, 4 * RAW, 1), nn.PixelShuffle(2))

    def forward(self, features: Tensor, rgb: Tensor, cues: Tensor) -> Tensor:
        """As `vision.head.Head` gives and reads them."""
        fine = self.fine(self.colours(rgb.permute(0, 3, 1, 2) / 64 - 2) + self.cues(cues))
        middle = self.middle(fine)
        waist = self.waist(self.coarse(middle) + self.features(features).permute(0, 3, 1, 2))
        raw = self.to_nodes(fine + self.to_fine(middle + self.to_middle(waist))).float()
        kinds, weights, own, correction, rest = raw.split([KINDS, 5, 1, 1, 2], 1)
        depths = torch.cat([*(cues[:, first : first + 1] for first in (UPRIGHT, PLANE, RETURNS, TRACKS)), own + 1], 1)
        return torch.cat([kinds, (weights.softmax(1) * depths).sum(1, keepdim=True) + correction / 10, rest], 1)


def export(network: HeadNetwork, path: Path) -> None:
    rows, columns = torch.export.Dim("rows", min=2), torch.export.Dim("columns", min=2)
    example = (
        torch.zeros(1, 6, 7, FEATURES),
        torch.zeros(1, 12 * NODES, 14 * NODES, 3),
        torch.zeros(1, CUES, 6 * NODES, 7 * NODES),
    )
    sizes = {1: rows, 2: columns}, {1: 2 * NODES * rows, 2: 2 * NODES * columns}, {2: NODES * rows, 3: NODES * columns}
    program = torch.onnx.export(
        network.cpu().eval(), example, dynamic_shapes=sizes, opset_version=18, dynamo=True, verbose=False
    )
    assert program
    model = program.model_proto
    model.ir_version = 8  # the oldest ONNX Runtime that we run on reads no later one
    for part in (
        model.graph,
        *model.graph.node,
        *model.graph.input,
        *model.graph.output,
        *model.graph.value_info,
        *model.graph.initializer,
    ):
        del part.metadata_props[:]  # they hold the paths of this machine
    with replacing(path) as temporary:
        temporary.write_bytes(model.SerializeToString())
