"""From the network's head and the candidates to depth and sigma.

`blend` is written once. Training, CUDA and ONNX run it on tensors; CPU inference compiles it for
scalars, which fuses some forty passes over memory into one.
"""

from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from dc_ros.completion.features import CANDIDATES
from dc_ros.kernels import OPTIONS, F, inline

# The head's channels: a logit for each candidate, then these.
REFERENCE, RESIDUAL, NOISE, DOUBT, CHANNELS = range(CANDIDATES, CANDIDATES + 5)


def exp(x: Any) -> Any:
    return x.exp()


def maximum(a: Any, b: Any) -> Any:
    return a.clamp(min=b)


def frozen(x: Any) -> Any:
    return x.detach()


@register_jitable(forceinline=True, **OPTIONS)
def blend(head: Any, candidates: Any) -> tuple[Any, Any]:
    """Log ratio to the reference, and relative variance. Both inputs are sequences of channels."""
    top = frozen(head[REFERENCE])
    for k in range(CANDIDATES):
        top = maximum(top, frozen(head[k]))
    total = exp(head[REFERENCE] - top)  # the reference's own log ratio is 0
    first = second = top - top
    for k in range(CANDIDATES):
        weight, value = exp(head[k] - top), candidates[k]
        total, first, second = total + weight, first + weight * value, second + frozen(weight) * value * value
    mean = first / total
    spread = maximum(frozen(second / total - mean * mean), F(0))
    noise = exp(-maximum(F(7) - F(2) * head[NOISE], F(-2)))
    doubt = F(1) / (F(1) + exp(-maximum(head[DOUBT], F(-20))))
    log_ratio = mean + F(0.02) * head[RESIDUAL]
    # Whatever the network says, depth that lies on no candidate's surface is in doubt.
    closeness = top - top - F(1)
    for k in range(CANDIDATES):
        gap = frozen(log_ratio) - candidates[k]
        closeness = maximum(closeness, -gap * gap)
    return log_ratio, noise + doubt * spread - F(0.2) * closeness + F(0.002**2)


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
