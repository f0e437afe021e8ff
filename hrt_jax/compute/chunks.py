"""Applies a function to a batch in chunks whose size suits the device."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, ArrayLike

CACHED_PATCHES = 256  # About as many as a CPU routes within its cache.
_KEPT = "kept"


def chunk_for(on_cpu: int) -> int:
    """A CPU wants chunks that fit its cache. Other devices want all, which is 0."""
    return max(on_cpu, 1) if jax.default_backend() == "cpu" else 0


def map_images(
    function: Callable[..., Any], *batches: ArrayLike, chunk_size: int
) -> Any:
    """`function(*batches)`, computed for some images at a time.

    The backward pass computes each chunk again, which keeps its large temporaries in
    cache and is faster than reading them back from memory.
    """
    policy = jax.checkpoint_policies.save_only_these_names(_KEPT)
    recomputed = jax.checkpoint(function, prevent_cse=False, policy=policy)
    # With unequal shares, XLA would exchange images wherever their axis is reshaped.
    even = jax.tree.map(lambda x: _filled(x, 0, _devices()), batches)
    results = map_chunks(recomputed, *even, chunk_size=chunk_size)
    return jax.tree.map(lambda x: x[: _count(batches)], results)


def keep_for_backward(value: Array) -> Array:
    """Marks a value that `map_images` stores, as it costs more to compute again."""
    return checkpoint_name(value, _KEPT)


def vmap_items(function: Callable[..., Any]) -> Callable[..., Any]:
    """`vmap`, but for a single item without its axis, which slows XLA on a CPU."""

    def mapped(*chunks: Any) -> Any:
        if _count(chunks) > 1:
            return jax.vmap(function)(*chunks)
        item = jax.tree.map(lambda x: x[0], chunks)
        return jax.tree.map(lambda x: x[None], function(*item))

    return mapped


def map_chunks(function: Callable[..., Any], *items: Any, chunk_size: int) -> Any:
    """A chunk has at most `chunk_size` items from each device of the current mesh."""
    count, devices = _count(items), _devices()
    share = math.ceil(count / devices)
    if not 0 < chunk_size < share:
        return function(*items)
    # The size that needs the least filling, if it is not much smaller.
    size = min(range(chunk_size, chunk_size // 3, -1), key=lambda x: -share % x)

    def split(array: Array) -> Array:
        shares = _filled(array, 0, devices).reshape(devices, share, *array.shape[1:])
        chunks = _filled(shares, 1, size).reshape(devices, -1, size, *array.shape[1:])
        return chunks.swapaxes(0, 1).reshape(-1, devices * size, *array.shape[1:])

    def join(chunks: Array) -> Array:
        steps, _, *item = chunks.shape
        shares = chunks.reshape(steps, devices, size, *item).swapaxes(0, 1)
        shares = shares.reshape(devices, steps * size, *item)[:, :share]
        return shares.reshape(devices * share, *item)[:count]

    chunks = jax.tree.map(split, items)
    return jax.tree.map(join, jax.lax.map(lambda chunk: function(*chunk), chunks))


def _filled(array: Array, axis: int, multiple: int) -> Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths, constant_values=1)  # Zeros would mask every patch.


def _devices() -> int:
    return jax.sharding.get_abstract_mesh().size or 1


def _count(items: Any) -> int:
    return len(jax.tree.leaves(items)[0])
