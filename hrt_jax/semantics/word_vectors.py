"""Sums of word vectors from a GloVe or word2vec file."""

import gzip
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from hrt_jax.errors import InputError
from hrt_jax.io.progress import note


def sum_word_vectors(
    path: Path, phrases: Sequence[str]
) -> Float[np.ndarray, "phrase word"]:
    """Reads text or, if the name ends in .bin, word2vec's binary form; also as .gz."""
    wanted = {word for phrase in phrases for word in phrase.split()}
    name = path.name.lower()
    read = _read_binary if name.removesuffix(".gz").endswith(".bin") else _read_text
    with gzip.open(path) if name.endswith(".gz") else path.open("rb") as file:
        found = read(file, wanted)
    if not found:
        raise InputError(
            f"{path} has none of the attributes' words. Name a file of their language "
            "as semantics.attribute_vectors."
        )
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


def _read_text(file: Any, wanted: set[str]) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    with io.TextIOWrapper(file, "utf-8-sig") as lines:
        rows = (line.split(maxsplit=1) for line in lines if line.strip())
        for index, (word, *numbers) in enumerate(rows):
            # The first counts: later lines can be phrases that begin with the word.
            if word in wanted and word not in found:
                is_header = index == 0 and (word + numbers[0]).strip().isdigit()
                if not is_header:
                    found[word] = np.array(numbers[0].split(), np.float32)
    return found


def _read_binary(file: Any, wanted: set[str]) -> dict[str, np.ndarray]:
    """A line `count dim`; then each word, a space and its float32 numbers."""
    count, dim = map(int, file.readline(100).split())
    spellings = {word.encode(): word for word in wanted}
    found: dict[str, np.ndarray] = {}
    block, start = b"", 0
    for _ in range(count):
        while (space := block.find(b" ", start)) < 0 or space + 4 * dim >= len(block):
            if not (more := file.read(1 << 22)):
                raise ValueError("it ends early")
            block, start = block[start:] + more, 0
        if word := spellings.pop(block[start:space].strip(), None):
            found[word] = np.frombuffer(block, "<f4", dim, space + 1).copy()
        if not spellings:
            break
        start = space + 1 + 4 * dim
    return found
