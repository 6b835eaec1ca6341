"""Training with auxiliary images: the image is a target in training, and never an input."""

from dc_ros.networks.families.blocks import Decoder, Encoder, Family, Head, Inputs, Prediction


class TwAI(Family):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder(2)
        self.depth_decoder, self.depth_head = Decoder(), Head()
        self.image_decoder, self.image_head = Decoder(), Head(3)

    def predict(self, inputs: Inputs) -> Prediction:
        levels = self.encoder(inputs.returns)
        extras = {"image": self.image_head(self.image_decoder(levels)[0]).sigmoid()} if self.training else {}
        return self.depth_head(self.depth_decoder(levels)[0]), extras
