"""What the entries of a class vector stand for, and how they were fitted."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from hrt_jax.errors import listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.tables.cells import read_cell
from hrt_jax.semantics.tables.evidence import unusable_rows
from hrt_jax.semantics.tables.scales import fit_scales
from hrt_jax.semantics.tables.table import ClassTable
from hrt_jax.semantics.tables.transform import Contents, Transform, fit_transform

_TERMS_IN_A_NAME = 3

ClassVectors = Float[np.ndarray, "cls attr"]
Refit = Callable[
    [Sequence[str], Bool[np.ndarray, " cls"]], tuple[ClassVectors, Transform]
]


class Attributes(NamedTuple):
    names: tuple[str, ...]
    phrases: tuple[str, ...] = ()
    """The names in plain words, for looking up vectors. Empty if they have none."""
    vectors: Float[np.ndarray, "attr word"] | None = None
    """The attribute vectors that the data set provides, if any."""
    transform: Transform = Transform()
    refit: Refit | None = None
    """Maps class names and a seen mask to vectors and a transform fitted to those.

    Validation refits, so that its held-out classes do not leak into the transform.
    """
    unusable: str = ""
    """An error message that lists classes with uninformative vectors; empty if none."""
    descriptions: Mapping[str, str] = {}
    """By class name, where a text model reads them in place of the transform."""
    blank: frozenset[str] = frozenset()
    """The classes with no attribute value, which a text model knows all the same."""

    @classmethod
    def numbered(cls, count: int, kind: str = "attribute") -> "Attributes":
        return cls(tuple(f"{kind} {number}" for number in range(1, count + 1)))


def _describe_for_text_model(
    table: ClassTable, row_of: Mapping[str, int], is_seen: Bool[np.ndarray, " cls"]
) -> tuple[ClassVectors, Attributes]:
    """Descriptions stay text, and a name may be all that a class has."""
    rows = np.array(list(row_of.values()))
    scales = None
    if is_seen.sum() > 1:
        scales = fit_scales(table, np.isin(np.arange(len(table.names)), rows[is_seen]))
    elif unused := listing(column.name for column in table.columns):
        note(f"Without photos of two classes, nothing can be learned of: {unused}")
    texts = zip(table.names, table.descriptions, strict=False)
    text_of = {name: text for name, text in texts if read_cell(text)}
    descriptions = {x: text_of.get(table.names[row], "") for x, row in row_of.items()}
    if not scales:
        return np.empty((len(rows), 0), np.float32), Attributes(
            (), descriptions=descriptions
        )
    values = scales.values(table, quiet=False)[rows]
    transform, is_blank = Transform(scales), np.isnan(values).all(axis=1)
    return transform.apply(Contents(values, ())), Attributes(
        tuple(scales.names()),
        tuple(scales.phrases()),
        transform=transform,
        descriptions=descriptions,
        blank=frozenset(itertools.compress(row_of, is_blank)),
    )


def describe_by_table(
    table: ClassTable,
    row_of: Mapping[str, int],
    is_seen: Bool[np.ndarray, " cls"],
    *,
    text_dim: int,
    reads_text: bool = False,
) -> tuple[ClassVectors, Attributes]:
    """Class vectors and attributes for the classes in `row_of` (name to table row)."""
    if reads_text:
        return _describe_for_text_model(table, row_of, is_seen)

    def seen_rows(rows: list[int], is_seen: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(num_rows), np.array(rows)[is_seen])

    def refit(
        names: Sequence[str], is_seen: np.ndarray
    ) -> tuple[ClassVectors, Transform]:
        rows = [row_of[name] for name in names]
        narrower = transform.refitted(contents, seen_rows(rows, is_seen))
        return narrower.apply(contents)[rows], narrower

    rows, num_rows = list(row_of.values()), len(table.names)
    transform = fit_transform(table, seen_rows(rows, is_seen), text_dim=text_dim)
    contents = transform.read(table)  # `refit` keeps these, and not the table.
    scales, vocabulary, projection = transform
    names, phrases = (scales.names(), scales.phrases()) if scales else ([], [])
    if vocabulary and projection:
        for number, component in enumerate(projection.components, 1):
            terms = vocabulary.terms[np.argsort(-component)[:_TERMS_IN_A_NAME]]
            names.append(f"description {number}: {', '.join(terms)}")
            phrases.append(" ".join(terms))
    unusable = unusable_rows(table, rows, seen_rows(rows, is_seen), scales, vocabulary)
    attributes = Attributes(
        tuple(names), tuple(phrases), None, transform, refit, unusable
    )
    return transform.apply(contents)[rows], attributes
