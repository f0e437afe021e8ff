"""Progress bars and notes, all on standard error."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from tqdm.auto import tqdm

from hrt_jax.errors import printable_lines

_COLLECTED = ContextVar[tuple[list[str] | None, bool]]("notes", default=(None, False))


def progress_bar(
    description: str,
    items: Iterable[Any] | None = None,
    *,
    total: int,
    done: int = 0,
    unit: str,
    delay: float = 0,
) -> tqdm:
    """A bar that shows after `delay` seconds, and counts `items` if given."""
    return tqdm(
        items,
        delay=delay,
        desc=description,
        total=total,
        initial=done,
        unit=unit,
        smoothing=0.05,
        # A log file keeps every redraw.
        mininterval=0.2 if sys.stderr.isatty() else 30.0,
        maxinterval=60.0,
    )


def note(message: str) -> None:
    notes, is_quiet = _COLLECTED.get()
    if notes is not None:
        notes.append(printable_lines(message))
    if not is_quiet:
        tqdm.write(printable_lines(message), file=sys.stderr)


@contextlib.contextmanager
def collected_notes(*, quiet: bool = False) -> Iterator[list[str]]:
    """Yields a list that gets the block's notes. With `quiet`, they are not printed."""
    notes: list[str] = []
    token = _COLLECTED.set((notes, quiet))
    try:
        yield notes
    finally:
        _COLLECTED.reset(token)
