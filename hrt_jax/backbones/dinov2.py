"""A frozen DINOv2 vision transformer, at any multiple of its patch size."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.backbones.transformer import (
    Affine,
    Block,
    apply_block,
    embed_patches,
    layer_norm,
)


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
    grid = math.isqrt(len(weights.positions) - 1)
    tokens = embed_patches(weights.patch_embedding, images, grid)
    class_token = jnp.broadcast_to(weights.class_token, tokens[:, :1].shape)
    tokens = jnp.concatenate([class_token, tokens], axis=1) + weights.positions[None]
    for block in weights.blocks:
        tokens = apply_block(
            block, tokens, num_heads=num_heads, epsilon=epsilon, pre_norm=True
        )
    tokens = layer_norm(weights.final_norm, tokens, epsilon)
    return tokens[:, 1:], tokens[:, 0]
