"""Residual depth model: the network corrects an interpolation of the returns."""

import torch

from dc_ros.networks.families.blocks import Family, Inputs, Prediction, UNet


class RDM(Family):
    def __init__(self) -> None:
        super().__init__()
        self.net = UNet(5)

    def predict(self, inputs: Inputs) -> Prediction:
        return inputs.fill + 0.2 * self.net(torch.cat([inputs.rgb, inputs.fill, inputs.mask], 1)), {}
