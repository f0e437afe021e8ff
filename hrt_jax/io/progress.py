"""Progress bars and notes, all on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm

from hrt_jax.errors import printable_lines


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
    tqdm.write(printable_lines(message), file=sys.stderr)
