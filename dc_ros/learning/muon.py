"""Muon (Jordan et al., 2024): momentum, then orthogonalisation. torch's own takes no convolution kernels."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    def __init__(self, params: Iterable[dict], lr: Tensor, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 0.05)
                update = _orthogonal(weight.grad.lerp(momentum, 0.95).flatten(1).to(self._dtype))
                size = 0.2 * max(update.shape) ** 0.5  # that of a step of AdamW, so that they share a rate
                weight.sub_(group["lr"] * (size * update.reshape(weight.shape) + group["weight_decay"] * weight))


def _orthogonal(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that push every singular value to about 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x
