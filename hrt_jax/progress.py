"""Progress bars and notes, all on standard error."""

import sys

from tqdm.auto import tqdm


def progress_bar(description: str, *, total: int, done: int = 0, unit: str) -> tqdm:
    return tqdm(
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
    tqdm.write(message, file=sys.stderr)
