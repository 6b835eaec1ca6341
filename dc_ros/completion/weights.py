"""The weights file: safetensors, so loading runs no code, with its description in the header.

Format 1: float16 tensors of the training-time model, and the header keys `dc_ros_format`,
`architecture` and `recipe`, the last two as JSON.
"""

import json
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import nn

from dc_ros.completion.network import GuidedNet
from dc_ros.files import replacing

FORMAT = "1"
SHIPPED = Path(__file__).parent / "shipped"
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "base": {"family": "guided", "widths": [32, 64, 96, 128], "depths": [1, 1, 1, 2], "cells_per_radian": 400},
    "tiny": {"family": "guided", "widths": [32, 32, 48, 64], "depths": [0, 1, 1, 1], "cells_per_radian": 260},
}


class Weights(NamedTuple):
    model: nn.Module
    architecture: dict[str, Any]
    recipe: dict[str, Any]


def build(architecture: dict[str, Any]) -> nn.Module:
    options = dict(architecture)
    family = options.pop("family")
    if family == "guided":
        return GuidedNet(**options)
    return import_module("dc_ros.learning.families").build(family)  # only such weights pay for this import


def save(weights: Weights, path: Path) -> None:
    tensors = {
        name: (tensor.half() if tensor.is_floating_point() and "running" not in name else tensor).cpu().contiguous()
        for name, tensor in weights.model.state_dict().items()
    }
    header = {
        "dc_ros_format": FORMAT,
        "architecture": json.dumps(weights.architecture),
        "recipe": json.dumps(weights.recipe),
    }
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, header))


def load(model: str | Path) -> Weights:
    """A shipped model by name, or a file."""
    path = SHIPPED / f"{model}.safetensors" if model in ARCHITECTURES else Path(model).expanduser()
    if not path.is_file():
        raise ValueError(f"model '{model}' is no weights file, and not one of base, tiny and morphological")
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
        tensors = safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged or is not a dc_ros weights file: {error}") from error
    if "dc_ros_format" not in header:
        raise ValueError(f"{path} is not a dc_ros weights file: its header has no dc_ros_format")
    if header["dc_ros_format"] != FORMAT:
        raise ValueError(f"{path} has weights format {header['dc_ros_format']}, and this release reads {FORMAT}")
    if not all(torch.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError(f"{path} holds weights that are not finite")
    try:
        architecture = json.loads(header["architecture"])
        network = build(architecture)
        network.load_state_dict(tensors)
        return Weights(network.eval(), architecture, json.loads(header["recipe"]))
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} does not hold the architecture that its header names: {error}") from error
