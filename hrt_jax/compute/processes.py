"""What the processes of one `jax.distributed` job do together.

All of them make the same calls in the same order. With one process, each function
here does the plain thing.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from flax.serialization import msgpack_restore, msgpack_serialize
from jax.experimental import multihost_utils
from jax.experimental.compilation_cache import compilation_cache

T = TypeVar("T")
P = ParamSpec("P")


def is_first() -> bool:
    return jax.process_index() == 0


def own_share(items: Sequence[T]) -> Sequence[T]:
    """This process's contiguous slice of `items`."""
    index, count = jax.process_index(), jax.process_count()
    return items[len(items) * index // count : len(items) * (index + 1) // count]


def must_compile_together() -> bool:
    """Whether a process that loads a program from JAX's cache would hang the others.

    On GPUs each process tunes a share of a joint program's kernels, and waits for the
    other shares. Even a shared cache can hit in one process and miss in another.
    """
    return jax.process_count() > 1 and jax.default_backend() == "gpu"


def use_compilation_cache(enabled: bool) -> None:
    jax.config.update("jax_enable_compilation_cache", enabled)
    compilation_cache.reset_cache()  # Else JAX keeps to its first choice.


@contextlib.contextmanager
def compiling_together() -> Iterator[None]:
    """Turns JAX's compilation cache off inside, if `must_compile_together`."""
    if not must_compile_together():
        yield
        return
    enabled = jax.config.values["jax_enable_compilation_cache"]
    use_compilation_cache(False)
    try:
        yield
    finally:
        use_compilation_cache(enabled)


def wait_for_all() -> None:
    if jax.process_count() > 1:
        with compiling_together():
            multihost_utils.sync_global_devices("hrt_jax")


def on_first(write: Callable[P, None]) -> Callable[P, None]:
    """Decorates `write` to run in process 0 only, while the others wait."""

    @functools.wraps(write)
    def once(*args: P.args, **kwargs: P.kwargs) -> None:
        wait_for_all()
        if is_first():
            write(*args, **kwargs)
        wait_for_all()

    return once


def from_all(value: Any) -> list[Any]:
    """Gathers each process's `value`: lists and dicts of arrays, numbers and bytes."""
    if jax.process_count() == 1:
        return [value]
    packed = np.frombuffer(msgpack_serialize(value), np.uint8)
    with compiling_together():
        sizes = multihost_utils.process_allgather(np.array(len(packed)))
        rows = multihost_utils.process_allgather(np.resize(packed, sizes.max()))
    return [msgpack_restore(x[:n].tobytes()) for x, n in zip(rows, sizes, strict=True)]


def from_first(compute: Callable[[], T]) -> T:
    return from_all(compute() if is_first() else None)[0]
