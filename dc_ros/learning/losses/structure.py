"""Losses on the shape of the surface. They count only where the neighbours have a truth too."""

import torch
from torch import Tensor
from torch.nn import functional

from dc_ros.learning.losses.view import View, required
from dc_ros.networks.maps import normals_of


def gradient(view: View) -> Tensor:
    across = view.mean(view.error.diff(dim=3).abs(), view.known[..., 1:] & view.known[..., :-1])
    return across + view.mean(view.error.diff(dim=2).abs(), view.known[:, :, 1:] & view.known[:, :, :-1])


def normal(view: View) -> Tensor:
    return normal_error(view, normals_of(view.depth, required(view.camera, "a camera")))


def normal_error(view: View, normals: Tensor) -> Tensor:
    """One less the cosine to the true normal."""
    true, known = normals_of(view.target, required(view.camera, "a camera")), view.known
    whole = known[:, :, :-1, :-1] & known[:, :, 1:, :-1] & known[:, :, :-1, 1:]
    return view.mean(1 - (normals * true).sum(1, keepdim=True), whole)


def ssim(view: View) -> Tensor:
    whole = functional.avg_pool2d(view.known.float(), 3, 1) > 0.99
    return view.mean(dissimilarity(view.depth, view.target), whole)


def dissimilarity(a: Tensor, b: Tensor) -> Tensor:
    """(1 - SSIM) / 2 over 3x3 windows, with the constants for values of about 1."""
    mean_a, mean_b, aa, bb, ab = functional.avg_pool2d(torch.cat([a, b, a * a, b * b, a * b]), 3, 1).chunk(5)
    brightness = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    spread = (aa - mean_a**2 + bb - mean_b**2).clamp(min=0)
    return (1 - brightness * (2 * (ab - mean_a * mean_b) + 0.03**2) / (spread + 0.03**2)) / 2
