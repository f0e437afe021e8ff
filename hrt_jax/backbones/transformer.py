"""The layers of a frozen transformer encoder, for images and for text."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from hrt_jax.compute.precision import matmul

Tokens = Float[Array, "batch token channel"]


class Affine(NamedTuple):
    """A dense layer's (in, out) kernel or a layer norm's scale, and the bias."""

    weight: Array
    bias: Array


class Block(NamedTuple):
    """One layer: self-attention, whose heads `merge` projects, and then an MLP."""

    attention_norm: Affine
    query_key_value: Affine
    merge: Affine
    mlp_norm: Affine
    expand: Affine
    contract: Affine


def read_affine(
    tensors: Mapping[str, np.ndarray], *names: str, scale: np.ndarray | float = 1.0
) -> Affine:
    """Joins the named PyTorch layers into one, whose outputs `scale` multiplies."""
    weight = np.concatenate([tensors[f"{name}.weight"] for name in names]).T
    bias = np.concatenate([tensors[f"{name}.bias"] for name in names])
    return Affine(jnp.asarray(weight * scale), jnp.asarray(bias * scale))


def read_patch_embedding(tensors: Mapping[str, np.ndarray], name: str) -> Affine:
    """A convolution whose stride is its size, as the layer of `embed_patches`."""
    kernel, bias = read_affine(tensors, name)
    return Affine(kernel.swapaxes(0, 1).reshape(-1, len(bias)), bias)


def embed_patches(
    layer: Affine, images: Float[Array, "batch size size 3"], grid: int
) -> Tokens:
    """A token for each patch, row by row. Pixels beyond the last patch are left out."""
    side = math.isqrt(len(layer.weight) // 3)
    images = images[:, : grid * side, : grid * side]
    patches = images.reshape(len(images), grid, side, grid, -1).swapaxes(2, 3)
    return dense(layer, patches.reshape(len(images), grid**2, -1))


def gelu(values: Array) -> Array:
    """Exact GELU. `jax.nn.gelu` uses erfc, which takes three times as long on a CPU."""
    return values * (1 + jax.lax.erf(values / math.sqrt(2))) / 2


def apply_block(
    block: Block,
    tokens: Tokens,
    *,
    num_heads: int,
    epsilon: float,
    pre_norm: bool,
    mask: Bool[Array, "batch token"] | None = None,
    activation: Callable[[Array], Array] = gelu,
) -> Tokens:
    """Normalises each branch's input (`pre_norm`, ViT) or each residual sum (BERT).

    No token attends to those where `mask` is false.
    """

    def self_attention(tokens: Array) -> Array:
        heads = dense(block.query_key_value, tokens)
        heads = heads.reshape(*tokens.shape[:2], 3, num_heads, -1)
        queries, keys, values = heads.transpose(2, 0, 3, 1, 4)
        attended = attend(queries, keys, values, mask).swapaxes(1, 2)
        return dense(block.merge, attended.reshape(tokens.shape))

    def mlp(tokens: Array) -> Array:
        return dense(block.contract, activation(dense(block.expand, tokens)))

    for norm, branch in (block.attention_norm, self_attention), (block.mlp_norm, mlp):
        if pre_norm:
            tokens += branch(layer_norm(norm, tokens, epsilon))
        else:
            tokens = layer_norm(norm, tokens + branch(tokens), epsilon)
    return tokens


def attend(
    queries: Float[Array, "batch head query dim"],
    keys: Float[Array, "batch head token dim"],
    values: Float[Array, "batch head token dim"],
    mask: Bool[Array, "batch token"] | None = None,
) -> Float[Array, "batch head query dim"]:
    """Dot-product attention. Heads first and dividing last save a tenth on a CPU."""
    logits = matmul(queries / math.sqrt(keys.shape[-1]), keys, transposed=True)
    if mask is not None:
        logits = jnp.where(mask[:, None, None], logits, jnp.finfo(logits.dtype).min)
    weights = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
    return matmul(weights, values) / weights.sum(axis=-1, keepdims=True)


def layer_norm(layer: Affine, tokens: Tokens, epsilon: float) -> Tokens:
    variance = tokens.var(axis=-1, keepdims=True)  # standardize's own loses precision.
    tokens = jax.nn.standardize(tokens, variance=variance, epsilon=epsilon)
    return tokens * layer.weight[None, None] + layer.bias[None, None]


def dense(layer: Affine, tokens: Array) -> Array:
    return matmul(tokens, layer.weight) + layer.bias[None, None]
