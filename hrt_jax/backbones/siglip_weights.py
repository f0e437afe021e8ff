"""SigLIP's weights and options from a checkpoint in transformers' naming."""

import functools
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from hrt_jax.backbones.siglip import Encoder, ImageTower, Pooling, TextTower
from hrt_jax.backbones.transformer import (
    Affine,
    Block,
    read_affine,
    read_patch_embedding,
)

Tensors = Mapping[str, np.ndarray]
TOKEN_VECTORS = "text_model.embeddings.token_embedding.weight"
# A config.json lists only what differs from these.
_DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
    "image_size": 224,
}


def is_siglip(config: Mapping[str, Any]) -> bool:
    """SigLIP 2's checkpoints of one image size have this type too, unlike NaFlex's."""
    return config.get("model_type") == "siglip" and all(
        tower_config(config, tower)["hidden_act"] == _DEFAULTS["hidden_act"]
        for tower in ("vision", "text")
    )


def tower_config(config: Mapping[str, Any], tower: str) -> dict[str, Any]:
    return _DEFAULTS | config.get(f"{tower}_config", {})


def image_tower(tensors: Tensors, num_layers: int) -> ImageTower:
    head = "vision_model.head"
    kernel, bias = (
        tensors[f"{head}.attention.in_proj_{x}"] for x in ("weight", "bias")
    )
    width = kernel.shape[1]
    query = kernel[:width] @ tensors[f"{head}.probe"].ravel() + bias[:width]
    layers = ("attention.out_proj", "layernorm", "mlp.fc1", "mlp.fc2")
    return ImageTower(
        read_patch_embedding(tensors, "vision_model.embeddings.patch_embedding"),
        _encoder(tensors, "vision_model", "post_layernorm", num_layers),
        Pooling(
            jnp.asarray(query),
            Affine(jnp.asarray(kernel[width:].T), jnp.asarray(bias[width:])),
            *(read_affine(tensors, f"{head}.{layer}") for layer in layers),
        ),
    )


def text_tower(tensors: Tensors, num_layers: int) -> TextTower:
    return TextTower(
        _encoder(tensors, "text_model", "final_layer_norm", num_layers),
        read_affine(tensors, "text_model.head"),
    )


def _encoder(tensors: Tensors, tower: str, final_norm: str, num_layers: int) -> Encoder:
    read = functools.partial(read_affine, tensors)

    def read_block(layer: str) -> Block:
        return Block(
            attention_norm=read(f"{layer}.layer_norm1"),
            query_key_value=read(*(f"{layer}.self_attn.{x}_proj" for x in "qkv")),
            merge=read(f"{layer}.self_attn.out_proj"),
            mlp_norm=read(f"{layer}.layer_norm2"),
            expand=read(f"{layer}.mlp.fc1"),
            contract=read(f"{layer}.mlp.fc2"),
        )

    return Encoder(
        jnp.asarray(tensors[f"{tower}.embeddings.position_embedding.weight"]),
        [read_block(f"{tower}.encoder.layers.{x}") for x in range(num_layers)],
        read(f"{tower}.{final_norm}"),
    )
