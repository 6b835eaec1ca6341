"""What every numba kernel shares: options, threads, and maths that vectorises."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np

from dc_ros.kernel_cache import cached

Function = TypeVar("Function", bound=Callable)

# Casts for kernels: a bare literal widens float32 to float64, and a signed index is tested for being negative.
F: Any = np.float32
U: Any = np.uint32

# All of fastmath but the promise of no NaN and no infinity: sensors send both.
OPTIONS = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy"}
PARTS_PER_THREAD = 2
WORTH_SHARING = 25_000  # returns; for fewer, waking a thread costs what it gains


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that the executor keeps running."""
    return cast(Function, cached(numba.njit(nogil=True, **OPTIONS)(function)))


def inline(function: Function) -> Function:
    """A kernel's helper, pasted into its caller so that the loop around it can be vectorised."""
    return cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))


def share_rows(work: Callable, threads: int, rows: int, *arguments: Any) -> list:
    """Run `work(first, last, *arguments)`, which must release the GIL, over parts of the rows. Gives their results.

    Each thread takes the next part when it is free, so a thread that has no core holds nothing up. The helpers sleep
    between calls, and never compete with ONNX Runtime's threads.
    """
    count = min(PARTS_PER_THREAD * threads, rows)
    if threads == 1 or count <= 1:
        return [work(0, rows, *arguments)]
    results, waiting = [None] * count, iter(range(count))

    def take_parts() -> None:
        for part in waiting:
            results[part] = work(rows * part // count, rows * (part + 1) // count, *arguments)

    helpers = [_helpers(os.getpid(), threads - 1).submit(take_parts) for _ in range(threads - 1)]
    take_parts()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


@cache
def _helpers(process: int, count: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets its own."""
    return ThreadPoolExecutor(count, "dc_ros")


@inline
def fast_exp(x: float) -> float:
    """Good to 1e-5, and unlike libm's it vectorises."""
    power = max(x, F(-80)) * F(1.442695)
    whole = np.floor(power + F(0.5))
    r = (power - whole) * F(0.6931472)
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * (F(1 / 24) + r * F(1 / 120)))))
    return series * np.int32((np.int32(whole) + 127) << 23).view(F)


@inline
def fast_log(value: float) -> float:
    """Good to 1e-4, and unlike libm's it vectorises."""
    bits = F(value).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # less the bits of sqrt(1/2), to centre the mantissa on 1
    mantissa = np.int32(bits - (exponent << 23)).view(F)
    z = (mantissa - F(1)) / (mantissa + F(1))
    return F(exponent) * F(0.6931472) + z * (F(2) + F(0.6755) * z * z)
