"""Encoder-decoder network: image and returns go in together."""

from dc_ros.networks.families.blocks import Family, Inputs, Prediction, UNet


class EDN(Family):
    def __init__(self) -> None:
        super().__init__()
        self.net = UNet(5)

    def predict(self, inputs: Inputs) -> Prediction:
        return self.net(inputs.fused), {}
