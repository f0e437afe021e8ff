"""The rows of the sheet that holds a workbook's table: xlsx, xls or ods."""

import functools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
    load_workbook,
)

from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import Cell
from hrt_jax.semantics.tables.lines import HEAD, Line, check_limits, header_position
from hrt_jax.semantics.tables.merged_cells import Merged, merged_in_ods
from hrt_jax.semantics.tables.name_lists import is_list

_CELL = rb'<c r="([A-Z]+)(\d+)"[^>/]*'
_FILLED = re.compile(_CELL + rb">(?!</c>)")
_UNCOMPUTED = re.compile(
    _CELL + rb'(?<!t="str")><f[^>]*>[^<]*</f>(?:<v ?/>|</c>|<v></v>)'
)
_FAILED = re.compile(_CELL + rb't="e"')


def workbook_lines(path: Path) -> list[Line]:
    if zipfile.is_zipfile(path):
        _check_archive(path)
    # From the open file, so that its content and not its name gives the format.
    with path.open("rb") as file, load_workbook(file) as book:
        sheets = dict(_visible_sheets(path, book))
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


def _check_archive(path: Path) -> None:
    """Finds what the reader would run out of memory on, or take for an empty cell."""
    with zipfile.ZipFile(path) as archive:
        parts = [x for x in archive.infolist() if x.filename.endswith(".xml")]
        check_limits(path, size=sum(part.file_size for part in parts))
        sheets = [archive.read(x) for x in parts if "worksheets/" in x.filename]
    for sheet in sheets:
        letters, rows = {b"A"}, 0
        for column, row in map(re.Match.groups, _FILLED.finditer(sheet)):
            letters.add(column)
            rows = max(rows, int(row))
        widths = (
            sum((x - 64) * 26**place for place, x in enumerate(name[::-1]))
            for name in letters
        )
        check_limits(path, cells=rows * max(widths))
        if found := _UNCOMPUTED.search(sheet):
            raise InputError(
                f"{path}, row {int(found[2])}, column {found[1].decode()}: the formula "
                "was never computed. Open the file in a spreadsheet, and save it."
            )
        if cells := [(x + y).decode() for x, y in _FAILED.findall(sheet)]:
            note(f"{path.name}: errors such as #N/A count as empty: {listing(cells)}")


def _visible_sheets(
    path: Path, book: CalamineWorkbook
) -> Iterator[tuple[str, list[Line]]]:
    in_ods = functools.cache(merged_in_ods)
    for about in book.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible:
            continue
        try:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges or []
        except MergedCellsNotSupported:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            merged = in_ods(path).get(about.name, [])
        yield about.name, _sheet_lines(path, sheet, merged)


def _sheet_lines(path: Path, sheet: CalamineSheet, merged: list[Merged]) -> list[Line]:
    height, width = sheet.end or (0, 0)
    check_limits(path, cells=(height + 1) * (width + 1))
    rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    lines = [Line(number, cells) for number, cells in enumerate(rows, 1)]
    lines = [line for line in lines if line.filled]
    start = header_position(lines)
    header = len(rows) if start is None else lines[start].number
    # Below the header, a merged cell's value holds for all that it covers.
    for (top, left), (bottom, right) in merged:
        if header <= top <= height and left <= width:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return lines


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return str(value).strip()
