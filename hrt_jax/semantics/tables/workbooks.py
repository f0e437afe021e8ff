"""The rows of the sheet that holds an xlsx file's table."""

import functools
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hrt_jax.errors import InputError
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import Cell
from hrt_jax.semantics.tables.lines import HEAD, Line, check_limits, header_position
from hrt_jax.semantics.tables.name_lists import is_list


def workbook_lines(path: Path) -> list[Line]:
    import openpyxl  # Slow to import.

    with zipfile.ZipFile(path) as archive:
        parts = (x for x in archive.infolist() if x.filename.endswith(".xml"))
        check_limits(path, size=sum(part.file_size for part in parts))

    @functools.cache
    def load(*, computed: bool) -> Any:
        with path.open("rb") as file:
            return openpyxl.load_workbook(file, data_only=computed, keep_links=False)

    def value_of(cell: Any) -> Any:
        if cell.data_type != "f":
            return cell.value
        result = load(computed=True)[cell.parent.title][cell.coordinate]
        # A formula that no spreadsheet has computed must not pass for an empty cell.
        return (
            "#UNCOMPUTED!"
            if (result.value, result.data_type) == (None, "n")
            else result.value
        )

    sheets = {
        sheet.title: _sheet_lines(path, sheet, value_of)
        for sheet in load(computed=False).worksheets
        if sheet.sheet_state == "visible"
    }
    tables = [x for x in sheets if header_position(sheets[x]) is not None]
    headed = [x for x in tables if any(y.names("class") for y in sheets[x][:HEAD])]
    tables = tables or [x for x in sheets if is_list(sheets[x])]
    titles = [x for x in tables if name_key(x) == "classes"] or headed or tables
    if len(titles) > 1:
        raise InputError(
            f"{path} has tables in the sheets {', '.join(titles)}. Name the right "
            "sheet `classes`."
        )
    return sheets[titles[0]] if titles else []


def _sheet_lines(path: Path, sheet: Any, value_of: Callable[[Any], Any]) -> list[Line]:
    check_limits(path, cells=sheet.max_row * sheet.max_column)
    rows = [[_cell(value_of(cell)) for cell in row] for row in sheet.iter_rows()]
    lines = [Line(number, cells) for number, cells in enumerate(rows, 1)]
    lines = [line for line in lines if line.filled]
    start = header_position(lines)
    header = len(rows) if start is None else lines[start].number
    # Below the header, a merged cell's value holds for all that it covers.
    for merged in sheet.merged_cells.ranges:
        if merged.min_row > header:
            for row, column in merged.cells:
                rows[row - 1][column - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return lines


def _cell(value: Any) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return "" if value is None else str(value).strip()
