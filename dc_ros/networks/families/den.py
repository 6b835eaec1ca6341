"""Dual-encoder network: image and returns meet only in the decoder."""

from dc_ros.networks.families.blocks import Decoder, Encoder, Family, Head, Inputs, Prediction


class DEN(Family):
    def __init__(self) -> None:
        super().__init__()
        self.image_encoder, self.depth_encoder, self.decoder, self.head = Encoder(3), Encoder(2), Decoder(), Head()

    def predict(self, inputs: Inputs) -> Prediction:
        pairs = zip(self.image_encoder(inputs.rgb), self.depth_encoder(inputs.returns), strict=True)
        return self.head(self.decoder([image + depth for image, depth in pairs])[0]), {}
