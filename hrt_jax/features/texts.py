"""Texts' vectors, stored as images' features are, so that each is computed once."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from hrt_jax.backbones.image_text import ImageText
from hrt_jax.features.filling import stored_features
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.inputs import Row
from hrt_jax.features.store import default_folder


def text_vectors(
    model: ImageText, texts: Sequence[str]
) -> Float[np.ndarray, "text joint"]:
    """Of unit length. The text tower is loaded only if a text is new to the cache."""
    texts = [text.encode(errors="replace").decode() for text in texts]
    entries = [ImageFile("", hashlib.sha256(x.encode()).hexdigest()) for x in texts]
    text_of = dict(zip(entries, texts, strict=True))

    def produce(missing: Sequence[ImageFile]) -> Iterator[Row]:
        for vector in model.encode([text_of[entry] for entry in missing]):
            vector = (vector / np.linalg.norm(vector)).astype(np.float16)
            yield Row(vector[None], vector)

    recipe = model.recipe | {"view": "text"}
    folder = default_folder(recipe) / "text"
    rows = stored_features(
        entries, produce, folder=folder, name=model.name, recipe=recipe, unit="text"
    )
    return np.array([row.summary for row in rows], np.float32)
