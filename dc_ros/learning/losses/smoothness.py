"""Regularisers that need no truth."""

from torch import Tensor

from dc_ros.learning.losses.view import View, required


def total_variation(view: View) -> Tensor:
    return view.depth.diff(dim=2).abs().mean() + view.depth.diff(dim=3).abs().mean()


def second_order(view: View) -> Tensor:
    return view.depth.diff(2, dim=2).abs().mean() + view.depth.diff(2, dim=3).abs().mean()


def edge_aware(view: View) -> Tensor:
    image = required(view.image, "an image")
    down, across = (
        (view.depth.diff(dim=axis).abs() * (-image.diff(dim=axis).abs().mean(1, keepdim=True)).exp()).mean()
        for axis in (2, 3)
    )
    return down + across
