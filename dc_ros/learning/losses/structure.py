"""Losses on the shape of the surface. They count only where the neighbours have a truth too."""

import torch
from torch import Tensor
from torch.nn import functional

from dc_ros.learning.losses.loss_input import LossInput, required
from dc_ros.networks.maps import normals_of


def gradient(given: LossInput) -> Tensor:
    across = given.mean(given.error.diff(dim=3).abs(), given.known[..., 1:] & given.known[..., :-1])
    return across + given.mean(given.error.diff(dim=2).abs(), given.known[:, :, 1:] & given.known[:, :, :-1])


def normal(given: LossInput) -> Tensor:
    return normal_error(given, normals_of(given.depth, required(given.camera, "a camera")))


def normal_error(given: LossInput, normals: Tensor) -> Tensor:
    """One less the cosine to the true normal."""
    true, known = normals_of(given.target, required(given.camera, "a camera")), given.known
    whole = known[:, :, :-1, :-1] & known[:, :, 1:, :-1] & known[:, :, :-1, 1:]
    return given.mean(1 - (normals * true).sum(1, keepdim=True), whole)


def ssim(given: LossInput) -> Tensor:
    whole = functional.avg_pool2d(given.known.float(), 3, 1) > 0.99
    return given.mean(dissimilarity(given.depth, given.target), whole)


def dissimilarity(a: Tensor, b: Tensor) -> Tensor:
    """(1 - SSIM) / 2 over 3x3 windows, with the constants for values of about 1."""
    mean_a, mean_b, aa, bb, ab = functional.avg_pool2d(torch.cat([a, b, a * a, b * b, a * b]), 3, 1).chunk(5)
    brightness = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    spread = (aa - mean_a**2 + bb - mean_b**2).clamp(min=0)
    return (1 - brightness * (2 * (ab - mean_a * mean_b) + 0.03**2) / (spread + 0.03**2)) / 2
