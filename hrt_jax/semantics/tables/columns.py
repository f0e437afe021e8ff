"""An attribute column of a class table, read as numbers or as words."""

import dataclasses
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
from jaxtyping import Float

from hrt_jax.errors import InputError
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import Entry

# Spreadsheets' error values, and what they make of `1-2`: a date.
_ACCIDENT = re.compile(
    r"#\S+[!?]|#{3,}|\d{4}-\d\d-\d\d 00:00:00|[-+]?inf(inity)?", re.I
)
_ROUGH_NUMBER = re.compile(r"(about|around|approx|ca|over|under|up to)?\W{0,3}\d", re.I)


def decimal_marks(entries: Iterable[Entry | None]) -> set[str]:
    """The marks that unambiguous numbers, such as 0,5, show to be in use."""
    return {mark for x in entries if x and len(x.readings) == 1 for mark in x.readings}


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    entries: Sequence[Entry | None]
    path: Path
    rows: Sequence[int]
    table_marks: set[str]
    """The decimal marks of the whole table."""

    def holds_words(self) -> bool:
        """Whether the column is categorical, and not numbers with a few typos."""
        known = [entry for entry in self.entries if entry]
        numbers = [x for x in known if x.readings and not x.is_flag]
        flags = {x.readings["."] for x in known if x.is_flag}
        return (
            any(not entry.readings for entry in known)
            and all(number.unit for number in numbers)  # `4wd` can be a word.
            and 2 * sum(bool(_ROUGH_NUMBER.match(x.text)) for x in known) < len(known)
            and len(flags) < 2
        )

    def says_yes(self) -> bool:
        return any(x and x.is_flag and x.readings["."] for x in self.entries)

    def words(self) -> list[dict[str, str] | None]:
        """Each class's words by `name_key` (`red, blue` is two), or None if unknown."""
        values: list[dict[str, str] | None] = []
        for index, entry in enumerate(self.entries):
            if entry and _ACCIDENT.fullmatch(entry.text):
                self._refuse(index, "is not a value", "Correct it, or leave it empty.")
            parts = re.split(r"[,;|/]", entry.text) if entry else []
            words = filter(None, (" ".join(part.split()) for part in parts))
            values.append({name_key(word): word for word in words} or None)
        return values

    def numbers(self) -> tuple[Float[np.ndarray, " cls"], str]:
        """Each class's number, NaN if unknown, and their one unit."""
        marks = decimal_marks(self.entries) or self.table_marks
        values = np.array([self._number(i, marks) for i in range(len(self.entries))])
        # Zero is the same in any unit, and `no` is zero.
        given = [(i, x) for i, x in enumerate(self.entries) if x and values[i]]
        unit = given[0][1].unit if given else ""
        for index, entry in given:
            if entry.unit != unit:
                cause = f"has another unit than row {self.rows[given[0][0]]}"
                self._refuse(index, cause, "Give the whole column in one unit.")
        if self.says_yes():
            for index in np.flatnonzero((values < 0) | (values > 1)).tolist():
                fix = "Beside yes and no, a number is a share from 0 to 1."
                self._refuse(index, "stands beside a yes", fix)
        return values, unit

    def _number(self, index: int, marks: set[str]) -> float:
        entry = self.entries[index]
        if entry is None:
            return math.nan
        if not entry.readings:
            fix = "A column holds either those or only words. Empty is unknown."
            self._refuse(index, "is not a number, yes or no", fix)
        low, high = min(entry.readings.values()), max(entry.readings.values())
        if low == high:
            return low
        if len(marks) != 1:
            fix = "Leave out thousands separators, or add a 0 after the decimals."
            self._refuse(index, f"may mean {low:g} or {high:g}", fix)
        return entry.readings[min(marks)]

    def _refuse(self, index: int, cause: str, fix: str) -> NoReturn:
        entry = self.entries[index]
        raise InputError(
            f"{self.path}, row {self.rows[index]}, column {self.name}: "
            f"{entry and entry.text[:60]!r} {cause}. {fix}"
        )
