"""A BERT sentence encoder, such as MiniLM: the mean of a phrase's token vectors."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Float
from tokenizers import Tokenizer

from hrt_jax.backbones import bert
from hrt_jax.compute.chunks import map_chunks
from hrt_jax.errors import InputError
from hrt_jax.io.pretrained import Pretrained
from hrt_jax.io.storage import reading

_FILES = ("model.safetensors", "config.json", "tokenizer.json")
_MAX_TOKENS = 32  # These are names, not articles.
_BATCH_SIZE = 128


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
    ids = np.array([encoding.ids for encoding in encodings])
    mask = np.array([encoding.attention_mask for encoding in encodings], bool)
    try:
        num_heads, epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        weights = bert.from_checkpoint(
            model.tensors(), num_layers=config["num_hidden_layers"]
        )
    except KeyError as error:
        raise InputError(f"{name} lacks {error}. Use a standard BERT model.") from error

    @jax.jit
    def encode(weights: bert.Bert, *batch: jax.Array) -> jax.Array:
        network = functools.partial(
            bert.apply, weights, num_heads=num_heads, epsilon=epsilon
        )
        return map_chunks(network, *batch, chunk_size=_BATCH_SIZE)

    with jax.default_matmul_precision("float32"):
        return np.asarray(encode(weights, ids, mask))
