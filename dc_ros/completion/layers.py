"""The guided network as a plain list of layers, from a weights file's tensors. networks/guided.py defines it.

Batch norms are folded in. A 2x2 convolution with stride 2 is a 1x1 one over blocks of 2x2 cells, so the input is
[4 * FEATURES, rows / 2, columns / 2], with a feature's four cells side by side. The head is laid out alike.
"""

from typing import NamedTuple

import numpy as np

from dc_ros.completion.features import FEATURES

INPUT, HEAD = "blocks", "head"
NORM_EPSILON = 1e-5  # torch's


class Conv(NamedTuple):
    name: str
    sources: tuple[str, ...]  # their channels are concatenated
    weight: np.ndarray  # [outputs, inputs, size, size]
    bias: np.ndarray  # [outputs]
    stride: int = 1
    relu: bool = True


class AddUpsampled(NamedTuple):
    name: str
    fine: str
    coarse: str


Layer = Conv | AddUpsampled


def guided_layers(stored: dict[str, np.ndarray], depths: list[int], features: int = FEATURES) -> list[Layer]:
    """The layers read the first `features`, and take the others for 0."""
    tensors = {name: tensor.astype(np.float32) for name, tensor in stored.items()}

    def over_blocks(name: str) -> np.ndarray:
        return tensors[name][:, :features].reshape(len(tensors[name]), -1, 1, 1)

    def normalised(name: str, stride: int = 1) -> Conv:
        scale, shift, mean, variance = (
            tensors[f"{name}.norm.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = scale / np.sqrt(variance + NORM_EPSILON)
        weight = tensors[f"{name}.conv.weight"] * gain[:, None, None, None]
        return Conv(name, (layers[-1].name,), weight, shift - mean * gain, stride)

    layers: list[Layer] = [Conv("stem", (INPUT,), over_blocks("stem.weight"), tensors["stem.bias"])]
    skips = []
    for level, depth in enumerate(depths):
        for index, stride in enumerate([2] * (level > 0) + [1] * depth):
            layers.append(normalised(f"encoder.{level}.{index}", stride))
        skips.append(layers[-1].name)
    for level in reversed(range(len(depths) - 1)):
        name = f"narrow.{level}"
        layers.append(Conv(name, (layers[-1].name,), tensors[f"{name}.weight"], tensors[f"{name}.bias"], relu=False))
        layers.append(AddUpsampled(f"sum.{level}", skips[level], name))
        layers.append(normalised(f"decoder.{level}"))
    weight = np.concatenate([tensors["context.weight"], over_blocks("local.weight")], axis=1)
    return [*layers, Conv(HEAD, (layers[-1].name, INPUT), weight, tensors["context.bias"], relu=False)]
