"""Losses on each pixel's error."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from dc_ros.learning.losses.loss_input import LossInput, required

BIN_RANGE = (0.05, 20.0)  # in units of the frame's median return


def l1(given: LossInput) -> Tensor:
    return given.mean(given.error.abs())


def log_l1(given: LossInput) -> Tensor:
    return given.mean((given.depth / given.target).log().abs())


def l2(given: LossInput) -> Tensor:
    return given.mean(given.error**2)


def rmse(given: LossInput) -> Tensor:
    """Per image, as the benchmark takes it."""
    return ((given.error**2).sum((1, 2, 3)) / given.known.sum((1, 2, 3)).clamp(min=1) + 1e-6).sqrt().mean()


def huber(given: LossInput, delta: float = 0.1) -> Tensor:
    return given.mean(functional.huber_loss(given.depth, given.target, "none", delta))


def berhu(given: LossInput) -> Tensor:
    """L1 up to a fifth of the batch's largest error, and quadratic beyond."""
    size = given.error.abs()
    knee = (0.2 * size.detach().max()).clamp(min=1e-6)
    return given.mean(size.where(size <= knee, (size**2 + knee**2) / (2 * knee)))


def cross_entropy(given: LossInput, bins: int = 48) -> Tensor:
    """Over bins of log depth. A model that gives no `bin_logits` votes with a bell one bin wide."""
    low, high = map(math.log, BIN_RANGE)
    logits = given.extras.get("bin_logits")
    bins = bins if logits is None else logits.shape[1]
    if logits is None:
        centres = torch.arange(bins, device=given.depth.device)[:, None, None] + 0.5
        logits = -0.5 * ((given.depth.log() - low) / (high - low) * bins - centres) ** 2
    label = ((given.target.log() - low) / (high - low) * bins).long().clamp(0, bins - 1)
    return given.mean(functional.cross_entropy(logits, label[:, 0], reduction="none")[:, None])


def uncertainty(given: LossInput) -> Tensor:
    """The Laplace likelihood of the relative error. It trains sigma alone, and the sky counts as far off."""
    sigma = required(given.sigma, "a predicted sigma")
    error = (given.truth / given.depth.detach() - 1).abs().clamp(max=1)
    return given.mean(math.sqrt(2) * error / sigma + sigma.log(), given.truth > 0)
