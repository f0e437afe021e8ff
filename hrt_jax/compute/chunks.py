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
    """The chunk size: `on_cpu` on a CPU, and 0 (the whole batch) on other devices."""
    return max(on_cpu, 1) if jax.default_backend() == "cpu" else 0


def map_images(
    function: Callable[..., Any], *batches: ArrayLike, chunk_size: int
) -> Any:
    """`function(*batches)`, computed `chunk_size` images at a time (0 for all).

    The backward pass computes each chunk again, which keeps its large temporaries in
    cache and is faster than reading them back from memory.
    """
    policy = jax.checkpoint_policies.save_only_these_names(_KEPT)
    recomputed = jax.checkpoint(function, prevent_cse=False, policy=policy)
    # With unequal shares, XLA would exchange images wherever their axis is reshaped.
    padded = jax.tree.map(lambda x: _pad_to_multiple(x, 0, _num_devices()), batches)
    results = map_chunks(recomputed, *padded, chunk_size=chunk_size)
    return jax.tree.map(lambda x: x[: _batch_size(batches)], results)


def keep_for_backward(value: Array) -> Array:
    """Has `map_images` save `value` for the backward pass, and not recompute it."""
    return checkpoint_name(value, _KEPT)


def vmap_items(function: Callable[..., Any]) -> Callable[..., Any]:
    """`vmap` that drops a batch axis of size 1, since that slows XLA on a CPU."""

    def mapped(*chunks: Any) -> Any:
        if _batch_size(chunks) > 1:
            return jax.vmap(function)(*chunks)
        item = jax.tree.map(lambda x: x[0], chunks)
        return jax.tree.map(lambda x: x[None], function(*item))

    return mapped


def map_chunks(function: Callable[..., Any], *items: Any, chunk_size: int) -> Any:
    """`function(*items)` in chunks of up to `chunk_size` per device (0 for all)."""
    count, devices = _batch_size(items), _num_devices()
    share = math.ceil(count / devices)
    if not 0 < chunk_size < share:
        return function(*items)
    # The size that needs the least filling, if it is not much smaller.
    size = min(range(chunk_size, chunk_size // 3, -1), key=lambda x: -share % x)

    def split(array: Array) -> Array:
        shares = _pad_to_multiple(array, 0, devices).reshape(
            devices, share, *array.shape[1:]
        )
        chunks = _pad_to_multiple(shares, 1, size).reshape(
            devices, -1, size, *array.shape[1:]
        )
        return chunks.swapaxes(0, 1).reshape(-1, devices * size, *array.shape[1:])

    def join(chunks: Array) -> Array:
        steps, _, *item = chunks.shape
        shares = chunks.reshape(steps, devices, size, *item).swapaxes(0, 1)
        shares = shares.reshape(devices, steps * size, *item)[:, :share]
        return shares.reshape(devices * share, *item)[:count]

    chunks = jax.tree.map(split, items)
    return jax.tree.map(join, jax.lax.map(lambda chunk: function(*chunk), chunks))


def _pad_to_multiple(array: Array, axis: int, multiple: int) -> Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths, constant_values=1)  # Zeros would mask every patch.


def _num_devices() -> int:
    return jax.sharding.get_abstract_mesh().size or 1


def _batch_size(items: Any) -> int:
    return len(jax.tree.leaves(items)[0])
