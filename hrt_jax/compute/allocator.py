"""When glibc keeps freed memory, and when it gives it back. Elsewhere, nothing."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From malloc.h.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """Call before JAX starts its threads. It affects the whole process.

    XLA allocates a step's temporaries anew at each call, and glibc maps blocks that
    large afresh, so that every page faults again: a tenth of a step's time on a CPU.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # Only the main arena can hold such blocks.
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def release_freed_memory() -> None:
    """Gives back freed pages: the compiler's, and blocks that no step fits again."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
