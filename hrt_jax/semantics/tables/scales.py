"""Puts a table's attribute columns on one scale, which the seen classes set."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped

from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import match_names, name_key, plain_words
from hrt_jax.semantics.tables.columns import Column, Numbers
from hrt_jax.semantics.tables.roles import FLAG, NUMBER, ORDERED, SKIP, TICKS
from hrt_jax.semantics.tables.table import ClassTable
from hrt_jax.semantics.tables.units import convert, unit_in_title
from hrt_jax.semantics.tables.words import Meaning, word_key

Values = Float[np.ndarray, "cls attr"]


class Scales(NamedTuple):
    """Each attribute's source (a column, or one word in it), range and mean."""

    column: Shaped[np.ndarray, " attr"]
    word: Shaped[np.ndarray, " attr"]
    unit: Shaped[np.ndarray, " attr"]
    low: Float[np.ndarray, " attr"]
    high: Float[np.ndarray, " attr"]
    mean: Float[np.ndarray, " attr"]
    rule: Shaped[np.ndarray, " attr"]
    """How its cells are read: see roles.py. Empty for the way of release 0.3.0."""

    def names(self) -> list[str]:
        pairs = zip(self.column.tolist(), self.word.tolist(), strict=True)
        return [f"{column}: {word}" if word else column for column, word in pairs]

    def phrases(self) -> list[str]:
        return [plain_words(name) for name in self.names()]

    def scaled(self, values: Values) -> Values:
        """Min-max scales by the seen classes' range, and squashes values beyond it."""
        values = (self.filled(values) - self.low) / (self.high - self.low)
        # A class far outside the seen range must not be that one attribute alone.
        inside = values.clip(0, 1)
        return inside + np.tanh(values - inside)

    def unscaled(self, vectors: Values) -> Values:
        """Undoes `scaled`. NaN for a value so far out that it cannot be told."""
        inside = vectors.clip(0, 1)
        outside = np.where(np.abs(vectors - inside) < 0.999, vectors - inside, np.nan)
        return self.low + (inside + np.arctanh(outside)) * (self.high - self.low)

    def filled(self, values: Values) -> Values:
        """Replaces NaN by the seen classes' mean."""
        return np.where(np.isnan(values), self.mean, values)

    def has_value(self, table: ClassTable) -> Bool[np.ndarray, " cls"]:
        return ~np.isnan(self.values(table)).all(axis=1)

    def is_certain(self, table: ClassTable) -> Bool[np.ndarray, "cls attr"]:
        """The cells whose scale is beyond doubt: `yes`, `80%` or `9000!`."""
        certain = np.empty((len(table.names), len(self.column)), bool)
        for in_column, column in self.columns_in(table):
            certain[:, in_column] = [
                [bool(x and (x.is_confirmed or x.is_flag or x.unit or not x.readings))]
                for x in column.entries
            ]
        return certain

    def refitted(self, seen: Values) -> "Scales":
        """Refits ranges and means to `seen`. Constant attributes then scale to 0."""
        low, high, mean = np.transpose([span_of(x) or (0, np.inf, 0) for x in seen.T])
        return self._replace(low=low, high=high, mean=mean)

    def values(self, table: ClassTable, *, quiet: bool = True) -> Values:
        """The table's unscaled attribute values, with NaN for unknown ones."""
        values = np.empty((len(table.names), len(self.column)))
        for in_column, column in self.columns_in(table):
            rule = str(self.rule[in_column][0])
            if column.stated == SKIP:
                values[:, in_column] = np.nan
            elif any(words := self.word[in_column].tolist()):
                values[:, in_column] = _word_values(column, rule, words, quiet)
            else:
                unit, high = str(self.unit[in_column][0]), self.high[in_column][0]
                values[:, in_column] = _numbers(column, rule, unit, high)[:, None]
        if TICKS in self.rule:  # A row with only a name says nothing, and not no.
            values[~table.has_cells()] = np.nan
        return values

    def columns_in(self, table: ClassTable) -> Iterator[tuple[np.ndarray, Column]]:
        """Yields the mask of each used column's attributes, and the column."""
        titles = list(dict.fromkeys(self.column.tolist()))
        positions = match_names(
            titles,
            [column.name for column in table.columns],
            problem=f"{table.path} lacks the columns",
            fix="Add them; a cell may be empty.",
        )
        for title, position in zip(titles, positions, strict=True):
            yield self.column == title, table.columns[position]


def span_of(values: np.ndarray) -> tuple[float, float, float] | None:
    """The lowest, highest and mean of the known values. None unless they differ."""
    known = values[~np.isnan(values)]
    varies = len(known) and known.min() < known.max()
    return (known.min(), known.max(), known.mean()) if varies else None


def numbers_by(rule: str, column: Column) -> tuple[Numbers, str]:
    """The values and the unit of a column that is one attribute."""
    if rule.startswith(ORDERED):
        return column.positions(rule.partition(":")[2]), ""
    if rule in (FLAG, TICKS):
        return column.flags(blank=0 if rule == TICKS else np.nan)
    values, unit = column.numbers
    return np.where(column.is_code() & (rule == NUMBER), np.nan, values), unit


def weights_of(meanings: Sequence[Meaning | None], key: str) -> Numbers:
    return np.array([x.weight(key) if x else np.nan for x in meanings], float)


def _numbers(column: Column, rule: str, unit: str, high: float) -> Numbers:
    """A column's numbers in training's `unit`; `high` is training's maximum."""
    values, found = numbers_by(rule, column)
    if not unit and found == "%" and high <= 100:
        return values * (100 if high > 1 else 1)
    if not unit and 1 < high < np.inf and column.says_yes():
        return values * high
    in_title = unit_in_title(column.name)
    if not rule:  # Release 0.3.0 stored units all in lower case.
        found, in_title = found.lower(), in_title.lower()
    converted = convert(values, found or in_title, unit or in_title)
    if converted is None and np.nan_to_num(values).any():
        raise InputError(
            f"{column.path}, column {column.name}: the unit is {found or 'none'}, and "
            f"in training it was {unit or 'none'}. Write it the same way."
        )
    return values if converted is None else converted


def _word_values(column: Column, rule: str, words: list[str], quiet: bool) -> Values:
    meanings = column.meanings(literal=not rule)
    keys = list(map(word_key if rule else name_key, words))
    known = set(keys)
    new = {
        sense.word
        for meaning in meanings
        if meaning and known.isdisjoint([*meaning.senses, *meaning.within])
        for sense in meaning.senses.values()
    }
    if new and not quiet:
        note(
            f"{column.path.name}: these values of {column.name} get no attribute, as "
            f"they tell no seen classes apart: {listing(sorted(new))}"
        )
    return np.stack([weights_of(meanings, key) for key in keys], axis=1)
