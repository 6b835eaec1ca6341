"""The one set of numba options that every kernel uses."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable)

# Casts for kernels: a bare literal widens float32 to float64, and a signed index is tested for being negative.
F: Any = np.float32
U: Any = np.uint32

# All of fastmath but the promise of no NaN and no infinity: sensors send both.
OPTIONS = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy"}
_TEAM = threading.Lock()  # without OpenMP, numba aborts if two callers use its threads at once


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that the executor keeps running."""
    return cast(Function, numba.njit(cache=True, nogil=True, **OPTIONS)(function))


def inline(function: Function) -> Function:
    """A kernel's helper, pasted into its caller so that the loop around it can be vectorised."""
    return cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))


def parallel(function: Function) -> Function:
    """A kernel with a `prange`. Under OpenMP it runs on torch's threads, which are awake already."""
    return cast(Function, numba.njit(cache=True, nogil=True, parallel=True, **OPTIONS)(function))


def share_rows(alone: Callable, shared: Callable, threads: int, rows: int, *arguments: Any) -> None:
    """Run `alone(first, last, arguments)` over the rows: through `shared`, unless there is one thread.

    One thread never starts numba's team, so it stays safe in a forked process.
    """
    if threads == 1:
        alone(0, rows, arguments)
        return
    with _TEAM:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        shared(np.arange(threads + 1) * rows // threads, arguments)
