"""Building, saving and loading models. `weights_file` describes and checks the file."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import nn

from dc_ros.completion import weights_file
from dc_ros.files import replacing
from dc_ros.networks.guided import GuidedNet

ARCHITECTURES: dict[str, dict[str, Any]] = {
    "base": {
        "family": "guided",
        "widths": [32, 64, 96, 128],
        "depths": [1, 1, 1, 2],
        "cells_per_radian": 400,
        "history": True,
    },
    "tiny": {
        "family": "guided",
        "widths": [32, 32, 48, 64],
        "depths": [0, 1, 1, 1],
        "cells_per_radian": 260,
        "history": True,
    },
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
    return import_module("dc_ros.networks.families").build(family)  # only such weights pay for this import


def save(weights: Weights, path: Path) -> None:
    tensors = {
        name: (tensor.half() if tensor.is_floating_point() and "running" not in name else tensor).cpu().contiguous()
        for name, tensor in weights.model.state_dict().items()
    }
    header = {
        "dc_ros_format": weights_file.FORMAT,
        "architecture": json.dumps(weights.architecture),
        "recipe": json.dumps(weights.recipe),
    }
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, header))


def load(model: str | Path) -> Weights:
    """A shipped model by name, or a file."""
    path = weights_file.locate(model)
    with weights_file.blamed(path):
        tensors, architecture, recipe = weights_file.read(path)
        network = build(architecture)
        expected = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
        weights_file.check_shapes({name: tensor.shape for name, tensor in tensors.items()}, expected)
    network.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
    return Weights(network.eval(), architecture, recipe)
