"""The frozen towers of SigLIP 1 and 2, which put images and texts in one space."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.backbones.transformer import (
    Affine,
    Block,
    Tokens,
    apply_block,
    attend,
    dense,
    embed_patches,
    layer_norm,
)

_gelu = functools.partial(jax.nn.gelu, approximate=True)


class Encoder(NamedTuple):
    positions: Float[Array, "token channel"]
    blocks: list[Block]
    final_norm: Affine


class Pooling(NamedTuple):
    """Attention from one learned query to all patches, and then an MLP."""

    query: Float[Array, " channel"]
    key_value: Affine
    merge: Affine
    mlp_norm: Affine
    expand: Affine
    contract: Affine


class ImageTower(NamedTuple):
    patch_embedding: Affine
    encoder: Encoder
    pooling: Pooling


class TextTower(NamedTuple):
    """All but the table of token vectors, which is most of the checkpoint."""

    encoder: Encoder
    projection: Affine


def apply_to_images(
    weights: ImageTower,
    images: Float[Array, "batch size size 3"],
    *,
    num_heads: int,
    epsilon: float,
) -> tuple[Float[Array, "batch patch channel"], Float[Array, "batch channel"]]:
    """Returns the patch tokens, row by row, and each image's vector."""
    grid = math.isqrt(len(weights.encoder.positions))
    tokens = embed_patches(weights.patch_embedding, images, grid)
    tokens = _encode(weights.encoder, tokens, num_heads, epsilon)

    pooling, (batch, count, width) = weights.pooling, tokens.shape
    heads = dense(pooling.key_value, tokens).reshape(batch, count, 2, num_heads, -1)
    keys, values = heads.transpose(2, 0, 3, 1, 4)
    queries = jnp.broadcast_to(
        pooling.query.reshape(1, num_heads, 1, -1), keys[:, :, :1].shape
    )
    pooled = dense(pooling.merge, attend(queries, keys, values).reshape(-1, 1, width))
    hidden = dense(pooling.expand, layer_norm(pooling.mlp_norm, pooled, epsilon))
    return tokens, (pooled + dense(pooling.contract, _gelu(hidden)))[:, 0]


def apply_to_texts(
    weights: TextTower, tokens: Tokens, *, num_heads: int, epsilon: float
) -> Float[Array, "batch joint"]:
    """Each text's vector. As in training, padding is attended to and gives it."""
    tokens = _encode(weights.encoder, tokens, num_heads, epsilon)
    return dense(weights.projection, tokens[:, -1:])[:, 0]


def _encode(encoder: Encoder, tokens: Tokens, num_heads: int, epsilon: float) -> Tokens:
    tokens += encoder.positions[None]
    for block in encoder.blocks:
        tokens = apply_block(
            block,
            tokens,
            num_heads=num_heads,
            epsilon=epsilon,
            pre_norm=True,
            activation=_gelu,
        )
    return layer_norm(encoder.final_norm, tokens, epsilon)
