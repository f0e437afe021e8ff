"""Controls when glibc returns freed memory to the system. No effect without glibc."""

import contextlib
import ctypes
import importlib.metadata
import importlib.util
import math
import mmap
import platform
import threading

import jax
import numpy as np

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From malloc.h.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """Makes glibc keep freed memory, process-wide. Call before JAX starts threads.

    XLA allocates a step's temporaries anew at each call, and glibc maps blocks that
    large afresh, so that every page faults again: a tenth of a step's time on a CPU.
    Where JAX may use an accelerator it does nothing: the temporaries lie there, and the
    threads that decode images would queue for the single arena.
    """
    if _GLIBC and _runs_on_cpu():
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # Only the main arena can hold such blocks.
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def _runs_on_cpu() -> bool:
    """Avoids `jax.default_backend`, which would start JAX's threads."""
    if platforms := jax.config.values["jax_platforms"]:
        return platforms.partition(",")[0] == "cpu"
    plugins = importlib.metadata.entry_points(group="jax_plugins")
    return not plugins and not importlib.util.find_spec("libtpu")


def release_freed_memory() -> None:
    """Returns the heap's free pages to the operating system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def release_stranded_memory() -> None:
    """Trims the heap in 30 ms, when a step started now has allocated its buffers."""
    threading.Timer(0.03, release_freed_memory).start()


def own_pages(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array outside the heap, where it would split a step's freed block.

    Being aligned, it is used in place by JAX's CPU backend.
    """
    size = math.prod(shape) * dtype.itemsize
    pages = mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
    if _GLIBC:
        with contextlib.suppress(OSError):  # The kernel may have no large pages.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, pages)
