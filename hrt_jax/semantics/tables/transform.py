"""The fitted transform from a class table to class vectors, stored with a run."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from hrt_jax.errors import InputError
from hrt_jax.semantics.descriptions import (
    Projection,
    Vocabulary,
    fit_projection,
    fit_vocabulary,
    refit_projection,
)
from hrt_jax.semantics.tables.scales import Scales, Values
from hrt_jax.semantics.tables.table import ClassTable

_PARTS: dict[str, Any] = {
    "scales": Scales,
    "vocabulary": Vocabulary,
    "projection": Projection,
}


class Contents(NamedTuple):
    """A table's values and descriptions, which take far less memory than the table."""

    values: Values
    descriptions: Sequence[str]


class Transform(NamedTuple):
    scales: Scales | None = None
    vocabulary: Vocabulary | None = None
    projection: Projection | None = None

    def read(self, table: ClassTable) -> Contents:
        values = np.empty((len(table.names), 0))
        if self.scales:
            values = self.scales.values(table, quiet=False)
        if self.projection and not table.descriptions:
            raise InputError(f"{table.path} lacks the column description. Add it.")
        return Contents(values, table.descriptions)

    def apply(self, contents: Contents) -> Float[np.ndarray, "cls attr"]:
        """Class vectors: the scaled columns, then the descriptions' PCA components."""
        blocks = [
            self.scales.scaled(contents.values) if self.scales else contents.values
        ]
        if self.vocabulary and self.projection:
            terms = self.vocabulary.apply(contents.descriptions)
            blocks.append(self.projection.apply(terms))
        # Rounded, so that 25% and 0.25 give the same bits; adding 0 clears -0.
        return (np.hstack(blocks).round(6) + 0.0).astype(np.float32)

    def refitted(self, contents: Contents, is_seen: np.ndarray) -> "Transform":
        """Refits to the classes in `is_seen`, keeping the number of attributes."""
        scales = self.scales.refitted(contents.values[is_seen]) if self.scales else None
        if not (self.vocabulary and self.projection):
            return Transform(scales)
        texts = list(itertools.compress(contents.descriptions, is_seen))
        vocabulary = fit_vocabulary(texts) or self.vocabulary
        dim = len(self.projection.components)
        return Transform(
            scales, vocabulary, refit_projection(vocabulary.apply(texts), dim)
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{name}.{field}": array
            for name, part in self._asdict().items()
            if part
            for field, array in part._asdict().items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Transform":
        if "scales.column" in arrays:  # Formats 1 and 2 have no rules.
            arrays = {
                "scales.rule": np.full(len(arrays["scales.column"]), ""),
                **arrays,
            }
        return cls(
            **{
                name: kind(*(arrays[f"{name}.{field}"] for field in kind._fields))
                for name, kind in _PARTS.items()
                if f"{name}.{kind._fields[0]}" in arrays
            }
        )


def fit_transform(
    table: ClassTable,
    scales: Scales | None,
    is_seen: Bool[np.ndarray, " cls"],
    text_dim: int,
) -> Transform:
    """Fits to seen classes only, so unseen ones and those added later are alike."""
    texts, projection = list(itertools.compress(table.descriptions, is_seen)), None
    if vocabulary := fit_vocabulary(texts) if texts else None:
        projection = fit_projection(vocabulary.apply(texts), text_dim)
    return Transform(scales, vocabulary if projection else None, projection)
