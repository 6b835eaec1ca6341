"""Global and local depth prediction: two branches, merged by their confidence."""

import torch
from torch import Tensor

from dc_ros.networks.families.blocks import WIDTHS, Family, Inputs, Prediction, UNet


def merge(depths: Tensor, confidences: Tensor) -> Tensor:
    return (depths * confidences.softmax(1)).sum(1, keepdim=True)


class GLDP(Family):
    def __init__(self) -> None:
        super().__init__()
        self.global_branch, self.local_branch = UNet(5, 3), UNet(3, 2, WIDTHS[:3])

    def predict(self, inputs: Inputs) -> Prediction:
        wide, wide_confidence, guidance = self.global_branch(inputs.fused).chunk(3, 1)
        local, local_confidence = self.local_branch(torch.cat([inputs.returns, guidance], 1)).chunk(2, 1)
        depth = merge(torch.cat([wide, local], 1), torch.cat([wide_confidence, local_confidence], 1))
        return depth, {"global_depth": wide, "local_depth": local}
