"""A frozen DINOv2 vision transformer, at any multiple of its patch size."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.compute.precision import matmul


class Affine(NamedTuple):
    """A dense layer, or a layer norm's scale and bias."""

    weight: Array
    bias: Array


class Block(NamedTuple):
    """One encoder layer. Its layer scales are folded into `merge` and `contract`."""

    attention_norm: Affine
    query_key_value: Affine
    merge: Affine
    mlp_norm: Affine
    expand: Affine
    contract: Affine


class Dinov2(NamedTuple):
    patch_embedding: Affine
    class_token: Float[Array, " channel"]
    positions: Float[Array, "token channel"]
    blocks: list[Block]
    final_norm: Affine


def apply(
    weights: Dinov2,
    images: Float[Array, "batch size size 3"],
    *,
    num_heads: int,
    epsilon: float,
) -> tuple[Float[Array, "batch patch channel"], Float[Array, "batch channel"]]:
    """Returns the patch tokens, row by row, and the class token."""
    batch, size = images.shape[:2]
    grid = math.isqrt(len(weights.positions) - 1)
    patches = images.reshape(batch, grid, size // grid, grid, -1).swapaxes(2, 3)
    tokens = _dense(weights.patch_embedding, patches.reshape(batch, grid**2, -1))
    class_token = jnp.broadcast_to(weights.class_token, tokens[:, :1].shape)
    tokens = jnp.concatenate([class_token, tokens], axis=1) + weights.positions[None]

    def normalize(layer: Affine, tokens: Array) -> Array:
        variance = tokens.var(axis=-1, keepdims=True)  # Its own formula cancels badly.
        tokens = jax.nn.standardize(tokens, variance=variance, epsilon=epsilon)
        return tokens * layer.weight[None, None] + layer.bias[None, None]

    for block in weights.blocks:
        heads = _dense(block.query_key_value, normalize(block.attention_norm, tokens))
        heads = heads.reshape(batch, grid**2 + 1, 3, num_heads, -1)
        mixed = _attend(*heads.transpose(2, 0, 3, 1, 4)).swapaxes(1, 2)
        tokens += _dense(block.merge, mixed.reshape(tokens.shape))
        hidden = _dense(block.expand, normalize(block.mlp_norm, tokens))
        tokens += _dense(block.contract, _gelu(hidden))
    tokens = normalize(weights.final_norm, tokens)
    return tokens[:, 1:], tokens[:, 0]


def _attend(queries: Array, keys: Array, values: Array) -> Array:
    """Heads first and the division last: JAX's own is a tenth slower on a CPU."""
    logits = matmul(queries / math.sqrt(keys.shape[-1]), keys, transposed=True)
    weights = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
    return matmul(weights, values) / weights.sum(axis=-1, keepdims=True)


def _gelu(values: Array) -> Array:
    """JAX's own goes by erfc, which takes three times as long on a CPU."""
    return values * (1 + jax.lax.erf(values / math.sqrt(2))) / 2


def _dense(layer: Affine, tokens: Array) -> Array:
    return matmul(tokens, layer.weight) + layer.bias[None, None]
