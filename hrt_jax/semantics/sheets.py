"""The rows of a CSV, TSV or xlsx file, from its header on."""

import csv
import io
import itertools
import json
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hrt_jax.errors import InputError
from hrt_jax.progress import note
from hrt_jax.semantics.names import name_key
from hrt_jax.storage import reading

MAX_BYTES = 128 << 20
MAX_CELLS = 5_000_000
_HEAD = 50  # The header is among this many rows.
_KEYWORDS = {"class", "description"}  # Not split, which a tail can be.
_SAVE_AGAIN = "Save it as xlsx, or as CSV in UTF-8."

Cell = str | float
"""Text without outer spaces, or a number that a workbook holds as one."""


class Line(NamedTuple):
    number: int
    cells: list[Cell]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Sheet(NamedTuple):
    header: Line
    rows: list[Line]
    delimiter: str
    """Empty for a workbook."""


def read_sheet(path: Path) -> Sheet:
    with reading(path, _SAVE_AGAIN):
        _check_size(path, path.stat().st_size)
        if zipfile.is_zipfile(path):
            lines, delimiter = _workbook_lines(path), ""
        else:
            lines, delimiter = _text_lines(path)
    start = _header_position(lines)
    if start is None:
        raise InputError(
            f"{path} holds no table. It needs a header, such as `class,red wing,long "
            "bill`, and a row for each class."
        )
    if start:
        note(f"{path.name}: skipping what stands above row {lines[start].number}")
    return Sheet(lines[start], lines[start + 1 :], delimiter)


def _header_position(lines: list[Line]) -> int | None:
    """Titles above the header fill few cells."""
    head = lines[:_HEAD]
    widest = max((line.filled for line in head), default=0)
    wide = [i for i, line in enumerate(head) if line.filled > max(widest / 2, 1)]
    for index in wide:
        if _has_keyword(head[index]):
            return index
    for index, line in enumerate(head):
        # With its first cell empty, as pandas and R write it, one name can be all.
        if index in wide or (line.cells[0] == "" and line.filled == widest - 1):
            return index
    return None


def _has_keyword(line: Line) -> bool:
    texts = (cell for cell in line.cells if isinstance(cell, str) and len(cell) < 20)
    return line.filled > 1 and any(name_key(text) in _KEYWORDS for text in texts)


def _text_lines(path: Path) -> tuple[list[Line], str]:
    content = path.read_bytes()
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an xls file, or has a password. {_SAVE_AGAIN}")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        row = len((error.object[: error.start] + b".").splitlines())
        raise InputError(f"{path}, row {row}: not UTF-8 text. {_SAVE_AGAIN}") from error

    def parse(delimiter: str, *, strict: bool) -> Iterator[Line]:
        file = io.StringIO(text, newline="")
        rows = csv.reader(
            file, delimiter=delimiter, skipinitialspace=True, strict=strict
        )
        number = 0
        try:
            for number, row in enumerate(rows, 1):
                if any(cells := [cell.strip() for cell in row]):
                    yield Line(number, [*cells])
        except csv.Error as error:
            if strict:
                raise InputError(
                    f"{path}, row {number + 1}: {error}. Look for a stray quote."
                ) from error

    def fit(delimiter: str) -> tuple[bool, int]:
        head = list(itertools.islice(parse(delimiter, strict=False), _HEAD))
        return any(map(_has_keyword, head)), sum(line.filled > 1 for line in head)

    _check_cells(path, max(map(text.count, "\t;,\n\r")))
    # Commas are last: in a tie they are decimal commas or part of the text.
    delimiter = max("\t;,", key=fit)
    return list(parse(delimiter, strict=True)), delimiter


def _workbook_lines(path: Path) -> list[Line]:
    import openpyxl  # Slow to import.

    with zipfile.ZipFile(path) as archive:
        parts = (x for x in archive.infolist() if x.filename.endswith(".xml"))
        _check_size(path, sum(part.file_size for part in parts))
    with path.open("rb") as file:
        workbook = openpyxl.load_workbook(file, data_only=True, keep_links=False)
    sheets = {
        sheet.title: _sheet_lines(path, sheet)
        for sheet in workbook.worksheets
        if sheet.sheet_state == "visible"
    }
    tables = [x for x in sheets if _header_position(sheets[x]) is not None]
    headed = [x for x in tables if any(map(_has_keyword, sheets[x][:_HEAD]))]
    titles = [x for x in tables if name_key(x) == "classes"] or headed or tables
    if len(titles) > 1:
        raise InputError(
            f"{path} has tables in the sheets {', '.join(titles)}. Name the right "
            "sheet `classes`."
        )
    return sheets[titles[0]] if titles else []


def _sheet_lines(path: Path, sheet: Any) -> list[Line]:
    _check_cells(path, sheet.max_row * sheet.max_column)
    rows = [list(row) for row in sheet.iter_rows(values_only=True)]
    # A cell merged downwards holds for each of its rows.
    for merged in sheet.merged_cells.ranges:
        first, *others = rows[merged.min_row - 1 : merged.max_row]
        for row in others:
            row[merged.min_col - 1] = first[merged.min_col - 1]
    lines = (Line(number, list(_cells(row))) for number, row in enumerate(rows, 1))
    return [line for line in lines if line.filled]


def _cells(values: Iterable[Any]) -> Iterator[Cell]:
    for value in values:
        if isinstance(value, int | float) and not isinstance(value, bool):
            yield float(value)
        else:
            yield "" if value is None else str(value).strip()


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size >> 20:,} MiB, above the limit of {MAX_BYTES >> 20}. "
            "Keep one row for each class, and nothing else."
        )


def _check_cells(path: Path, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"{path} spans about {count:,} cells, above the limit of {MAX_CELLS:,}. "
            "Delete unused rows and columns."
        )
