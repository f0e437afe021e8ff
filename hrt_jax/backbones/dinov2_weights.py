"""DINOv2 weights from a checkpoint in transformers' naming."""

import functools
import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from hrt_jax.backbones.dinov2 import Dinov2
from hrt_jax.backbones.transformer import Block, read_affine, read_patch_embedding


def from_checkpoint(
    tensors: Mapping[str, np.ndarray], *, num_layers: int, grid: int
) -> Dinov2:
    """Reads the weights, with position embeddings for `grid` x `grid` patches."""
    tensors = {name.removeprefix("dinov2."): value for name, value in tensors.items()}
    read = functools.partial(read_affine, tensors)

    def read_block(layer: str) -> Block:
        heads = (f"{layer}.attention.attention.{x}" for x in ("query", "key", "value"))
        # Each layer scale folds into the dense layer before it.
        first, second = (tensors[f"{layer}.layer_scale{x}.lambda1"] for x in (1, 2))
        return Block(
            attention_norm=read(f"{layer}.norm1"),
            query_key_value=read(*heads),
            merge=read(f"{layer}.attention.output.dense", scale=first),
            mlp_norm=read(f"{layer}.norm2"),
            expand=read(f"{layer}.mlp.fc1"),
            contract=read(f"{layer}.mlp.fc2", scale=second),
        )

    projection = "embeddings.patch_embeddings.projection"
    positions = tensors["embeddings.position_embeddings"][0]
    return Dinov2(
        patch_embedding=read_patch_embedding(tensors, projection),
        class_token=jnp.asarray(tensors["embeddings.cls_token"][0, 0]),
        positions=_resize_positions(positions, grid),
        blocks=[read_block(f"encoder.layer.{index}") for index in range(num_layers)],
        final_norm=read("layernorm"),
    )


def _resize_positions(positions: np.ndarray, grid: int) -> jax.Array:
    trained_grid = math.isqrt(len(positions) - 1)
    square = positions[1:].reshape(trained_grid, trained_grid, -1)
    resize = _bicubic_matrix(trained_grid, grid)
    square = np.einsum("iy,jx,yxc->ijc", resize, resize, square, optimize=True)
    return jnp.asarray(np.concatenate([positions[:1], square.reshape(grid**2, -1)]))


def _bicubic_matrix(old: int, new: int) -> np.ndarray:
    """PyTorch's bicubic resize: a = -0.75, where JAX's and Pillow's have -0.5."""
    a = -0.75
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    x = np.abs(taps - centres)
    near, far = ((a + 2) * x - (a + 3)) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4)
    matrix = np.zeros((new, old), np.float32)
    places = (np.arange(new)[:, None], taps.clip(0, old - 1))
    np.add.at(matrix, places, np.where(x <= 1, near, far))
    return matrix
