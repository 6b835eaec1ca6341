"""Losses on each pixel's error."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from dc_ros.learning.losses.view import View, required

BIN_RANGE = (0.05, 20.0)  # in units of the frame's median return


def l1(view: View) -> Tensor:
    return view.mean(view.error.abs())


def log_l1(view: View) -> Tensor:
    return view.mean((view.depth / view.target).log().abs())


def l2(view: View) -> Tensor:
    return view.mean(view.error**2)


def rmse(view: View) -> Tensor:
    """Per image, as the benchmark takes it."""
    return ((view.error**2).sum((1, 2, 3)) / view.known.sum((1, 2, 3)).clamp(min=1) + 1e-6).sqrt().mean()


def huber(view: View, delta: float = 0.1) -> Tensor:
    return view.mean(functional.huber_loss(view.depth, view.target, "none", delta))


def berhu(view: View) -> Tensor:
    """L1 up to a fifth of the batch's largest error, and quadratic beyond."""
    size = view.error.abs()
    knee = (0.2 * size.detach().max()).clamp(min=1e-6)
    return view.mean(size.where(size <= knee, (size**2 + knee**2) / (2 * knee)))


def cross_entropy(view: View, bins: int = 48) -> Tensor:
    """Over bins of log depth. A model that gives no `bin_logits` votes with a bell one bin wide."""
    low, high = map(math.log, BIN_RANGE)
    logits = view.extras.get("bin_logits")
    bins = bins if logits is None else logits.shape[1]
    if logits is None:
        centres = torch.arange(bins, device=view.depth.device)[:, None, None] + 0.5
        logits = -0.5 * ((view.depth.log() - low) / (high - low) * bins - centres) ** 2
    label = ((view.target.log() - low) / (high - low) * bins).long().clamp(0, bins - 1)
    return view.mean(functional.cross_entropy(logits, label[:, 0], reduction="none")[:, None])


def uncertainty(view: View) -> Tensor:
    """The Laplace likelihood of the relative error. It trains sigma alone, and the sky counts as far off."""
    sigma = required(view.sigma, "a predicted sigma")
    error = (view.truth / view.depth.detach() - 1).abs().clamp(max=1)
    return view.mean(math.sqrt(2) * error / sigma + sigma.log(), view.truth > 0)
