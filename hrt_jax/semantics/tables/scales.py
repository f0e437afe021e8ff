"""Puts a table's attribute columns on one scale, which the seen classes set."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped

from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import match_names, name_key, plain_words
from hrt_jax.semantics.tables.columns import Column
from hrt_jax.semantics.tables.table import MAX_ATTRIBUTES, ClassTable

# Values that never repeat are free text if they are more than this, or all phrases.
_FREE_TEXT = 20

Values = Float[np.ndarray, "cls attr"]


class Scales(NamedTuple):
    """Each attribute's source (a column, or one word in it), range and mean."""

    column: Shaped[np.ndarray, " attr"]
    word: Shaped[np.ndarray, " attr"]
    unit: Shaped[np.ndarray, " attr"]
    low: Float[np.ndarray, " attr"]
    high: Float[np.ndarray, " attr"]
    mean: Float[np.ndarray, " attr"]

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
        for in_column, column in self._columns(table):
            certain[:, in_column] = [
                [bool(x and (x.is_confirmed or x.is_flag or x.unit))]
                for x in column.entries
            ]
        return certain

    def refitted(self, seen: Values) -> "Scales":
        """Refits ranges and means to `seen`. Constant attributes then scale to 0."""
        low, high, mean = np.transpose([_span(x) or (0, np.inf, 0) for x in seen.T])
        return self._replace(low=low, high=high, mean=mean)

    def values(self, table: ClassTable, *, quiet: bool = True) -> Values:
        """The table's unscaled attribute values, with NaN for unknown ones."""
        values = np.empty((len(table.names), len(self.column)))
        for in_column, column in self._columns(table):
            if any(words := self.word[in_column].tolist()):
                values[:, in_column] = _word_values(column, words, quiet)
            else:
                unit, high = self.unit[in_column][0], self.high[in_column][0]
                values[:, in_column] = _numbers(column, unit, high)[:, None]
        return values

    def _columns(self, table: ClassTable) -> Iterator[tuple[np.ndarray, Column]]:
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


def fit_scales(table: ClassTable, is_seen: Bool[np.ndarray, " cls"]) -> Scales | None:
    """Fits scales to the seen classes. None if no column varies between them."""
    attributes: list[tuple] = []
    useless = []
    for column in table.columns:
        count = len(attributes)
        for word, unit, values in _candidates(column, is_seen):
            if span := _span(values[is_seen]):
                attributes.append((column.name, word, unit, *span))
            if len(attributes) > MAX_ATTRIBUTES:
                raise InputError(
                    f"With the words of {column.name}, {table.path} has more than "
                    f"{MAX_ATTRIBUTES:,} attributes, the limit. Free text belongs in "
                    "a column named description."
                )
        if len(attributes) == count:
            useless.append(column.name)
    if useless:
        note(
            f"{table.path.name}: skipping columns that are free text, or the same for "
            f"all seen classes (an empty cell is unknown, not no): {listing(useless)}"
        )
    if worded := dict.fromkeys(column for column, word, *_ in attributes if word):
        note(f"{table.path.name}: each word is an attribute in {listing(worded)}")
    return Scales(*map(np.array, zip(*attributes, strict=True))) if attributes else None


def _span(values: np.ndarray) -> tuple[float, float, float] | None:
    known = values[~np.isnan(values)]
    varies = len(known) and known.min() < known.max()
    return (known.min(), known.max(), known.mean()) if varies else None


def _candidates(
    column: Column, is_seen: np.ndarray
) -> Iterator[tuple[str, str, np.ndarray]]:
    """The word, the unit and the values of each attribute that `column` may give."""
    if not column.holds_words():
        values, unit = column.numbers()
        yield "", unit, values
        return
    cells = column.words()
    spellings: dict[str, str] = {}
    for index in np.flatnonzero(is_seen):
        for key, word in (cells[index] or {}).items():
            spellings.setdefault(key, word)
    mentions = sum(len(cells[index] or ()) for index in np.flatnonzero(is_seen))
    are_phrases = all(" " in word for word in spellings.values())
    if len(spellings) == mentions and (are_phrases or mentions > _FREE_TEXT):
        return
    for key in sorted(spellings):
        yield spellings[key], "", _mentions(cells, key)


def _numbers(column: Column, unit: str, high: float) -> np.ndarray:
    """A column's numbers in training's `unit`; `high` is training's maximum."""
    values, found = column.numbers()
    if not unit and found == "%" and high <= 100:
        return values * (100 if high > 1 else 1)
    if not unit and 1 < high < np.inf and column.says_yes():
        return values * high
    if found != unit and np.nan_to_num(values).any():
        raise InputError(
            f"{column.path}, column {column.name}: the unit is {found or 'none'}, and "
            f"in training it was {unit or 'none'}. Write it the same way."
        )
    return values


def _word_values(column: Column, words: list[str], quiet: bool) -> np.ndarray:
    cells, keys = column.words(), [name_key(word) for word in words]
    known = set(keys)
    new = {x[key] for x in cells if x for key in x if key not in known}
    if new and not quiet:
        note(
            f"{column.path.name}: these values of {column.name} get no attribute, as "
            f"they tell no seen classes apart: {listing(sorted(new))}"
        )
    return np.stack([_mentions(cells, key) for key in keys], axis=1)


def _mentions(cells: list[dict[str, str] | None], key: str) -> np.ndarray:
    return np.array([key in cell if cell else np.nan for cell in cells], float)
