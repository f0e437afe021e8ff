"""A BERT sentence encoder, such as MiniLM: the mean of a phrase's token vectors."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from tokenizers import Tokenizer

from hrt_jax.errors import InputError
from hrt_jax.io.pretrained import Pretrained
from hrt_jax.io.storage import reading

_FILES = ("model.safetensors", "config.json", "tokenizer.json")
_MAX_TOKENS = 32  # These are names, not articles.
_BATCH = 128


def encode_phrases(
    name: str, phrases: Sequence[str]
) -> Float[np.ndarray, "phrase word"]:
    model = Pretrained(name, "semantics.attribute_vectors", _FILES)
    config = model.config()
    if (
        config.get("model_type") != "bert"
        or config.get("hidden_act") != "gelu"
        or config.get("position_embedding_type", "absolute") != "absolute"
    ):
        raise InputError(
            f"{name} is not a standard BERT model. Use one such as "
            "sentence-transformers/all-MiniLM-L6-v2 as semantics.attribute_vectors."
        )
    with reading(path := model.locate("tokenizer.json"), model.fix):
        tokenizer = Tokenizer.from_file(str(path))
    tokenizer.enable_truncation(_MAX_TOKENS)
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(list(phrases))
    tokens = np.array([encoding.ids for encoding in encodings])
    masks = np.array([encoding.attention_mask for encoding in encodings], bool)

    def encode(weights: Mapping[str, Array]) -> Array:
        def one(phrase: tuple[Array, Array]) -> Array:
            return _encode(weights, config, *phrase)

        return jax.lax.map(one, (tokens, masks), batch_size=_BATCH)

    weights = {_plain_name(x): y for x, y in model.checkpoint().tensors.items()}
    try:
        with jax.default_matmul_precision("float32"):
            return np.asarray(jax.jit(encode)(weights))
    except KeyError as error:
        raise InputError(f"{name} lacks {error}. Use a standard BERT model.") from error


def _plain_name(tensor: str) -> str:
    """The first BERT checkpoints have TensorFlow's names for LayerNorm's weights."""
    tensor = tensor.removeprefix("bert.")
    return tensor.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _encode(
    weights: Mapping[str, Array],
    config: Mapping[str, Any],
    tokens: Int[Array, " token"],
    mask: Bool[Array, " token"],
) -> Float[Array, " word"]:
    def dense(name: str, values: Array) -> Array:
        return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"][None]

    def normalize(name: str, values: Array) -> Array:
        values = jax.nn.standardize(values, epsilon=config["layer_norm_eps"])
        scale, bias = (weights[f"{name}.LayerNorm.{x}"] for x in ("weight", "bias"))
        return values * scale[None] + bias[None]

    words, positions, kinds = (
        weights[f"embeddings.{x}_embeddings.weight"]
        for x in ("word", "position", "token_type")
    )
    state = normalize(
        "embeddings", words[tokens] + positions[: len(tokens)] + kinds[:1]
    )
    for index in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{index}"
        query, key, value = (
            dense(f"{layer}.attention.self.{x}", state).reshape(
                len(tokens), config["num_attention_heads"], -1
            )
            for x in ("query", "key", "value")
        )
        mixed = jax.nn.dot_product_attention(query, key, value, mask=mask[None, None])
        state += dense(f"{layer}.attention.output.dense", mixed.reshape(state.shape))
        state = normalize(f"{layer}.attention.output", state)
        hidden = jax.nn.gelu(dense(f"{layer}.intermediate.dense", state), False)
        state = normalize(
            f"{layer}.output", state + dense(f"{layer}.output.dense", hidden)
        )
    return state.mean(axis=0, where=mask[:, None])
