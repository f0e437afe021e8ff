"""Converts between units of measurement."""

import functools
import re
from typing import Any

import numpy as np

# As `read_cell` leaves them, where Pint spells them otherwise.
_SPELLINGS = {'"': "inch", "'": "foot", "°c": "degC", "°f": "degF", "gr": "gram"}
_IN_TITLE = re.compile(r"[(\[]\s*(?:in )?([^\d\s()\[\]][^\s()\[\]]{0,11})\s*[)\]]$")
_MEGA = re.compile(r"(?<![^\W\d])M(?=(?:bp?|[agtBJNVW]|yr?|Wh|Hz|Pa)\b)")
# Pint reads these as milli-, where tables mean mega-, millibars or metric tons.
_NOT_MILLI = {"ma", "mb", "mt"}


def lower_case(text: str) -> str:
    """Keeps the M of a unit such as `Mg`, which may be a billion times `mg`."""
    return "M".join(part.lower() for part in _MEGA.split(text))


def convert(values: np.ndarray, unit: str, wanted: str) -> np.ndarray | None:
    """The values in the unit `wanted`. None unless both clearly measure one thing."""
    if unit == wanted:
        return values
    if any(not x or "M" in x or x in _NOT_MILLI for x in (unit, wanted)):
        return None
    try:
        return _registry().convert(values, _spelled(unit), _spelled(wanted))
    except Exception:  # Pint's own errors, and those of the parser below it.
        return None


def unit_in_title(title: str) -> str:
    """`mm` for `Length (mm)`. Empty if the title ends in no brackets."""
    found = _IN_TITLE.search(title)
    return lower_case(found[1]) if found else ""


def _spelled(unit: str) -> str:
    return _SPELLINGS.get(unit) or re.sub(r"(?<=m)([23])$", r"**\1", unit)


@functools.cache
def _registry() -> Any:
    import pint  # Slow to load, and few tables mix units.

    return pint.UnitRegistry()
