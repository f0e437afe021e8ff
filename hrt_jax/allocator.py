"""Keeps freed memory in the process, for commands that run one step many times."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From malloc.h.


def reuse_freed_memory() -> None:
    """Call before JAX starts its threads. It affects the whole process.

    XLA allocates a step's temporaries anew at each call, and glibc maps blocks that
    large afresh, so that every page faults again: a tenth of a step's time on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # Only the main arena can hold such blocks.
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
