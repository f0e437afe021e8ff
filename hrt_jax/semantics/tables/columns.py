"""A column of a class table, and the ways in which its cells can be read."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from hrt_jax.errors import InputError, listing
from hrt_jax.semantics.tables.cells import Cell, Entry, is_dash, is_date, read_cell
from hrt_jax.semantics.tables.orders import position_of
from hrt_jax.semantics.tables.units import convert, unit_in_title
from hrt_jax.semantics.tables.words import Meaning, literal_meaning, meaning_of

Numbers = Float[np.ndarray, " cls"]
"""NaN where a value is unknown."""

MARKS = {"x", "\u00d7", "+", "*", "•", "●", "☑", "✅"}
_ERROR_VALUE = re.compile(r"#\S+[!?]|#{3,}|[-+]?inf(inity)?", re.I)
_NINES = [10.0**digits - 1 for digits in range(2, 9)]
_NO_VALUE_CODES = [-x - tenth for x in _NINES[1:] for tenth in (0, 0.9, 0.99)]


def decimal_marks(entries: Iterable[Entry | None]) -> set[str]:
    """The marks that unambiguous numbers, such as 0,5, show to be in use."""
    kinds = {(x.by_point is None, x.by_comma is None) for x in entries if x}
    return {x for x, y in [(".", (False, True)), (",", (True, False))] if y in kinds}


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    cells: Sequence[Cell]
    path: Path
    rows: Sequence[int]
    table_marks: set[str]
    """The decimal marks of the whole table."""
    stated: str = ""
    """The role that ends its title, as in `[skip]`, without the brackets."""

    @functools.cached_property
    def entries(self) -> list[Entry | None]:
        """None for a cell that is empty or says `unknown`."""
        return list(map(read_cell, self.cells))

    @functools.cached_property
    def known(self) -> list[Entry]:
        """The entries that hold a value, which a dash does not."""
        return [x for x in self.entries if x and not is_dash(x.text)]

    def retitled(self, role: str) -> str:
        """How to overrule its role, for a message."""
        return f"title the column `{self.name} [{role}]`"

    def meanings(self, *, literal: bool = False) -> list[Meaning | None]:
        self.refuse(
            [
                bool(x and (_ERROR_VALUE.fullmatch(x.text) or is_date(x.text)))
                for x in self.entries
            ],
            "is not a value",
            "Correct it, or leave it empty.",
        )
        read = literal_meaning if literal else meaning_of
        return [read(entry.text) if entry else None for entry in self.entries]

    def positions(self, order: str) -> Numbers:
        """Where each cell's words lie on a scale: see `position_of`."""
        places = {x.text: position_of(x.text, order) for x in set(self.entries) if x}
        wrong = {x for x, place in places.items() if place is None and not is_dash(x)}
        self.refuse(
            [bool(x and x.text in wrong) for x in self.entries],
            f"is not on the scale {order or 'of usual words such as small and large'}",
            f"Correct it or, for a new run, {self.retitled('ordered: a < b < c')}.",
        )
        return np.array([x and places.get(x.text) for x in self.entries], float)

    def flags(self, *, blank: float) -> tuple[Numbers, str]:
        """As `numbers`, with 1 for a mark such as `x`, and `blank` for no text."""
        texts = [x.casefold() if isinstance(x, str) else "0" for x in self.cells]
        column = self
        if not MARKS.isdisjoint(texts):
            cells = [
                "yes" if x in MARKS else y
                for x, y in zip(texts, self.cells, strict=True)
            ]
            column = dataclasses.replace(self, cells=cells)
        values, unit = column.numbers
        return np.where(list(map(is_dash, texts)), blank, values), unit

    def says_yes(self) -> bool:
        return any(x.is_flag and x.by_point for x in self.known)

    @functools.cached_property
    def numbers(self) -> tuple[Numbers, str]:
        """Each class's number, and their one unit: the first that a cell names."""
        by_point = np.array([x and x.by_point for x in self.entries], float)
        by_comma = np.array([x and x.by_comma for x in self.entries], float)
        values = np.where(np.isnan(by_point), by_comma, by_point)
        is_word = np.isnan(values)
        for row in np.flatnonzero(is_word).tolist():
            is_word[row] = bool((x := self.entries[row]) and not is_dash(x.text))
        self.refuse(
            is_word,
            "is not a number, yes or no",
            "Correct it, or leave it empty for unknown. If the column holds words, "
            f"{self.retitled('words')}; to leave it out, `[skip]`.",
        )
        if (differs := np.abs(by_point - by_comma) > 0).any():
            marks = decimal_marks(self.entries) or self.table_marks
            low, high = sorted(x[differs][0] for x in (by_point, by_comma))
            self.refuse(
                differs & (len(marks) != 1),
                f"may mean {low:g} or {high:g}",
                "Leave out thousands separators, or add a 0 after the decimals.",
            )
            values = np.where(differs & (marks == {","}), by_comma, values)
        values, unit = self._in_one_unit(values)
        if self.says_yes():
            fix = "Beside yes and no, a number is a share from 0 to 1."
            self.refuse((values < 0) | (values > 1), "stands beside a yes", fix)
        return values, unit

    def is_code(
        self, codes: Sequence[float] = _NO_VALUE_CODES
    ) -> Bool[np.ndarray, " cls"]:
        """The cells that hold a usual code for a missing value, such as -999."""
        found = np.isin(self.numbers[0], codes)
        for row in np.flatnonzero(found).tolist():
            entry = self.entries[row]
            found[row] = bool(entry and not entry.is_confirmed)
        return found

    def require_clear_codes(self) -> None:
        """Raises on a number of nines that may be a value, or a code for none."""
        values, is_code = self.numbers[0], self.is_code()
        is_doubtful = self.is_code([*_NINES[1:], -_NINES[0]])
        others = values[~is_code & ~is_doubtful & ~np.isnan(values)]
        if len(others):
            is_far = np.abs(values) >= 10 * np.abs(others).max()
            is_doubtful &= is_far | ((values < 0) & (others.min() >= 0))
            self.refuse(
                is_doubtful | (is_code & (others.min() <= values / 5)),
                "may be a number, or a code for a missing value",
                f"If it is missing, empty the cell. If not, {self.retitled('number')}.",
            )

    def refuse(
        self, is_wrong: Sequence[bool] | np.ndarray, cause: str, fix: str
    ) -> None:
        """Raises if any cell is wrong, and names them all."""
        if not (wrong := np.flatnonzero(is_wrong).tolist()):
            return
        entry, more = self.entries[wrong[0]], [str(self.rows[x]) for x in wrong[1:]]
        raise InputError(
            f"{self.path}, row {self.rows[wrong[0]]}, column {self.name}: "
            f"{entry and entry.text[:60]!r} {cause}"
            + (f" (also in row {listing(more)})" if more else "")
            + f". {fix}"
        )

    def _in_one_unit(self, values: Numbers) -> tuple[Numbers, str]:
        if not any(entry.unit for entry in self.known):
            return values, ""
        bare = unit_in_title(self.name)
        units = np.array([(x and x.unit) or bare for x in self.entries])
        # A bare zero is the same in any unit, and `no` is zero.
        is_given = ~np.isnan(values) & ((values != 0) | (units != ""))
        is_given &= ~(np.isin(values, _NO_VALUE_CODES) & (units == bare))
        first, values = is_given.argmax(), values.copy()
        for unit in dict.fromkeys(units[is_given].tolist()):
            rows = is_given & (units == unit)
            converted = convert(values[rows], unit, str(units[first]))
            self.refuse(
                rows & (converted is None),
                f"has another unit than row {self.rows[first]}",
                "The two cannot be converted safely. Write all numbers in one unit.",
            )
            values[rows] = converted
        return values, str(units[first])
