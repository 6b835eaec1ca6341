"""Coarse to refined prediction: a second network corrects the first."""

import torch

from dc_ros.networks.families.blocks import WIDTHS, Family, Inputs, Prediction, UNet


class C2RP(Family):
    def __init__(self) -> None:
        super().__init__()
        self.coarse, self.refine = UNet(5), UNet(6, widths=WIDTHS[:2])

    def predict(self, inputs: Inputs) -> Prediction:
        coarse = self.coarse(inputs.fused)
        miss = (inputs.sparse - coarse) * inputs.mask
        return coarse + self.refine(torch.cat([inputs.rgb, coarse, miss, inputs.mask], 1)), {"coarse_depth": coarse}
