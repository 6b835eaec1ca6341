"""What a family learns on the side."""

from torch import Tensor

from dc_ros.learning.losses.loss_input import LossInput, required
from dc_ros.learning.losses.structure import normal_error


def auxiliary(given: LossInput) -> Tensor:
    """The errors of a model's intermediate depths, reconstructed image and normals, if it has any."""
    total = given.depth.new_zeros(())
    for name, value in given.extras.items():
        if name.endswith("depth"):
            total = total + given.mean((value / given.target).log().abs())
        elif name == "image":
            total = total + (value - required(given.image, "an image")).square().mean()
        elif name == "normals":
            total = total + 0.2 * normal_error(given, value[:, :, :-1, :-1])
    return total
