"""The one set of numba options that every kernel uses."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

# All of fastmath but the promise of no NaN and no infinity: sensors send both.
OPTIONS = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that the executor keeps running."""
    return cast(Function, numba.njit(cache=True, nogil=True, **OPTIONS)(function))


def inline(function: Function) -> Function:
    """A kernel's helper, pasted into its caller so that the loop around it can be vectorised."""
    return cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))
