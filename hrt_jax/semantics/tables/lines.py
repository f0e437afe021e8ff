"""A table's rows as a file holds them, and which of them is the header."""

from pathlib import Path
from typing import NamedTuple

from hrt_jax.errors import InputError
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import Cell, cell_text, read_cell

MAX_BYTES = 128 << 20
MAX_CELLS = 5_000_000
HEAD = 50  # The header is among this many rows.


class Line(NamedTuple):
    number: int
    cells: list[Cell]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    def names(self, key: str) -> bool:
        texts = (x for x in map(cell_text, self.cells) if len(x) < 2 * len(key))
        return self.filled > 1 and key in map(name_key, texts)


def header_position(lines: list[Line]) -> int | None:
    """The header's index in `lines`, skipping title rows; None if there is none."""
    head = lines[:HEAD]
    widest = max((line.filled for line in head), default=0)
    wide = [i for i, line in enumerate(head) if line.filled > max(widest / 2, 1)]
    for key in ("class", "description"):  # Not split, which a tail can be.
        for index in wide:
            if head[index].names(key):
                return index
    for index, line in enumerate(head):
        # With its first cell empty, as pandas and R write it, one name can be all.
        if index in wide or (line.cells[0] == "" and line.filled == widest - 1):
            below = head[min(index + 1, len(head) - 1)]
            is_text = not any(x and x.readings for x in map(read_cell, below.cells))
            if not (is_text and len(line.cells) < below.filled):  # `Birds, 2020`.
                return index
    return None


def check_limits(path: Path, *, size: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size >> 20:,} MiB, above the limit of {MAX_BYTES >> 20}. "
            "Keep one row for each class, and nothing else."
        )
    if cells > MAX_CELLS:
        raise InputError(
            f"{path} spans about {cells:,} cells, above the limit of {MAX_CELLS:,}. "
            "Delete unused rows and columns."
        )
