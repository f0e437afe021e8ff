"""The error that commands show without a traceback."""

import difflib
import itertools
from collections.abc import Iterable

_SHOWN = 20


class InputError(ValueError):
    """A fault that the user can mend. The message names the cause and the fix."""


def listing(names: Iterable[str], count: int | None = None) -> str:
    """Names for a message: the first twenty, and how many more there are.

    With `count`, their number, only those that are shown are computed.
    """
    if count is None:
        names = list(names)
        count = len(names)
    shown = ", ".join(itertools.islice(names, _SHOWN))
    return shown if count <= _SHOWN else f"{shown} and {count - _SHOWN:,} more"


def suggest(typed: str, known: list[str]) -> str:
    same_ending = [x for x in known if x.endswith("." + typed.lstrip("-"))]
    close = same_ending or difflib.get_close_matches(typed, known, n=1)
    return f"Did you mean {close[0]}?" if close else "See --help."
