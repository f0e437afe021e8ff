"""What the entries of a class vector stand for, and how they were fitted."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from hrt_jax.errors import Faults
from hrt_jax.io.progress import note
from hrt_jax.semantics.tables.cells import read_cell
from hrt_jax.semantics.tables.evidence import unusable_rows
from hrt_jax.semantics.tables.fitting import fit_scales
from hrt_jax.semantics.tables.roles import Role
from hrt_jax.semantics.tables.table import ClassTable
from hrt_jax.semantics.tables.transform import Transform, fit_transform
from hrt_jax.semantics.written import Lines, written_lines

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
    roles: tuple[Role, ...] = ()
    """What each column was taken for, if the classes come from a table."""
    cells: Lines | None = None
    """That table's values as they were written."""

    @classmethod
    def numbered(cls, count: int, kind: str = "attribute") -> "Attributes":
        return cls(tuple(f"{kind} {number}" for number in range(1, count + 1)))


def describe_by_table(
    table: ClassTable,
    names: Sequence[str],
    rows: Sequence[int],
    is_seen: Bool[np.ndarray, " cls"],
    *,
    text_dim: int,
    reads_text: bool = False,
    faults: Faults | None = None,
) -> tuple[ClassVectors, Attributes]:
    """Class vectors and attributes for the classes `names`, in these `rows`.

    With `reads_text`, descriptions stay text, and a name may be all that a class has.
    `faults` takes those of single columns, which are otherwise raised together.
    """
    row_of, num_rows = dict(zip(names, rows, strict=True)), len(table.names)
    rows = list(rows)

    def seen_rows(rows: list[int], is_seen: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(num_rows), np.array(rows)[is_seen])

    def refit(
        names: Sequence[str], is_seen: np.ndarray
    ) -> tuple[ClassVectors, Transform]:
        rows = [row_of[name] for name in names]
        narrower = transform.refitted(contents, seen_rows(rows, is_seen))
        return narrower.apply(contents)[rows], narrower

    can_learn = is_seen.sum() > 1
    taught = seen_rows(rows, is_seen | (not can_learn))
    with Faults.raised_unless(faults) as faults:
        scales, roles = fit_scales(table, taught, faults)
        if scales and not can_learn:
            note("Nothing is learned of attributes until two classes have photos")
        transform = Transform(scales if can_learn else None)
        if not reads_text:
            transform = fit_transform(table, transform.scales, taught, text_dim)
            if not any(transform) and not faults:
                faults.append(
                    f"Nothing in {table.path} tells the seen classes apart. Add "
                    "attribute columns or a description."
                )
    contents = transform.read(table)  # `refit` keeps these, and not the table.
    attributes = Attributes(*_names(transform), transform=transform, roles=tuple(roles))
    if scales := transform.scales:
        cells = written_lines(table, scales, contents.values, row_of)
        attributes = attributes._replace(cells=cells)
    if reads_text:
        texts = [
            x if read_cell(x) else "" for x in table.descriptions or [""] * num_rows
        ]
        is_blank = np.isnan(contents.values[rows]).all(axis=1)
        attributes = attributes._replace(
            descriptions={name: texts[row] for name, row in row_of.items()},
            blank=frozenset(itertools.compress(names, is_blank)),
        )
    else:
        unusable = unusable_rows(table, rows, taught, *transform[:2])
        attributes = attributes._replace(refit=refit, unusable=unusable)
    return transform.apply(contents)[rows], attributes


def _names(transform: Transform) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Each attribute's name, and its plain words."""
    scales, vocabulary, projection = transform
    names, phrases = (scales.names(), scales.phrases()) if scales else ([], [])
    if vocabulary and projection:
        for number, component in enumerate(projection.components, 1):
            terms = vocabulary.terms[np.argsort(-component)[:_TERMS_IN_A_NAME]]
            names.append(f"description {number}: {', '.join(terms)}")
            phrases.append(" ".join(terms))
    return tuple(names), tuple(phrases)
