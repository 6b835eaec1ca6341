"""The one set of numba options that every kernel uses."""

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


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that the executor keeps running."""
    return cast(Function, numba.njit(cache=True, nogil=True, **OPTIONS)(function))


def inline(function: Function) -> Function:
    """A kernel's helper, pasted into its caller so that the loop around it can be vectorised."""
    return cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))
