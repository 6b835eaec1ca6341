"""From the network's head and the candidates to depth and sigma.

`blend` is written once. torch runs it on tensors, a map for each channel. Beside ONNX Runtime it is compiled for
scalars, which fuses some forty passes over memory into one.
"""

from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from dc_ros.completion.features import CANDIDATES, COMPARED, COSTS, SINGLE
from dc_ros.completion.prefill import MOST_COLUMNS
from dc_ros.kernels import OPTIONS, F, fast_exp, inline, kernel, share_rows

# The head's channels: a logit for each candidate, then these.
REFERENCE, RESIDUAL, NOISE, DOUBT, PARALLAX, CHANNELS = range(CANDIDATES, CANDIDATES + 6)
MOST_PARALLAX = F(8)  # logits for each unit of cost
FIRST_COST = COSTS - SINGLE


def exp(x: Any) -> Any:
    return x.exp()


def maximum(a: Any, b: Any) -> Any:
    return a.clamp(min=b)


def frozen(x: Any) -> Any:
    return x.detach()


def where(condition: Any, a: Any, b: Any) -> Any:
    return a.where(condition, b)


@register_jitable(forceinline=True, **OPTIONS)
def _sigmoid(x: Any) -> Any:
    return F(1) / (F(1) + exp(-maximum(x, F(-20))))


@register_jitable(forceinline=True, **OPTIONS)
def faith_in_parallax(head: Any) -> Any:
    return MOST_PARALLAX * _sigmoid(head[PARALLAX])


@register_jitable(forceinline=True, **OPTIONS)
def cost_of(candidate: Any, compared: Any, costs: Any) -> Any:
    """That of the depth nearest to it at which the images were compared. Its logit falls by that times the faith."""
    least, cost = abs(candidate), candidate - candidate  # the reference's
    for k in range(len(COMPARED)):
        gap = abs(candidate - compared[k])
        least, cost = where(gap < least, gap, least), where(gap < least, costs[k], cost)
    return cost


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
    doubt = _sigmoid(head[DOUBT])
    log_ratio = mean + F(0.02) * head[RESIDUAL]
    # Whatever the network says, depth that lies on no candidate's surface is in doubt.
    closeness = top - top - F(1)
    for k in range(CANDIDATES):
        gap = frozen(log_ratio) - candidates[k]
        closeness = maximum(closeness, -gap * gap)
    return log_ratio, noise + doubt * spread - F(0.2) * closeness + F(0.002**2)


def blend_blocks(
    head: np.ndarray, candidates: np.ndarray, history: np.ndarray, threads: int, step: Any = None, zero: Any = None
) -> np.ndarray:
    """Log ratio and sigma, [2, rows, columns], from a head over blocks of 2x2 cells.

    The head is float32 [4 * CHANNELS, rows / 2, columns / 2] or, with each channel's `step` and `zero`, bytes
    [rows / 2, columns / 2, 4 * CHANNELS].
    """
    maps = np.empty((2, *candidates.shape[1:]), F)
    if step is None:
        share_rows(_blend_floats, threads, head.shape[1], head, candidates, history, maps)
    else:
        steps, zeros = step[::4].astype(F), zero[::4].astype(F)
        share_rows(_blend_bytes, threads, len(head), head.view(np.int32), steps, zeros, candidates, history, maps)
    return maps


@kernel
def _blend_floats(
    first: int, last: int, head: np.ndarray, candidates: np.ndarray, history: np.ndarray, maps: np.ndarray
) -> None:
    logits = np.empty((CHANNELS, MOST_COLUMNS), F)
    for y in range(2 * first, 2 * last):
        for k in range(CHANNELS):
            left, right, row = head[4 * k + y % 2 * 2, y // 2], head[4 * k + y % 2 * 2 + 1, y // 2], logits[k]
            for x in range(len(left)):
                row[2 * x], row[2 * x + 1] = left[x], right[x]
        if history.size:
            _heed_parallax(logits, candidates, history, y)
        _blend_row(logits, candidates, y, maps)


@kernel
def _blend_bytes(
    first: int,
    last: int,
    head: np.ndarray,
    step: np.ndarray,
    zero: np.ndarray,
    candidates: np.ndarray,
    history: np.ndarray,
    maps: np.ndarray,
) -> None:
    """A word of `head` holds one channel of a block: the two upper cells in its low half, the lower in its high."""
    blocks, logits = head.shape[1], np.empty((CHANNELS, MOST_COLUMNS), F)
    words, halves = np.empty((CHANNELS, MOST_COLUMNS // 2), np.int32), np.empty(MOST_COLUMNS // 2, np.uint16)
    cells = halves.view(np.uint8)
    for pair in range(first, last):
        flat = head[pair].reshape(-1)
        for x in range(blocks):
            for k in range(CHANNELS):
                words[k, x] = flat[np.uint64(CHANNELS * x + k)]
        for down in range(2):
            for k in range(CHANNELS):
                for x in range(blocks):
                    halves[x] = words[k, x] >> 16 * down
                scale, offset = step[k], zero[k]
                for x in range(2 * blocks):
                    logits[k, x] = scale * (F(cells[x]) - offset)
            if history.size:
                _heed_parallax(logits, candidates, history, 2 * pair + down)
            _blend_row(logits, candidates, 2 * pair + down, maps)


@kernel
def _heed_parallax(logits: np.ndarray, candidates: np.ndarray, history: np.ndarray, y: int) -> None:
    columns, count = candidates.shape[2], len(COMPARED)
    compared, costs, faith = (
        np.empty((count, MOST_COLUMNS), F),
        np.empty((count, MOST_COLUMNS), F),
        np.empty(columns, F),
    )
    for k in range(count):
        depths, own = candidates[COMPARED[k], y], history[FIRST_COST + k, y]
        for x in range(columns):
            compared[k, x], costs[k, x] = depths[x], own[x]
    for x in range(columns):
        faith[x] = faith_in_parallax(logits[:, x])
    for k in range(CANDIDATES):
        logit, candidate = logits[k], candidates[k, y]
        for x in range(columns):
            logit[x] -= faith[x] * cost_of(candidate[x], compared[:, x], costs[:, x])


@inline
def _blend_row(logits: np.ndarray, candidates: np.ndarray, y: int, maps: np.ndarray) -> None:
    # Rows of a constant length let the compiler see that the channels do not overlap, and vectorise.
    columns, values = maps.shape[2], np.empty((CANDIDATES, MOST_COLUMNS), F)
    for k in range(CANDIDATES):
        for x in range(columns):
            values[k, x] = candidates[k, y, x]
    for x in range(columns):
        log_ratio, variance = blend(logits[:, x], values[:, x])
        maps[0, y, x], maps[1, y, x] = log_ratio, np.sqrt(variance)


overload(exp, jit_options=OPTIONS, strict=False)(lambda x: lambda x: fast_exp(x))
overload(maximum, jit_options=OPTIONS, strict=False)(lambda a, b: lambda a, b: max(a, b))
overload(where, jit_options=OPTIONS, strict=False)(
    lambda condition, a, b: lambda condition, a, b: a if condition else b
)
overload(frozen, jit_options=OPTIONS, strict=False)(lambda x: lambda x: x)
