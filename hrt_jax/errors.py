"""The error that commands show without a traceback."""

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
