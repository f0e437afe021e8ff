"""One vector for each attribute's name: from word vectors, a file, or chance."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from hrt_jax.data.archives import Archive
from hrt_jax.errors import InputError
from hrt_jax.progress import note
from hrt_jax.storage import reading

GLOVE = Archive(
    url="https://downloads.cs.stanford.edu/nlp/data/glove.6B.zip",
    sha256="617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
    marker="glove.6B.300d.txt",
    members=r"glove\.6B\.300d\.txt",
)
_RANDOM_DIM = 300
_FIX = (
    "semantics.attribute_vectors takes glove, random, an .npy file with one row an "
    "attribute, or a GloVe or word2vec text file."
)


def load_attribute_vectors(
    source: str, phrases: Sequence[str], root: Path
) -> Float[np.ndarray, "attr word"]:
    """Returns a vector for each phrase. `root` is where GloVe has been unpacked."""
    if source == "random":
        shape = (len(phrases), _RANDOM_DIM)
        return np.random.default_rng(0).standard_normal(shape, np.float32)
    path = root / GLOVE.marker if source == "glove" else Path(source)
    with reading(path, _FIX):
        if path.suffix.lower() == ".npy":
            vectors = np.load(path).astype(np.float32)
        else:
            vectors = _sum_word_vectors(path, phrases)
    if vectors.ndim != 2 or len(vectors) != len(phrases):
        raise InputError(
            f"{path} has shape {vectors.shape}, but there are {len(phrases)} "
            f"attributes. {_FIX}"
        )
    if not np.isfinite(vectors).all():
        raise InputError(f"{path} holds values that are not finite. Replace them.")
    if not np.ptp(vectors, axis=0).any():
        raise InputError(f"{path} gives every attribute the same vector. {_FIX}")
    return vectors


def _sum_word_vectors(path: Path, phrases: Sequence[str]) -> np.ndarray:
    wanted = {word for phrase in phrases for word in phrase.split()}
    found: dict[str, np.ndarray] = {}
    with path.open(encoding="utf-8-sig") as lines:
        rows = (line.split(maxsplit=1) for line in lines if line.strip())
        for word, *numbers in rows:
            # The first counts: later lines can be phrases that begin with the word.
            if word in wanted and word not in found:
                found[word] = np.array(numbers[0].split(), np.float32)
    if not found:
        raise InputError(f"{path} has none of the attributes' words. {_FIX}")
    short, long = (pick(found, key=lambda x: len(found[x])) for pick in (min, max))
    if len(found[short]) != len(found[long]):
        raise ValueError(
            f"{short!r} has {len(found[short])} numbers and {long!r} {len(found[long])}"
        )
    if unknown := sorted(wanted - found.keys()):
        note(f"Skipping words that {path.name} lacks: {', '.join(unknown)}")
    zero = np.zeros_like(found[long])
    return np.array(
        [sum((found.get(x, zero) for x in phrase.split()), zero) for phrase in phrases]
    )
