"""The error that commands show without a traceback, and the parts of messages."""

import contextlib
import difflib
import itertools
import re
from collections.abc import Iterable, Iterator

_SHOWN = 20
# Control characters, a file name's stray bytes, and what reverses the text after it.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


class InputError(ValueError):
    """A fault that the user can mend. The message names the cause and the fix."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class Faults(list[str]):
    """Messages of `InputError`s, gathered so that the user sees all at once."""

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        """Notes an `InputError` from the block, and goes on after it."""
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def raise_any(self) -> None:
        if self:
            more = f"\n... and {len(self) - _SHOWN:,} more." * (len(self) > _SHOWN)
            raise InputError("\n".join(self[:_SHOWN]) + more)

    @classmethod
    @contextlib.contextmanager
    def raised_unless(cls, given: "Faults | None") -> Iterator["Faults"]:
        """Yields `given` or, without it, faults that are raised after the block."""
        if given is not None:
            yield given
            return
        own = cls()
        with own.noting():
            yield own
        own.raise_any()


def printable(text: str) -> str:
    """Escapes what a terminal would act on."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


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
