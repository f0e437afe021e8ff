"""A table of classes: their names, splits, descriptions and other columns."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import SupportsIndex

import numpy as np
from jaxtyping import Bool

from hrt_jax.errors import Faults, InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import bare_key, name_key
from hrt_jax.semantics.tables import roles
from hrt_jax.semantics.tables.cells import Cell, cell_text
from hrt_jax.semantics.tables.columns import Column, decimal_marks
from hrt_jax.semantics.tables.name_column import find_name_column
from hrt_jax.semantics.tables.name_lists import is_title
from hrt_jax.semantics.tables.roles import Role
from hrt_jax.semantics.tables.sheets import Sheet, read_sheet
from hrt_jax.semantics.tables.split_column import (
    IF_AN_ATTRIBUTE,
    IS_UNSEEN,
    find_split_column,
    split_column_of_format_2,
)

MAX_CLASSES = 10_000
MAX_ATTRIBUTES = 5_000
_DESCRIPTIONS = {"description", "descriptions"}
_SUMMARIES = {"total", "totals", "sum", "mean", "average", "grandtotal"}

Cells = dict[str, list[Cell]]
"""By their columns' titles."""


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
    """All that may be attributes."""
    descriptions: tuple[str, ...]
    """Empty if the table has no description column."""
    other_roles: tuple[Role, ...] = ()
    """Of the names, the split and the descriptions."""

    def mention(self, index: SupportsIndex) -> str:
        return f"{self.names[index][:60]} (row {self.rows[index]})"

    def fault(self, index: int, message: str) -> InputError:
        return InputError(f"{self.path}, row {self.rows[index]}: {message}")

    def has_cells(self) -> Bool[np.ndarray, " cls"]:
        """The rows that have an attribute. In a mere tick list, an empty row has."""
        columns = [x for x in self.columns if not roles.why_set_aside(x)]
        if all(len({entry.text.lower() for entry in x.known}) < 2 for x in columns):
            return np.ones(len(self.names), bool)
        rows = zip(*(column.entries for column in columns), strict=True)
        return np.array(list(map(any, rows)))


def read_class_table(
    path: Path,
    *,
    classes: Collection[str] = (),
    attributes: Collection[str] = (),
    only_classes: bool = False,
    as_in_format_2: bool = False,
    names_suffice: bool = False,
    faults: Faults | None = None,
) -> ClassTable:
    """Reads a table, and sets its names, split and descriptions apart.

    Args:
        classes: The names of image folders or of a run's classes, to find the names by.
        attributes: A run's columns, which are taken for nothing else.
        only_classes: Whether to leave out the rows that are not in `classes`.
        names_suffice: Whether a row needs only a name, so that a plain list will do.
        faults: Takes the faults of single rows, which are otherwise raised together.
    """
    sheet = read_sheet(path, classes, attributes, may_be_list=names_suffice)
    with Faults.raised_unless(faults) as faults:
        sheet = _whole_rows(path, sheet, faults)
        cells, stated = _named_columns(path, sheet)
        taken = {*map(bare_key, attributes), *_DESCRIPTIONS} - {"split"}
        free = {
            title: own
            for title, own in cells.items()
            if not (
                title in stated or bare_key(title) in taken or roles.is_remark(title)
            )
        }
        names_column, why = _stated(path, stated, "name"), "its title says so"
        if names_column is None:
            candidates = {x: y for x, y in free.items() if name_key(x) != "split"}
            names_column, why = find_name_column(candidates or cells, classes)
        kept = _kept_rows(path, cells[names_column], classes, only_classes)
        rows = tuple(sheet.rows[x].number for x in kept)
        if len(kept) < len(sheet.rows):
            cells = {title: [own[x] for x in kept] for title, own in cells.items()}
        names = tuple(map(cell_text, cells.pop(names_column)))

        free = {title: own for title, own in cells.items() if title in free}
        split = _stated(path, stated, "split")
        with faults.noting():
            if as_in_format_2:
                split = split_column_of_format_2(cells)
            elif split is None:
                split = find_split_column(path, free)
        splits = tuple(map(cell_text, cells.pop(split))) if split is not None else ()
        described = _description_columns(cells, stated, names, names_suffice)
        texts = [list(map(cell_text, cells.pop(title))) for title in described]
        others = [
            _role(names_column, "class name", names, why),
            *[_role(split or "", "split", splits)] * bool(splits),
            *(
                _role(x, "description", y, described[x])
                for x, y in zip(described, texts, strict=True)
            ),
        ]
        table = ClassTable(
            path,
            rows,
            names,
            names_column,
            tuple(IS_UNSEEN.get(name_key(x)) for x in splits or [""] * len(rows)),
            _columns(path, cells, stated, rows, sheet.delimiter),
            tuple(" ".join(filter(None, x)) for x in zip(*texts, strict=True)),
            tuple(others),
        )
        faults += _row_faults(table, split or "", splits, names_suffice)
        if names_suffice and not (is_title(names_column) or stated or splits or texts):
            _require_header(table, sheet.header.number, classes, attributes)
        return table


def table_of_names(path: Path, names: Sequence[str]) -> ClassTable:
    rows = tuple(range(1, len(names) + 1))
    return ClassTable(path, rows, tuple(names), "class", (None,) * len(rows), (), ())


def _role(title: str, kind: str, cells: Sequence[str], why: str = "") -> Role:
    texts = dict.fromkeys(cell[:40] for cell in cells if cell)
    return Role(title, kind, "", why, [*itertools.islice(texts, 3)])


def _whole_rows(path: Path, sheet: Sheet, faults: Faults) -> Sheet:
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
    if sheet.header.filled > 2 * MAX_ATTRIBUTES:
        raise InputError(
            f"{path} has {sheet.header.filled:,} columns. The limit is "
            f"{MAX_ATTRIBUTES:,} attributes."
        )
    return sheet._replace(rows=list(itertools.compress(sheet.rows, is_whole)))


def _also(rows: Sequence[int]) -> str:
    return f" The same goes for row {listing(map(str, rows))}." if rows else ""


def _named_columns(path: Path, sheet: Sheet) -> tuple[Cells, dict[str, str]]:
    """The columns that have a title or a value, and the roles that titles state."""
    place = f"{path}, row {sheet.header.number}"
    columns: Cells = {}
    keys, stated = set(), dict[str, str]()
    rows = (line.cells for line in sheet.rows)
    for number, (top, *cells) in enumerate(
        zip(sheet.header.cells, *rows, strict=False), 1
    ):
        title, role = roles.split_title(cell_text(top))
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
        stated |= {title: role} if role else {}
    return columns, stated


def _stated(path: Path, stated: dict[str, str], role: str) -> str | None:
    titles = [title for title, own in stated.items() if own == role]
    if len(titles) > 1:
        raise InputError(f"{path}: {' and '.join(titles)} are both [{role}]. Keep one.")
    return titles[0] if titles else None


def _kept_rows(
    path: Path, names: list[Cell], classes: Collection[str], only_classes: bool
) -> Sequence[int]:
    kept: Sequence[int] = range(len(names))
    if classes and (only_classes or len(names) > MAX_CLASSES):
        wanted = set(map(bare_key, classes))
        kept = [x for x in kept if bare_key(cell_text(names[x])) in wanted] or kept
    if len(kept) > MAX_CLASSES:
        raise InputError(
            f"{path} has {len(kept):,} rows. The limit is {MAX_CLASSES:,} classes."
        )
    if len(kept) < len(names):
        note(f"{path.name}: only {len(kept):,} rows have images, and are taken")
    return kept


def _description_columns(
    cells: Cells, stated: dict[str, str], names: Sequence[str], reads_text: bool
) -> dict[str, str]:
    """Their titles, and the reason for each."""
    found = {
        title: ""
        for title in cells
        if stated.get(title, "description" * (name_key(title) in _DESCRIPTIONS))
        == "description"
    }
    if reads_text and not found and all(map(str.isdigit, names)):
        for title, own in cells.items():
            is_names = is_title(title) or "name" in name_key(title)
            if is_names and title not in stated and len(set(own)) == len(own):
                return {title: "it names the classes, which are only numbered"}
    return found


def _columns(
    path: Path,
    cells: Cells,
    stated: dict[str, str],
    rows: Sequence[int],
    delimiter: str,
) -> tuple[Column, ...]:
    marks: set[str] = set()
    columns = [
        Column(x, y, path, rows, marks, stated.get(x, "")) for x, y in cells.items()
    ]
    used = [column for column in columns if not roles.why_set_aside(column)]
    if len(used) > MAX_ATTRIBUTES:
        raise InputError(
            f"{path} has {len(used):,} attribute columns. The limit is "
            f"{MAX_ATTRIBUTES:,}."
        )
    marks.update(*(decimal_marks(column.entries) for column in used))
    # Commas between cells rule out decimal commas, unless a number shows one.
    if not marks and delimiter == ",":
        marks.add(".")
    return tuple(columns)


def _row_faults(
    table: ClassTable, split: str, splits: Sequence[str], names_suffice: bool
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


def _require_header(
    table: ClassTable, row: int, classes: Collection[str], attributes: Collection[str]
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
