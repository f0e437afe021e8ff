"""Small pieces that the models share."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.routing import layer_norm


def unit_length(vectors: Float[Array, "*any dim"]) -> Float[Array, "*any dim"]:
    """Scales each vector to length 1. A zero vector stays zero."""
    squares = (vectors**2).sum(axis=-1, keepdims=True)
    return vectors * jax.lax.rsqrt(jnp.maximum(squares, 1e-24))


def unit(vectors: Any) -> Any:
    """`unit_length` for NumPy's arrays as well as JAX's."""
    return vectors / ((vectors**2).sum(axis=-1, keepdims=True) + 1e-20) ** 0.5


def random_unit_vectors(key: Array, shape: tuple[int, ...]) -> Array:
    return unit_length(jax.random.normal(key, shape))


def unfused(value: Array) -> Array:
    """An optimisation barrier: XLA computes `value` once, not fused into each use."""
    return jax.lax.optimization_barrier(value)


class CapsuleNorm(nn.Module):
    """LayerNorm with scale and bias, as a plain function that JAX's loops can call."""

    @nn.compact
    def __call__(self, dim: int) -> Callable[[Array], Array]:
        scale = self.param("scale", nn.initializers.ones, (dim,))
        bias = self.param("bias", nn.initializers.zeros, (dim,))
        return jnp.vectorize(
            lambda capsule: layer_norm(capsule) * scale + bias, signature="(d)->(d)"
        )
