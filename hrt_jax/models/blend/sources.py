"""The sources of evidence. Each turns what is known of classes into vectors."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hrt_jax.errors import InputError
from hrt_jax.models.layers import unit
from hrt_jax.semantics.wordings import passages, wordings
from hrt_jax.settings import Registry, require_choice

PHOTOS, ATTENTION = "photos", "attention"
"""Sources that are not in the table, as they are made of images."""

Described = dict[str, Float[np.ndarray, "cls wording _"]]
"""Each source's vectors. They are zero for a class that lacks it."""


class ClassFacts(NamedTuple):
    """What a source is given."""

    names: Sequence[str]
    descriptions: Sequence[str]
    """Empty for a class that has none."""
    attributes: Float[np.ndarray, "cls attr"]
    """Normalised, and zero for a class that has none."""
    subject: str
    """Such as `bird`. It may be empty."""
    encode: Callable[[Sequence[str]], Float[np.ndarray, "text joint"]] | None
    """The image-text model's unit vectors of texts. None in a run without one."""


class Source(NamedTuple):
    describe: Callable[[ClassFacts], np.ndarray]
    """Returns (class, dim), or (class, wording, dim) for the trials to weigh."""
    is_text: bool = False
    """Whether its vectors come from `encode`, and so can be matched with images."""


def _names(facts: ClassFacts) -> np.ndarray:
    assert facts.encode
    texts = [x for name in facts.names for x in wordings(name, facts.subject)]
    vectors = np.array(np.split(facts.encode(texts), len(facts.names)))
    return vectors * np.array(list(map(bool, facts.names)))[:, None, None]


def _descriptions(facts: ClassFacts) -> np.ndarray:
    """The mean of each description's passages."""
    assert facts.encode
    parts = list(map(passages, facts.descriptions))
    if not (texts := [text for own in parts for text in own]):
        return np.empty((len(parts), 0))
    vectors = facts.encode(texts) * np.array(list(map(len, texts)))[:, None]
    ends = np.cumsum(list(map(len, parts)))
    return unit(np.array([own.sum(axis=0) for own in np.split(vectors, ends[:-1])]))


BLEND_SOURCES = Registry(
    {
        "names": Source(_names, is_text=True),
        "descriptions": Source(_descriptions, is_text=True),
        "attributes": Source(lambda facts: facts.attributes),
    }
)


def listed_sources(setting: str) -> list[str]:
    """The names in `model.blend.sources`, such as `names+photos`."""
    return list(dict.fromkeys(re.findall(r"[^+,\s]+", setting)))


def require_sources(names: Iterable[str]) -> None:
    known = Registry(dict.fromkeys([*BLEND_SOURCES, ATTENTION, PHOTOS]))
    for name in names:
        require_choice("A source in model.blend.sources", name, known)


def describe(sources: Collection[str], facts: ClassFacts) -> Described:
    """The vectors of those sources that know anything of these classes."""
    described = {}
    require_sources(sources)
    for name in (x for x in sources if x in BLEND_SOURCES):
        if (source := BLEND_SOURCES[name]).is_text and not facts.encode:
            continue
        vectors = np.asarray(source.describe(facts), np.float32)
        has_rows = vectors.ndim in (2, 3) and len(vectors) == len(facts.names)
        if not has_rows or not np.isfinite(vectors).all():
            raise InputError(
                f"For {len(facts.names)} classes, the source {name} gave the shape "
                f"{vectors.shape}. It must give finite numbers, as (class, dim) or "
                "(class, wording, dim)."
            )
        if vectors.any():
            described[name] = vectors[:, None] if vectors.ndim == 2 else vectors
    return described
