"""The network as ONNX, for any size of image."""

from pathlib import Path

import torch
from torch import Tensor, nn

from dc_ros.completion.features import FEATURES
from dc_ros.files import replacing
from dc_ros.networks import weights
from dc_ros.networks.guided import GuidedNet


class _TwoOutputs(nn.Module):
    def __init__(self, network: GuidedNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(features)[:2]


def export_onnx(model: str, path: Path) -> None:
    network = None if model == "morphological" else weights.load(model).model
    if not isinstance(network, GuidedNet):
        raise ValueError(f"only base, tiny and weights of their kind can be exported, which {model} is not")
    sizes = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    with replacing(path) as temporary:
        torch.onnx.export(
            _TwoOutputs(network).eval(),
            (torch.zeros(1, FEATURES, 136, 616),),
            temporary,
            input_names=["features"],
            output_names=["log_ratio", "sigma"],
            dynamic_shapes=(sizes,),
            dynamo=True,
            external_data=False,
            verbose=False,
        )
