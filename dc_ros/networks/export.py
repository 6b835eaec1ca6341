"""A model as one ONNX file, for any size of image. Its metadata lets DepthCompleter run it without torch."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn

from dc_ros.completion import weights_file
from dc_ros.completion.features import FEATURES
from dc_ros.files import replacing
from dc_ros.networks import weights
from dc_ros.networks.guided import GuidedNet, reader_of


class _MapsOnly(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(x for x in self.network(*inputs)[:2] if x is not None)


def export_onnx(model: str, path: Path) -> None:
    if model == "morphological":
        raise ValueError("model morphological has no network to export")
    network, architecture, recipe = weights.load(model)
    guided = isinstance(network, GuidedNet)
    inputs = {"features": torch.zeros(1, FEATURES, 136, 616)}
    if not guided:
        inputs |= {"reference": torch.ones(1, 1, 136, 616), "camera": torch.ones(1, 3)}
    sizes = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    program = torch.onnx.export(
        _MapsOnly(network).eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=["log_ratio", "sigma"] if guided else ["log_ratio"],
        dynamic_shapes=(tuple(sizes if x.ndim == 4 else None for x in inputs.values()),),
        dynamo=True,
        optimize=False,  # which would drop the addition of a small epsilon as that of a zero
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(
        dc_ros_format=weights_file.FORMAT,
        architecture=json.dumps(architecture),
        recipe=json.dumps(recipe),
        cells_per_radian=str(reader_of(network).cells_per_radian),
        parameters=str(sum(tensor.numel() for tensor in network.parameters())),
    )
    with replacing(path) as temporary:
        temporary.write_bytes(program.model_proto.SerializeToString())
