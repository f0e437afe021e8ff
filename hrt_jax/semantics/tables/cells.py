"""Parses one cell of an attribute column."""

import functools
import math
import re
import unicodedata
from typing import NamedTuple

from hrt_jax.semantics.tables.units import lower_case

Cell = str | float
"""Text without outer spaces, or a number that a workbook holds as one."""

_UNKNOWN = {"", "?", "na", "n/a", "n.a", "#n/a", "nan", "null", "unknown", "<na>"}
_YES = ("yes", "y", "true", "ja", "oui", "sí", "si", "wahr", "vrai", "✓", "✔")
_NO = ("no", "n", "false", "nein", "non", "falsch", "faux", "✗", "✘")
_FLAGS = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)
_QUANTITY = re.compile(
    r"(?P<currency>[$€£]?) ?(?P<digits>[-+]?[\d.,' ]{0,40}\d[.,]?(e[-+]?\d+)?) ?"
    r"(?P<unit>([^\d\s.,+-]\D{0,19}((?<=m)[23])?)?)"
)
# Most cells of a large table. Before three digits, the point may mark thousands.
_PLAIN_NUMBER = re.compile(
    r"-?(?:([0-9]{1,15}|[1-9][0-9]{0,2}\.[0-9]{3})|[0-9]{1,9}\.[0-9]{1,30})"
)
_RANGE = re.compile(r"(?<=[^e\s-]) ?(?:-| to ) ?(?=[$€£]?\d)|(?<=\d) to (?=-\d)")
_LISTED_RANGE = re.compile(r"\[ ?(\d[\d.]*)(?:[,;] ?(\d[\d.]*))? ?\]")
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])(\d\d?|[a-z]{3})\3(\d\d){1,2}|\d\d?:\d\d)"
    r"([ T:][\d:.+\- ]*(z|[ap]m)?)?",
    re.I,
)
_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{thousands}' ]\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?"
    )
    for mark, thousands in (".,", ",.")
}
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "\ufe0f": None})


class Entry(NamedTuple):
    """A parsed cell: a number with its unit, a yes or no, or words."""

    text: str
    by_point: float | None = None
    by_comma: float | None = None
    """The number if `.` or `,` is the decimal mark; None if it cannot be read so."""
    unit: str = ""
    is_flag: bool = False
    is_confirmed: bool = False
    """A number that ends in `!`, which is not doubted however far out it lies."""

    @property
    def readings(self) -> dict[str, float]:
        """The number by decimal mark. Not stored, as a table may have millions."""
        both = (".", self.by_point), (",", self.by_comma)
        return {mark: number for mark, number in both if number is not None}


@functools.lru_cache(maxsize=1 << 16)
def read_cell(cell: Cell) -> Entry | None:
    """Parses a cell; None if unknown. A range, such as `38-43 cm`, gives its middle."""
    if isinstance(cell, float):
        return Entry(cell_text(cell), cell, cell)
    if plain := _PLAIN_NUMBER.fullmatch(cell):
        by_comma = float(cell.replace(".", "")) if plain[1] else None
        return Entry(cell, float(cell), by_comma)
    text = " ".join(unicodedata.normalize("NFKC", cell).translate(_SIGNS).split())
    word = text.casefold().rstrip(".")
    if word in _UNKNOWN:
        return None
    if listed := _LISTED_RANGE.fullmatch(text):  # [2, 4] and [5].
        entry = read_cell(" to ".join(filter(None, listed.groups())))
        return entry._replace(text=cell) if entry else Entry(cell)
    if word in _FLAGS:
        return Entry(cell, _FLAGS[word], _FLAGS[word], is_flag=True)
    if re.search(r"\d!$", text) and (number := read_cell(text[:-1])):
        return number._replace(text=cell, is_confirmed=True)
    ends = [_quantity(cell, end) for end in _RANGE.split(lower_case(text), maxsplit=1)]
    if len(ends) == 1:
        return ends[0]
    low, high = ends
    if low.unit not in ("", high.unit):
        return Entry(cell)
    scale = 100 if (low.unit, high.unit) == ("", "%") else 1  # As in 10-20%.
    marks = low.readings.keys() & high.readings.keys()
    middles = {x: (low.readings[x] / scale + high.readings[x]) / 2 for x in marks}
    return Entry(cell, middles.get("."), middles.get(","), high.unit)


def _quantity(cell: str, text: str) -> Entry:
    if not (quantity := _QUANTITY.fullmatch(text)):
        return Entry(cell)
    digits, unit = quantity["digits"], quantity["currency"] + quantity["unit"]
    readings = {
        mark: float(re.sub(rf"[^\de{mark}+-]", "", digits).replace(",", "."))
        for mark, pattern in _BY_DECIMAL_MARK.items()
        if pattern.fullmatch(digits)
    }
    # A workbook holds 25% as 0.25.
    scale = 100 if unit == "%" else 1
    finite = {mark: x / scale for mark, x in readings.items() if math.isfinite(x)}
    return Entry(cell, finite.get("."), finite.get(","), unit.rstrip("."))


def is_dash(text: str) -> bool:
    """Whether it is a placeholder such as `-`, which stands for no value."""
    return not text.strip("-\u2010\u2012\u2013\u2014\u2212_.\u2026")


def is_date(text: str) -> bool:
    """Or a time of day. A spreadsheet also makes a date of a range such as `1-2`."""
    return bool(_DATE.fullmatch(text))


def cell_text(cell: Cell) -> str:
    return " ".join(cell.split()) if isinstance(cell, str) else f"{cell:.15g}"
