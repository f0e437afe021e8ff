"""What can be wrong with the rows of a class table."""

import collections
import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hrt_jax.errors import Faults, InputError, listing
from hrt_jax.semantics.names import bare_key, name_key
from hrt_jax.semantics.tables import roles
from hrt_jax.semantics.tables.cells import cell_text
from hrt_jax.semantics.tables.columns import Column
from hrt_jax.semantics.tables.sheets import Sheet
from hrt_jax.semantics.tables.split_column import IF_AN_ATTRIBUTE, IS_UNSEEN

if TYPE_CHECKING:
    from hrt_jax.semantics.tables.table import ClassTable

_SUMMARIES = {"total", "totals", "sum", "mean", "average", "grandtotal"}


def whole_rows(path: Path, sheet: Sheet, faults: Faults) -> Sheet:
    """Without the rows that have too few or too many cells, which are faults."""
    width = max(i for i, cell in enumerate(sheet.header.cells, 1) if cell != "")
    is_whole = [
        len(cells) >= width and all(cell == "" for cell in cells[width:])
        for _, cells in sheet.rows
    ]
    if broken := [x for x, fits in zip(sheet.rows, is_whole, strict=True) if not fits]:
        (number, cells), *others = broken
        count = max(i for i, cell in enumerate(cells, 1) if cell != "")
        faults.append(
            f"{path}, row {number} ({cell_text(cells[0])[:60]}) has "
            f"{max(count, min(len(cells), width))} cells, but the header in row "
            f"{sheet.header.number} names {width}. Look for a missing cell, or a comma "
            f"in a number or text that has no quotes around it."
            + _also([line.number for line in others])
        )
    if not any(is_whole):
        faults.raise_any()
        raise InputError(f"{path} has a header and no class. Add a row for each.")
    return sheet._replace(rows=list(itertools.compress(sheet.rows, is_whole)))


def _also(rows: Sequence[int]) -> str:
    return f" The same goes for row {listing(map(str, rows))}." if rows else ""


def row_faults(
    table: "ClassTable", split: str, splits: Sequence[str], names_suffice: bool
) -> Iterator[str]:
    """A message for each kind of fault, which tells of its first row."""
    found: dict[str, list[tuple[int, str]]] = collections.defaultdict(list)
    first_row: dict[str, int] = {}
    columns = [x for x in table.columns if not roles.why_set_aside(x)]
    has_cells = table.has_cells() & bool(columns)
    for index, name in enumerate(table.names):
        key, row, kinds = name_key(name), table.rows[index], {}
        if not key:
            kinds["unnamed"] = (
                "the class has no name. Name it, or delete the row. If it is a second "
                "header row, such as one of units, move it into the titles."
            )
        elif (first := first_row.setdefault(key, row)) != row:
            kinds["twice"] = (
                f"{name} is in row {first} too. Give each class one row, and not one "
                "for each trait or specimen (a long table). If another column names "
                "the classes, end its title with [name]."
            )
        if splits and name_key(splits[index]) not in IS_UNSEEN:
            kinds["split"] = (
                f"{split} is {splits[index]!r}. Write seen or unseen, or nothing."
                + f" {IF_AN_ATTRIBUTE}" * (name_key(split) != "split")
            )
        is_bare = not (columns or table.descriptions)
        if key in _SUMMARIES and table.is_unseen[index] is None and not is_bare:
            kinds["sum"] = (
                f"{name} looks like a summary. Delete it, or give it a split."
            )
        is_described = table.descriptions and table.descriptions[index]
        if not (names_suffice or is_described or has_cells[index]):
            kinds["bare"] = (
                f"{name[:60]} has no attribute and no description. Fill them in, or "
                "delete the row."
            )
        for kind, message in kinds.items():
            found[kind].append((row, message))
    for (row, message), *others in found.values():
        yield f"{table.path}, row {row}: {message}{_also([x for x, _ in others])}"


def require_header(
    table: "ClassTable", row: int, classes: Collection[str], attributes: Collection[str]
) -> None:
    """Above nothing but free text, a first row is as likely a class as a header."""
    known = set(map(bare_key, attributes))

    def is_free_text(column: Column) -> bool:
        texts = [x.text for x in column.entries if x and not x.readings]
        is_filled = len(set(texts)) == len(table.names)
        return is_filled and bare_key(column.name) not in known

    is_class = bare_key(table.names_column) in set(map(bare_key, classes))
    if is_class or (table.columns and all(map(is_free_text, table.columns))):
        raise InputError(
            f"{table.path}, row {row} may be a header or the class "
            f"{table.names_column[:60]}. Start the file with a header whose first "
            "column is `class`, and put quotes around any name with a comma."
        )
