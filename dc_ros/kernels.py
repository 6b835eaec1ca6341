"""The one set of numba options that every kernel uses."""

import hashlib
import logging
import re
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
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
_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from (dc_ros[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that the executor keeps running."""
    return cast(Function, _cached(numba.njit(nogil=True, **OPTIONS)(function)))


def inline(function: Function) -> Function:
    """A kernel's helper, pasted into its caller so that the loop around it can be vectorised."""
    return cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))


def parallel(function: Function) -> Function:
    """A kernel with a `prange`. Under OpenMP it runs on torch's threads, which are awake already."""
    return cast(Function, _cached(numba.njit(nogil=True, parallel=True, **OPTIONS)(function)))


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


def _cached(dispatcher: Any) -> Any:
    """numba watches only a kernel's own file, though helpers and constants from others are compiled into it."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # numba found no folder to write in
        _warn_of_no_cache()
    else:
        dispatcher._cache._cache_file._source_stamp = _digest(Path(dispatcher.py_func.__code__.co_filename))
    return dispatcher


@cache
def _warn_of_no_cache() -> None:
    logging.warning("no cache folder is writable, so kernels compile at every start. Set NUMBA_CACHE_DIR to keep them")


@cache
def _digest(file: Path) -> str:
    """Of the file, and of every module of this package that it imports, directly or not."""
    files = [file]
    for each in files:
        files += [other for other in _imports(each) if other not in files]
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()


@cache
def _imports(file: Path) -> list[Path]:
    modules = []
    for package, names in _IMPORT.findall(file.read_bytes()):
        folder = _ROOT.joinpath(*package.decode().split("."))
        modules += [folder / name.decode() for name in re.findall(rb"\w+", names)] if folder.is_dir() else [folder]
    return [path for module in modules if (path := module.with_suffix(".py")).is_file()]
