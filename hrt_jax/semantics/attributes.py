"""What the entries of a class vector stand for."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hrt_jax.semantics.transform import Transform

_TERMS_IN_A_NAME = 3


class Attributes(NamedTuple):
    names: tuple[str, ...]
    phrases: tuple[str, ...] = ()
    """The names in plain words, for looking up vectors. Empty if they have none."""
    vectors: Float[np.ndarray, "attr word"] | None = None
    """Those that came with the data."""
    transform: Transform = Transform()

    @classmethod
    def numbered(cls, count: int, kind: str = "attribute") -> "Attributes":
        return cls(tuple(f"{kind} {number}" for number in range(1, count + 1)))

    @classmethod
    def of(cls, transform: Transform) -> "Attributes":
        scales, vocabulary, projection = transform
        names, phrases = (scales.names(), scales.phrases()) if scales else ([], [])
        if vocabulary and projection:
            for number, component in enumerate(projection.components, 1):
                terms = vocabulary.terms[np.argsort(-component)[:_TERMS_IN_A_NAME]]
                names.append(f"description {number}: {', '.join(terms)}")
                phrases.append(" ".join(terms))
        return cls(tuple(names), tuple(phrases), transform=transform)
