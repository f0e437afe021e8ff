"""Gives each attribute column of a table its role, and fits the scales to it."""

import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool

from hrt_jax.errors import Faults, InputError
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import cell_text
from hrt_jax.semantics.tables.columns import Column, Numbers
from hrt_jax.semantics.tables.roles import (
    KINDS,
    SKIP,
    WORDS,
    Role,
    is_free_text,
    rule_of,
)
from hrt_jax.semantics.tables.scales import Scales, numbers_by, span_of, weights_of
from hrt_jax.semantics.tables.table import MAX_ATTRIBUTES, ClassTable
from hrt_jax.semantics.tables.units import unit_in_title

_EXAMPLES = 4


def fit_scales(
    table: ClassTable, is_seen: Bool[np.ndarray, " cls"], faults: Faults
) -> tuple[Scales | None, list[Role]]:
    """Scales for the seen classes, if any column varies among them, and all roles.

    A column that cannot be read is left out, and adds to `faults`.
    """
    attributes: list[tuple] = []
    roles, has_cells = list(table.other_roles), table.has_cells()
    for column in table.columns:
        role = Role(column.name, "unclear", why="see the faults")
        with faults.noting():
            role, own = _fit(column, is_seen, has_cells)
            attributes += own
        roles.append(role)
        if len(attributes) > MAX_ATTRIBUTES:
            raise InputError(
                f"With {column.name}, {table.path} has more than {MAX_ATTRIBUTES:,} "
                f"attributes, the limit. If it is free text, "
                f"{column.retitled('description')}."
            )
    scales = (
        Scales(*map(np.array, zip(*attributes, strict=True))) if attributes else None
    )
    return scales, roles


def _fit(
    column: Column, is_seen: np.ndarray, has_cells: np.ndarray
) -> tuple[Role, list[tuple]]:
    """The column's role, and a row of `Scales` for each of its attributes."""

    def skipped(why: str) -> tuple[Role, list[tuple]]:
        texts = dict.fromkeys(entry.text[:40] for entry in column.known[:50])
        return Role(column.name, KINDS[SKIP], "", why, [*texts][:_EXAMPLES]), []

    rule, why = rule_of(column, has_cells)
    if rule == SKIP:
        return skipped(why)
    if rule == WORDS:
        seen = list(itertools.compress(column.meanings(), is_seen))
        if not column.stated and is_free_text(seen):
            return skipped("free text; with [description], it would be read as such")
        unit, candidates = "", _words(column, is_seen)
    else:
        values, unit = numbers_by(rule, column)
        candidates = iter([("", values)])
    # A row with nothing but a name says nothing, even where an empty cell is no.
    known = ((word, np.where(has_cells, x, np.nan)) for word, x in candidates)
    varying = ((x, y, span) for x, y in known if (span := span_of(y[is_seen])))
    if not (found := list(itertools.islice(varying, MAX_ATTRIBUTES + 1))):
        return skipped("it is the same for all seen classes")
    shown = _examples(column, rule, [(word, values) for word, values, _ in found])
    kind = KINDS[rule.partition(":")[0]]
    named_unit = unit or unit_in_title(column.name) * (kind == "number")
    rows = [(column.name, word, unit, *span, rule) for word, _, span in found]
    return Role(column.name, kind, named_unit, why, shown), rows


def _words(column: Column, is_seen: np.ndarray) -> Iterator[tuple[str, Numbers]]:
    """Each word that a seen class has, as it is first spelled, and its values."""
    meanings, spellings = column.meanings(), dict[str, str]()
    for meaning in filter(None, itertools.compress(meanings, is_seen)):
        for key, sense in meaning.senses.items():
            spellings.setdefault(key, sense.word)
    for key in sorted(spellings, key=lambda key: name_key(spellings[key])):
        yield spellings[key], weights_of(meanings, key)


def _examples(column: Column, rule: str, found: list[tuple[str, Numbers]]) -> list[str]:
    """Some cells, each with what it was taken for. Those that changed come first."""

    def understood(row: int) -> str:
        if np.isnan(value := found[0][1][row]):
            return "unknown"
        if rule == WORDS:
            return " + ".join(word for word, x in found if x[row]) or "no known word"
        is_flag = KINDS.get(rule) == "yes or no" and value in (0, 1)
        return ("no", "yes")[int(value)] if is_flag else f"{value:.6g}"

    # Unknown cells are looked for everywhere, as they show a code such as -999.
    rows = [*np.flatnonzero(np.isnan(found[0][1]))[:20], *range(len(column.cells))[:40]]
    texts = {cell_text(column.cells[row])[:40]: row for row in rows}
    pairs = [(text, understood(row)) for text, row in texts.items()]
    pairs.sort(key=lambda pair: pair[0].lower() in (pair[1].lower(), ""))
    return [
        text if text.lower() == meant.lower() else f"{text or '(empty)'} → {meant}"
        for text, meant in pairs[:_EXAMPLES]
    ]
