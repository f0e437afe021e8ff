"""Small pieces that the models share."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, ArrayLike, Float

from hrt_jax.routing import layer_norm

_KEPT = "kept"


def unit_length(vectors: Float[Array, "*any dim"]) -> Float[Array, "*any dim"]:
    """Scales each vector to length 1. A zero vector stays zero."""
    squares = (vectors**2).sum(axis=-1, keepdims=True)
    return vectors * jax.lax.rsqrt(jnp.maximum(squares, 1e-24))


def random_unit_vectors(key: Array, shape: tuple[int, ...]) -> Array:
    return unit_length(jax.random.normal(key, shape))


def map_images(
    function: Callable[..., Any], *batches: ArrayLike, chunk_size: int
) -> Any:
    """`vmap(function)(*batches)`, computed `chunk_size` images at a time.

    The backward pass computes each chunk again, which keeps its large temporaries in
    cache and is faster than reading them back from memory.
    """
    one_image = jax.checkpoint(
        lambda image: function(*image),
        prevent_cse=False,
        policy=jax.checkpoint_policies.save_only_these_names(_KEPT),
    )
    return jax.lax.map(
        one_image, batches, batch_size=chunk_size if chunk_size > 1 else None
    )


def keep_for_backward(value: Array) -> Array:
    """Marks a value that `map_images` stores, as it costs more to compute again."""
    return checkpoint_name(value, _KEPT)


def unfused(value: Array) -> Array:
    """Has XLA compute `value`, and its gradient, once and not again inside each use."""
    return jax.lax.optimization_barrier(value)


class CapsuleNorm(nn.Module):
    """LayerNorm's weights. Gives a plain function, which JAX's loops can call."""

    @nn.compact
    def __call__(self, dim: int) -> Callable[[Array], Array]:
        scale = self.param("scale", nn.initializers.ones, (dim,))
        bias = self.param("bias", nn.initializers.zeros, (dim,))
        return jnp.vectorize(
            lambda capsule: layer_norm(capsule) * scale + bias, signature="(d)->(d)"
        )
