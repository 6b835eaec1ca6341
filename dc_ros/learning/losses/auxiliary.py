"""What a family learns on the side."""

from torch import Tensor

from dc_ros.learning.losses.structure import normal_error
from dc_ros.learning.losses.view import View, required


def auxiliary(view: View) -> Tensor:
    """The errors of a model's intermediate depths, reconstructed image and normals, if it has any."""
    total = view.depth.new_zeros(())
    for name, value in view.extras.items():
        if name.endswith("depth"):
            total = total + view.mean((value / view.target).log().abs())
        elif name == "image":
            total = total + (value - required(view.image, "an image")).square().mean()
        elif name == "normals":
            total = total + 0.2 * normal_error(view, value[:, :, :-1, :-1])
    return total
