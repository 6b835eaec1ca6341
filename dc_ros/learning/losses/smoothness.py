"""Regularisers that need no truth."""

from torch import Tensor

from dc_ros.learning.losses.loss_input import LossInput, required


def total_variation(given: LossInput) -> Tensor:
    return given.depth.diff(dim=2).abs().mean() + given.depth.diff(dim=3).abs().mean()


def second_order(given: LossInput) -> Tensor:
    return given.depth.diff(2, dim=2).abs().mean() + given.depth.diff(2, dim=3).abs().mean()


def edge_aware(given: LossInput) -> Tensor:
    image = required(given.image, "an image")
    down, across = (
        (given.depth.diff(dim=axis).abs() * (-image.diff(dim=axis).abs().mean(1, keepdim=True)).exp()).mean()
        for axis in (2, 3)
    )
    return down + across
