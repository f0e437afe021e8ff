"""Embeds attribute names: by word vectors, a sentence model, a file, or at random."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from hrt_jax.errors import InputError, listing
from hrt_jax.io.archives import Archive, ensure_unpacked
from hrt_jax.io.progress import note
from hrt_jax.io.storage import reading
from hrt_jax.semantics.attributes import Attributes
from hrt_jax.semantics.word_vectors import sum_word_vectors

GLOVE = Archive(
    urls=(
        "https://downloads.cs.stanford.edu/nlp/data/glove.6B.zip",
        "https://nlp.stanford.edu/data/glove.6B.zip",
        "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip",
    ),
    checksums=(
        "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
        # The makers' copy on Hugging Face is another file.
        "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
    ),
    marker="glove.6B.300d.txt",
    members=r"glove\.6B\.300d\.txt",
)
_RANDOM_DIM = 300
_HUB_NAME = r"[\w-]+/[\w.-]+(?<!\.txt|\.npy|\.bin|\.vec)(?<!\.gz)"
_FIX = (
    "semantics.attribute_vectors takes glove, random, an .npy file with one row an "
    "attribute, a GloVe or word2vec file, or a sentence model's hub name or folder."
)


def load_attribute_vectors(
    source: str, attributes: Attributes, root: Path
) -> Float[np.ndarray, "attr word"]:
    """One vector per attribute, from `source`. GloVe is kept in `root`."""
    count = len(attributes.names)
    random = np.random.default_rng(0).standard_normal((count, _RANDOM_DIM), np.float32)
    if source == "random":
        return random
    if source.lower().endswith(".npy"):
        with reading(Path(source), _FIX):
            vectors = np.load(source).astype(np.float32)
    elif attributes.phrases:
        vectors = embed_phrases(source, attributes.phrases, root)
    elif attributes.vectors is not None:
        note("These attributes have no names: using the vectors that came with them")
        source, vectors = "The data", attributes.vectors
    else:
        note("These attributes have no names: their vectors start at random")
        return random

    if vectors.ndim != 2 or len(vectors) != count:
        raise InputError(
            f"{source} has shape {vectors.shape}, but there are {count} attributes. "
            f"{_FIX}"
        )
    if not np.isfinite(vectors).all():
        raise InputError(f"{source} holds values that are not finite. Replace them.")
    if count > 1 and not np.ptp(vectors, axis=0).any():
        raise InputError(f"{source} gives every attribute the same vector. {_FIX}")
    if empty := [attributes.names[i] for i in np.flatnonzero(~vectors.any(axis=1))]:
        note(f"These attributes' vectors start at zero: {listing(empty)}")
    return vectors


def embed_phrases(
    source: str, phrases: Sequence[str], root: Path
) -> Float[np.ndarray, "phrase word"]:
    if source == "random" or source.lower().endswith(".npy"):
        raise InputError(
            f"Class names get their vectors from semantics.attribute_vectors, and "
            f"{source} knows no words. Set it to glove, a word vector file, or "
            "sentence-transformers/all-MiniLM-L6-v2; or name a table of the classes "
            "as semantics.class_vectors."
        )
    path = Path(source)
    if source == "glove":
        ensure_unpacked([GLOVE], root)
        path = root / GLOVE.marker
    elif path.is_dir() or (re.fullmatch(_HUB_NAME, source) and not path.exists()):
        from hrt_jax.semantics.sentence_encoder import encode_phrases

        return encode_phrases(source, phrases)
    with reading(path, _FIX):
        return sum_word_vectors(path, phrases)
