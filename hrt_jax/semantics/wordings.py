"""Class names and descriptions as the texts that an image-text model reads."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Sequence

import numpy as np

from hrt_jax.semantics.names import without_number

MAX_PASSAGES = 64
_PASSAGE_BYTES = 240  # About 55 of SigLIP's 64 tokens, in most scripts.


def spoken(name: str) -> str:
    """`001.Blue_Jay` becomes `Blue Jay`."""
    name = unicodedata.normalize("NFC", name)  # macOS splits accents off in folders.
    return " ".join(without_number(name).replace("_", " ").split())


def wordings(name: str, subject: str) -> list[str]:
    """Ways to put a name. Which is best differs from set to set, by up to 25 points."""
    name = spoken(name)
    plain = [name, f"this is a photo of {name}."]
    if not subject:
        return plain
    return [*plain, f"{name} {subject}", f"a photo of a {name}, a type of {subject}."]


def passages(description: str) -> list[str]:
    """A text in even parts that the model reads whole. Of very many, a sample."""
    text = " ".join(description.split())
    if (count := math.ceil(len(text.encode(errors="replace")) / _PASSAGE_BYTES)) < 2:
        return [text] if text else []
    parts = textwrap.wrap(text, math.ceil(1.05 * len(text) / count))
    kept = np.linspace(0, len(parts) - 1, min(len(parts), MAX_PASSAGES)).round()
    return [parts[int(index)] for index in kept]


def are_codes(names: Sequence[str]) -> bool:
    """Whether the names differ only in words with digits, as `OTU 417` and `OTU 9`."""
    stems = {re.sub(r"\S*\d\S*|\s", "", spoken(name)).casefold() for name in names}
    return len(stems) == 1 < len(names)
