"""Double encoder-decoder network: the image's decoder makes the kernels of the depth's encoder."""

from torch import Tensor, nn

from dc_ros.networks.families.blocks import WIDTHS, Decoder, Encoder, Family, Head, Inputs, Prediction
from dc_ros.networks.guided import Conv
from dc_ros.networks.maps import window


class GuidedConv(nn.Module):
    """A 3x3 kernel of its own for each place and group of channels, then a mix of channels."""

    GROUPS = 4

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kernels, self.mix = nn.Conv2d(width, 9 * self.GROUPS, 1), Conv(width, width)

    def filter(self, x: Tensor, guide: Tensor) -> Tensor:
        kernels = self.kernels(guide).unflatten(1, (self.GROUPS, 1, 9)).softmax(3)
        return (window(x).unflatten(1, (self.GROUPS, -1)) * kernels).sum(3).flatten(1, 2)

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        return x + self.mix(self.filter(x, guide))


class DEDN(Family):
    def __init__(self) -> None:
        super().__init__()
        self.image_encoder, self.image_decoder = Encoder(3), Decoder()
        self.down = nn.ModuleList(Conv(a, b, 2) for a, b in zip((2, *WIDTHS), WIDTHS, strict=False))
        self.guided = nn.ModuleList(GuidedConv(width) for width in WIDTHS)
        self.decoder, self.head = Decoder(), Head()

    def predict(self, inputs: Inputs) -> Prediction:
        levels = [inputs.returns]
        for down, guided, guide in zip(
            self.down, self.guided, self.image_decoder(self.image_encoder(inputs.rgb)), strict=True
        ):
            levels.append(guided(down(levels[-1]), guide))
        return self.head(self.decoder(levels[1:])[0]), {}
