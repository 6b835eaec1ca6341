"""Compiled kernels on disk. A cache that is stale, damaged or unwritable costs only the time to compile."""

import hashlib
import logging
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from dc_ros.files import replacing

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from (dc_ros[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def cached(dispatcher: Any) -> Any:
    try:
        dispatcher._cache = _Cache(dispatcher.py_func)
    except RuntimeError:  # numba found no folder to write in
        _warn("no cache folder is writable")
    return dispatcher


class _Cache(FunctionCache):
    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        # numba watches only a kernel's own file, though helpers and constants from others are compiled into it.
        version = numba.__version__, sys.version, _digest(Path(function.__code__.co_filename))
        self._cache_file = _Entries(Path(self._cache_path, self._impl.filename_base), version)  # type: ignore[assignment]

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            _warn(f"the cache cannot be written ({error.strerror})")


class _Entries:
    """One file for each signature, which proves itself whole and current.

    numba's own have no checksum, and an index beside them that a power cut can leave pointing at older code.
    """

    def __init__(self, stem: Path, version: tuple[str, ...]) -> None:
        self._stem, self._version = stem, version

    def load(self, key: tuple) -> Any:
        try:
            content = zlib.decompress(self._path(key).read_bytes())
        except (OSError, zlib.error):
            return None
        label = self._label(key)
        return pickle.loads(content[len(label) :]) if content.startswith(label) else None

    def save(self, key: tuple, data: Any) -> None:
        with replacing(self._path(key)) as path:
            path.write_bytes(zlib.compress(self._label(key) + dumps(data), 0))  # for the checksum alone

    def _label(self, key: tuple) -> bytes:
        return repr((self._version, key)).encode()

    def _path(self, key: tuple) -> Path:
        """By signature and CPU, so that newer code takes the older's place."""
        return Path(f"{self._stem}.{zlib.crc32(repr(key[:2]).encode()):08x}.nbc")


@cache
def _warn(cause: str) -> None:
    logging.warning(f"{cause}, so kernels compile at every start. Set NUMBA_CACHE_DIR to keep them")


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
