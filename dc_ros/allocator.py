"""Tuning glibc's allocator. Only our own programs do that: a library must leave its host's alone."""

import ctypes
import gc
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def _glibc() -> ctypes.CDLL | None:
    return libc if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim") else None


def keep_freed_frames() -> None:
    """Let a frame reuse the last one's pages. Faulting new ones in costs more than several stages do."""
    if libc := _glibc():
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that glibc takes, and enough for 4K in float32
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(M_ARENA_MAX, 1)  # other threads' arenas give their pages back whatever the thresholds


def release_freed() -> None:
    """Give back what starting up used."""
    gc.collect()
    if libc := _glibc():
        libc.malloc_trim(0)
