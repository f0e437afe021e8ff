"""An image-text model by its name. Each tower is loaded only when it is needed."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from PIL import Image
from tokenizers import Tokenizer

from hrt_jax.backbones import siglip, siglip_weights
from hrt_jax.backbones.backbone import Backbone, precision_entries
from hrt_jax.backbones.images import Preprocessing
from hrt_jax.compute.precision import matmul_precision
from hrt_jax.errors import InputError
from hrt_jax.io.pretrained import Pretrained
from hrt_jax.io.storage import reading
from hrt_jax.io.threads import map_ahead

_FILES = (
    "model.safetensors",
    "config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
_TEXTS_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class ImageText:
    name: str
    precision: str = "float32"

    @property
    def recipe(self) -> dict[str, Any]:
        """What tells this model's vectors from any other's."""
        self._config("vision")  # Refuses another kind before its weights are fetched.
        identity = {"weights_sha256": self._files.weights_sha256()}
        return identity | precision_entries(self.precision)

    @property
    def width(self) -> int:
        """Of its images' and texts' vectors."""
        return self._config("vision")["hidden_size"]

    def image_tower(self) -> Backbone:
        """As a backbone whose one region is the image's vector."""
        config, sizes = self._config("vision"), self._files.config(_FILES[2])
        preprocessing = Preprocessing(
            config["image_size"],
            Image.Resampling(sizes.get("resample", 3)).name.lower(),
            tuple(sizes.get("image_mean", [0.5] * 3)),
            tuple(sizes.get("image_std", [0.5] * 3)),
            crop=False,
        )
        options, tensors = _options(config), self._files.tensors()
        with self._complete():
            weights = siglip_weights.image_tower(tensors, config["num_hidden_layers"])
        return Backbone(
            self.name,
            functools.partial(_pooled, **options),
            weights,
            preprocessing,
            {"weights_sha256": self._files.weights_sha256(), **options},
            self.precision,
        )

    def encode(self, texts: Sequence[str]) -> Iterator[Float[np.ndarray, " joint"]]:
        """Yields each text's vector. A text is cut at the tower's number of tokens."""
        config, tensors = self._config("text"), self._files.tensors()
        weights, tokenizer, size = self._text_tower, self._tokenizer, _TEXTS_AT_ONCE

        def run(batch: Sequence[str]) -> np.ndarray:
            ids = [x.ids for x in tokenizer.encode_batch([x.lower() for x in batch])]
            filled = np.resize(ids, (size, len(ids[0])))  # To compile only once.
            tokens = tensors.rows(siglip_weights.TOKEN_VECTORS, filled)
            with matmul_precision(self.precision):
                vectors = _encode_texts(weights, tokens, **_options(config))
            return np.asarray(vectors)[: len(batch)]

        batches = (texts[x : x + size] for x in range(0, len(texts), size))
        for vectors in map_ahead(run, batches, at_once=2):
            yield from vectors

    @property
    def _files(self) -> Pretrained:
        return Pretrained(self.name, "image_text.name", _FILES)

    def _config(self, tower: str) -> dict[str, Any]:
        if not siglip_weights.is_siglip(config := self._files.config()):
            raise InputError(
                f"image_text.name is {self.name}, a {config.get('model_type')} model "
                "by its config.json. Use a SigLIP or a SigLIP 2 of one image size, "
                "such as google/siglip2-base-patch16-224."
            )
        return siglip_weights.tower_config(config, tower)

    @functools.cached_property
    def _text_tower(self) -> siglip.TextTower:
        num_layers = self._config("text")["num_hidden_layers"]
        with self._complete():
            return siglip_weights.text_tower(self._files.tensors(), num_layers)

    @contextlib.contextmanager
    def _complete(self) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            raise InputError(
                f"{self.name} lacks {error}. Use a whole SigLIP, with both its towers."
            ) from error

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        length = len(self._text_tower.encoder.positions)
        padding = self._files.config("tokenizer_config.json").get("pad_token", "")
        with reading(path := self._files.locate("tokenizer.json"), self._files.fix):
            tokenizer = Tokenizer.from_file(str(path))
            padding = padding["content"] if isinstance(padding, dict) else padding
            tokenizer.enable_padding(
                pad_id=tokenizer.token_to_id(padding), length=length
            )
        tokenizer.enable_truncation(length)
        return tokenizer


def _options(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "num_heads": config["num_attention_heads"],
        "epsilon": config["layer_norm_eps"],
    }


def _pooled(
    weights: siglip.ImageTower, images: jax.Array, *, num_heads: int, epsilon: float
) -> tuple[jax.Array, jax.Array]:
    _, vectors = siglip.apply_to_images(
        weights, images, num_heads=num_heads, epsilon=epsilon
    )
    return vectors[:, None], vectors


_encode_texts = jax.jit(siglip.apply_to_texts, static_argnames=("num_heads", "epsilon"))
