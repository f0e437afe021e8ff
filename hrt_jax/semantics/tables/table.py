"""A table of classes: their names, splits, descriptions and other columns."""

import dataclasses
import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import SupportsIndex

import numpy as np
from jaxtyping import Bool

from hrt_jax.errors import Faults, InputError
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import bare_key, name_key
from hrt_jax.semantics.tables import roles
from hrt_jax.semantics.tables.cells import Cell, cell_text
from hrt_jax.semantics.tables.columns import Column, decimal_marks
from hrt_jax.semantics.tables.name_column import find_name_column
from hrt_jax.semantics.tables.name_lists import is_title
from hrt_jax.semantics.tables.roles import Role
from hrt_jax.semantics.tables.row_faults import require_header, row_faults, whole_rows
from hrt_jax.semantics.tables.sheets import Sheet, read_sheet
from hrt_jax.semantics.tables.split_column import (
    IS_UNSEEN,
    find_split_column,
    split_column_of_format_2,
)

MAX_CLASSES = 10_000
MAX_ATTRIBUTES = 5_000
_DESCRIPTIONS = {"description", "descriptions"}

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
        sheet = whole_rows(path, sheet, faults)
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
        faults += row_faults(table, split or "", splits, names_suffice)
        if names_suffice and not (is_title(names_column) or stated or splits or texts):
            require_header(table, sheet.header.number, classes, attributes)
        return table


def table_of_names(path: Path, names: Sequence[str]) -> ClassTable:
    rows = tuple(range(1, len(names) + 1))
    return ClassTable(path, rows, tuple(names), "class", (None,) * len(rows), (), ())


def _role(title: str, kind: str, cells: Sequence[str], why: str = "") -> Role:
    texts = dict.fromkeys(cell[:40] for cell in cells if cell)
    return Role(title, kind, "", why, [*itertools.islice(texts, 3)])


def _named_columns(path: Path, sheet: Sheet) -> tuple[Cells, dict[str, str]]:
    """The columns that have a title or a value, and the roles that titles state."""
    if sheet.header.filled > 2 * MAX_ATTRIBUTES:
        raise InputError(
            f"{path} has {sheet.header.filled:,} columns. The limit is "
            f"{MAX_ATTRIBUTES:,} attributes."
        )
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
