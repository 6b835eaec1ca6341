"""From the network's head and the candidates to depth and sigma.

`blend` is written once. Training, CUDA and ONNX run it on tensors; CPU inference compiles it for
scalars, which fuses some forty passes over memory into one.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from numba.extending import overload, register_jitable
from torch import Tensor
from torch.nn import functional

from dc_ros.completion.prefill import CANDIDATES, FEATURES, MOST_COLUMNS
from dc_ros.kernels import OPTIONS, F, inline, kernel, parallel, share_rows

# The head's channels: a logit for each candidate, then these.
REFERENCE, RESIDUAL, NOISE, DOUBT, CHANNELS = range(CANDIDATES, CANDIDATES + 5)


def exp(x: Any) -> Any:
    return x.exp()


def maximum(a: Any, b: Any) -> Any:
    return a.clamp(min=b)


def frozen(x: Any) -> Any:
    return x.detach()


@register_jitable(forceinline=True, **OPTIONS)
def blend(head: Any, candidates: Any, x: Any) -> tuple[Any, Any]:
    """Log ratio to the reference, and relative variance. Both inputs are indexed [channel, x]."""
    top = frozen(head[REFERENCE, x])
    for k in range(CANDIDATES):
        top = maximum(top, frozen(head[k, x]))
    total = exp(head[REFERENCE, x] - top)  # the reference's own log ratio is 0
    first = second = top - top
    for k in range(CANDIDATES):
        weight, value = exp(head[k, x] - top), candidates[k, x]
        total, first, second = total + weight, first + weight * value, second + frozen(weight) * value * value
    mean = first / total
    spread = maximum(frozen(second / total - mean * mean), F(0))
    noise = exp(-maximum(F(7) - F(2) * head[NOISE, x], F(-2)))
    doubt = F(1) / (F(1) + exp(-maximum(head[DOUBT, x], F(-20))))
    log_ratio = mean + F(0.02) * head[RESIDUAL, x]
    # Whatever the network says, depth that lies on no candidate's surface is in doubt.
    closeness = top - top - F(1)
    for k in range(CANDIDATES):
        gap = frozen(log_ratio) - candidates[k, x]
        closeness = maximum(closeness, -gap * gap)
    return log_ratio, noise + doubt * spread - F(0.2) * closeness + F(0.002**2)


def blend_maps(head: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    """`head` has half the rows and columns of `features`, and four times CHANNELS."""
    if (
        head.device.type == "cpu"
        and torch.is_inference_mode_enabled()
        and len(head) == 1
        and features.shape[3] <= MOST_COLUMNS
    ):
        maps = torch.empty((2, *features.shape[2:]), dtype=torch.float32)
        arguments = _bits(head), _bits(features), maps.numpy()
        share_rows(_fused, _fused_shared, torch.get_num_threads(), features.shape[2], *arguments)
        return maps[0, None, None], maps[1, None, None].sqrt_()
    log_ratio, variance = blend(_planes(functional.pixel_shuffle(head, 2)), _planes(features[:, :CANDIDATES]), None)
    return log_ratio, variance.sqrt()


def _planes(x: Tensor) -> dict[tuple[int, None], Tensor]:
    return {(k, None): plane for k, plane in enumerate(x.transpose(0, 1).contiguous().float().unsqueeze(2).unbind())}


def _bits(x: Tensor) -> np.ndarray:
    x = x if x.dtype == torch.bfloat16 else x.float()
    return x[0].permute(1, 2, 0).contiguous().view(torch.int16 if x.dtype == torch.bfloat16 else torch.int32).numpy()


@parallel
def _fused_shared(bounds: np.ndarray, arguments: tuple) -> None:
    for part in prange(len(bounds) - 1):
        _fused(bounds[part], bounds[part + 1], arguments)


@kernel
def _fused(top: int, bottom: int, arguments: tuple) -> None:
    head, features, maps = arguments
    columns = features.shape[1]
    # A constant row length lets the compiler see that the channels do not overlap, and vectorise.
    logits, candidates = np.empty((CHANNELS, MOST_COLUMNS), F), np.empty((CANDIDATES, MOST_COLUMNS), F)
    for y in range(top, bottom):
        blocks, cells, down = head[y // 2].reshape(-1), features[y].reshape(-1), y % 2 * 2
        for x in range(columns // 2):
            for k in range(CHANNELS):
                first = 4 * (CHANNELS * x + k) + down
                logits[k, np.uint64(2 * x)], logits[k, np.uint64(2 * x + 1)] = (
                    _number(blocks, first),
                    _number(blocks, first + 1),
                )
        for x in range(columns):
            for k in range(CANDIDATES):
                candidates[k, x] = _number(cells, FEATURES * x + k)
        for x in range(columns):
            maps[0, y, x], maps[1, y, x] = blend(logits, candidates, x)


@inline
def _number(bits: np.ndarray, index: int) -> float:
    """A float32, or a bfloat16, which is its upper half."""
    return np.int32(bits[np.uint64(index)] << (32 - 8 * bits.itemsize)).view(F)


@inline
def _scalar_exp(x: float) -> float:
    """Good to 1e-5, and unlike libm's it vectorises."""
    power = max(x, F(-80)) * F(1.442695)
    whole = np.floor(power + F(0.5))
    r = (power - whole) * F(0.6931472)
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * (F(1 / 24) + r * F(1 / 120)))))
    return series * np.int32((np.int32(whole) + 127) << 23).view(F)


overload(exp, jit_options=OPTIONS, strict=False)(lambda x: lambda x: _scalar_exp(x))
overload(maximum, jit_options=OPTIONS, strict=False)(lambda a, b: lambda a, b: max(a, b))
overload(frozen, jit_options=OPTIONS, strict=False)(lambda x: lambda x: x)
