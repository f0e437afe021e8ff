"""A table of classes: their names, splits, attribute columns and descriptions."""

import dataclasses
import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import SupportsIndex

from hrt_jax.errors import InputError
from hrt_jax.semantics.names import bare_key, name_key
from hrt_jax.semantics.tables.cells import Cell, cell_text, read_cell
from hrt_jax.semantics.tables.columns import Column, decimal_marks
from hrt_jax.semantics.tables.name_lists import is_title
from hrt_jax.semantics.tables.sheets import Sheet, read_sheet
from hrt_jax.semantics.tables.split_column import (
    IF_AN_ATTRIBUTE,
    IS_UNSEEN,
    find_split_column,
    split_column_of_format_2,
)

MAX_CLASSES = 10_000
MAX_ATTRIBUTES = 5_000
_ROW_NUMBERS = {"", "#", "id", "classid", "index", "no", "nr", "unnamed0"}
_REMARKS = {"note", "notes", "remark", "remarks", "comment", "comments"}
_DESCRIPTIONS = {"description", "descriptions"}
_SUMMARIES = {"total", "totals", "sum", "mean", "average", "grandtotal"}


@dataclasses.dataclass(frozen=True)
class ClassTable:
    path: Path
    rows: tuple[int, ...]
    """Each class's row, as a spreadsheet numbers it."""
    names: tuple[str, ...]
    names_column: str
    is_unseen: tuple[bool | None, ...]
    """None where the table does not say."""
    columns: tuple[Column, ...]
    descriptions: tuple[str, ...]
    """Empty if the table has no description column."""

    def mention(self, index: SupportsIndex) -> str:
        return f"{self.names[index][:60]} (row {self.rows[index]})"

    def fault(self, index: int, message: str) -> InputError:
        return InputError(f"{self.path}, row {self.rows[index]}: {message}")


def read_class_table(
    path: Path,
    *,
    classes: Collection[str] = (),
    attributes: Collection[str] = (),
    as_in_format_2: bool = False,
    names_suffice: bool = False,
) -> ClassTable:
    """Reads a table. A trained run's `classes` and `attributes` help find the names.

    With `names_suffice`, a row needs only a name, and the file may be a plain list.
    """
    sheet = read_sheet(path, may_be_list=names_suffice)
    rows = tuple(line.number for line in sheet.rows)
    _check_shape(path, sheet)
    columns = _named_columns(path, sheet)
    names_column = _class_column(
        _likely_names(columns, classes, attributes) if classes else columns
    )
    names = tuple(map(cell_text, columns.pop(names_column)))
    taken = {*map(bare_key, attributes), *_REMARKS, *_DESCRIPTIONS} - {"split"}
    free = {x: cells for x, cells in columns.items() if bare_key(x) not in taken}
    split_title = (
        split_column_of_format_2(columns)
        if as_in_format_2
        else find_split_column(path, free)
    )
    splits, descriptions = (
        tuple(map(cell_text, columns.pop(title))) if title else ()
        for title in (split_title, _titled(columns, *_DESCRIPTIONS))
    )
    entries = {
        title: [read_cell(cell) for cell in cells]
        for title, cells in columns.items()
        if name_key(title) not in _REMARKS and not _numbers_the_rows(title, cells)
    }
    if len(entries) > MAX_ATTRIBUTES:
        raise InputError(
            f"{path} has {len(entries):,} attribute columns. The limit is "
            f"{MAX_ATTRIBUTES:,}."
        )
    marks = decimal_marks(itertools.chain.from_iterable(entries.values()))
    # Commas between cells rule out decimal commas, unless a number shows one.
    if not marks and sheet.delimiter == ",":
        marks = {"."}
    table = ClassTable(
        path,
        rows,
        names,
        names_column,
        tuple(IS_UNSEEN.get(name_key(x)) for x in splits or [""] * len(rows)),
        tuple(Column(title, x, path, rows, marks) for title, x in entries.items()),
        descriptions,
    )
    _check_rows(table, split_title or "", splits)
    if not names_suffice:
        _require_evidence(table)
    elif not (is_title(names_column) or split_title or descriptions):
        _require_header(table, sheet.header.number, attributes)
    return table


def table_of_names(path: Path, names: Sequence[str]) -> ClassTable:
    rows = tuple(range(1, len(names) + 1))
    return ClassTable(path, rows, tuple(names), "class", (None,) * len(rows), (), ())


def _check_shape(path: Path, sheet: Sheet) -> None:
    if not sheet.rows:
        raise InputError(f"{path} has a header and no class. Add a row for each.")
    if len(sheet.rows) > MAX_CLASSES or sheet.header.filled > 2 * MAX_ATTRIBUTES:
        raise InputError(
            f"{path} has {len(sheet.rows):,} rows and {sheet.header.filled:,} columns. "
            f"The limits are {MAX_CLASSES:,} classes and {MAX_ATTRIBUTES:,} attributes."
        )
    width = max(i for i, cell in enumerate(sheet.header.cells, 1) if cell != "")
    for line in sheet.rows:
        if len(line.cells) < width or any(cell != "" for cell in line.cells[width:]):
            count = max(i for i, cell in enumerate(line.cells, 1) if cell != "")
            raise InputError(
                f"{path}, row {line.number} ({cell_text(line.cells[0])[:60]}) has "
                f"{max(count, min(len(line.cells), width))} cells, but the header in "
                f"row {sheet.header.number} names {width}. Look for a missing cell, or "
                "a comma in a number or text that has no quotes around it."
            )


def _named_columns(path: Path, sheet: Sheet) -> dict[str, list[Cell]]:
    """The columns that have a name or a value. Only the first may lack a name."""
    place = f"{path}, row {sheet.header.number}"
    columns: dict[str, list[Cell]] = {}
    keys = set()
    rows = (line.cells for line in sheet.rows)
    for number, (top, *cells) in enumerate(
        zip(sheet.header.cells, *rows, strict=False), 1
    ):
        title = cell_text(top)
        if not title and all(cell == "" for cell in cells):
            continue
        if not title and columns:
            raise InputError(f"{place}: column {number} has no name. Give it one.")
        if name_key(title) in keys:
            raise InputError(
                f"{place}: two columns are named {title}. Rename one or, if this row "
                "is a class, add a header above it."
            )
        keys.add(name_key(title))
        columns[title] = cells
    return columns


def _class_column(columns: dict[str, list[Cell]]) -> str:
    """The title of the names' column: `class` if its cells are unique, or the first."""
    for title, cells in columns.items():
        if name_key(title) == "class" and len(set(cells)) == len(cells):
            return title
    return next(iter(columns))


def _likely_names(
    columns: dict[str, list[Cell]],
    classes: Collection[str],
    attributes: Collection[str],
) -> dict[str, list[Cell]]:
    """The columns that may hold class names: no attributes, and text if names are."""
    taken = {*map(bare_key, attributes), *_REMARKS, *_DESCRIPTIONS, "split"}
    free = {x: cells for x, cells in columns.items() if bare_key(x) not in taken}
    worded = {
        title: cells
        for title, cells in free.items()
        if not all(cell_text(cell).isdigit() for cell in cells)
    }
    return (free if all(map(str.isdigit, classes)) else worded) or free or columns


def _titled(columns: dict[str, list[Cell]], *keys: str) -> str | None:
    return next((title for title in columns if name_key(title) in keys), None)


def _numbers_the_rows(title: str, cells: list[Cell]) -> bool:
    return name_key(title) in _ROW_NUMBERS and len(set(cells)) == len(cells)


def _check_rows(table: ClassTable, split_title: str, splits: tuple[str, ...]) -> None:
    first_row: dict[str, int] = {}
    has_cells = table.columns or table.descriptions
    for index, name in enumerate(table.names):
        key, row = name_key(name), table.rows[index]
        if not key:
            raise table.fault(
                index, "the class has no name. Name it, or delete the row."
            )
        if (first := first_row.setdefault(key, row)) != row:
            raise table.fault(
                index,
                f"{name} is in row {first} too. The first column names a class once.",
            )
        if splits and name_key(splits[index]) not in IS_UNSEEN:
            raise table.fault(
                index,
                f"{split_title} is {splits[index]!r}. Write seen or unseen, or nothing."
                + f" {IF_AN_ATTRIBUTE}" * (name_key(split_title) != "split"),
            )
        if key in _SUMMARIES and table.is_unseen[index] is None and has_cells:
            raise table.fault(
                index, f"{name} looks like a summary. Delete it, or give it a split."
            )


def _require_header(table: ClassTable, row: int, attributes: Collection[str]) -> None:
    """Above nothing but free text, a first row is as likely a class as a header."""
    known = set(map(bare_key, attributes))

    def is_free_text(column: Column) -> bool:
        texts = [x.text for x in column.entries if x and not x.readings]
        is_filled = len(set(texts)) == len(table.names)
        return is_filled and bare_key(column.name) not in known

    if table.columns and all(map(is_free_text, table.columns)):
        raise InputError(
            f"{table.path}, row {row} may be a header or the class "
            f"{table.names_column[:60]}. Start the file with a header whose first "
            "column is `class`, and put quotes around any name with a comma."
        )


def _require_evidence(table: ClassTable) -> None:
    for index, name in enumerate(table.names):
        is_described = bool(table.descriptions and table.descriptions[index])
        if not is_described and not any(x.entries[index] for x in table.columns):
            raise table.fault(
                index,
                f"{name[:60]} has no attribute and no description. Fill them in, or "
                "delete the row.",
            )
