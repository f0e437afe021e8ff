"""A frozen BERT text encoder, and its weights from a transformers checkpoint."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from hrt_jax.backbones.transformer import (
    Affine,
    Block,
    apply_block,
    layer_norm,
    read_affine,
)


class Bert(NamedTuple):
    words: Float[Array, "vocabulary channel"]
    positions: Float[Array, "position channel"]
    token_types: Float[Array, "type channel"]
    embedding_norm: Affine
    blocks: list[Block]


def apply(
    weights: Bert,
    ids: Int[Array, "batch token"],
    mask: Bool[Array, "batch token"],
    *,
    num_heads: int,
    epsilon: float,
) -> Float[Array, "batch channel"]:
    """Returns the mean of each text's output tokens. `mask` is false for padding."""
    tokens = weights.words[ids] + weights.positions[None, : ids.shape[1]]
    tokens += weights.token_types[None, :1]
    tokens = layer_norm(weights.embedding_norm, tokens, epsilon)
    for block in weights.blocks:
        tokens = apply_block(
            block,
            tokens,
            num_heads=num_heads,
            epsilon=epsilon,
            pre_norm=False,
            mask=mask,
        )
    return tokens.mean(axis=1, where=mask[..., None])


def from_checkpoint(tensors: Mapping[str, np.ndarray], *, num_layers: int) -> Bert:
    tensors = {_current_name(name): value for name, value in tensors.items()}

    def read_block(layer: str) -> Block:
        heads = (f"{layer}.attention.self.{x}" for x in ("query", "key", "value"))
        return Block(
            attention_norm=read_affine(tensors, f"{layer}.attention.output.LayerNorm"),
            query_key_value=read_affine(tensors, *heads),
            merge=read_affine(tensors, f"{layer}.attention.output.dense"),
            mlp_norm=read_affine(tensors, f"{layer}.output.LayerNorm"),
            expand=read_affine(tensors, f"{layer}.intermediate.dense"),
            contract=read_affine(tensors, f"{layer}.output.dense"),
        )

    words, positions, token_types = (
        jnp.asarray(tensors[f"embeddings.{x}_embeddings.weight"])
        for x in ("word", "position", "token_type")
    )
    norm = read_affine(tensors, "embeddings.LayerNorm")
    blocks = [read_block(f"encoder.layer.{index}") for index in range(num_layers)]
    return Bert(words, positions, token_types, norm, blocks)


def _current_name(name: str) -> str:
    """The first BERT checkpoints have TensorFlow's names for LayerNorm's weights."""
    name = name.removeprefix("bert.")
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
