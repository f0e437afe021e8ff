"""The rows of a CSV, TSV, workbook or JSON Lines file, from its header on."""

import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from hrt_jax.errors import InputError
from hrt_jax.io.progress import note
from hrt_jax.io.storage import reading
from hrt_jax.semantics.tables.layouts import by_class, with_one_header
from hrt_jax.semantics.tables.lines import HEAD, Line, check_limits, header_position
from hrt_jax.semantics.tables.name_lists import is_list, listed_names
from hrt_jax.semantics.tables.workbooks import workbook_lines

_SAVE_AGAIN = "Save it as xlsx, or as CSV in UTF-8."
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Sheet(NamedTuple):
    header: Line
    rows: list[Line]
    delimiter: str
    """Empty for other files than CSV and TSV."""


def read_sheet(
    path: Path,
    names: Collection[str] = (),
    attributes: Collection[str] = (),
    *,
    may_be_list: bool = False,
) -> Sheet:
    """With a row for each class. Likely `names` and `attributes` show the layout."""
    lines, delimiter = read_lines(path)
    if may_be_list and is_list(lines, commas_are_text=_is_prose(path, delimiter)):
        return Sheet(Line(0, ["class"]), listed_names(path, lines, delimiter), "")
    start = header_position(lines)
    if start is None:
        raise InputError(
            f"{path} holds no table. It needs a header, such as `class,red wing,long "
            "bill`, and a row for each class."
        )
    if start:
        note(f"{path.name}: the header is in row {lines[start].number}")
    header, *rows = by_class(path, with_one_header(lines, start), names, attributes)
    return Sheet(header, rows, delimiter)


def read_lines(path: Path) -> tuple[list[Line], str]:
    """The rows that are not empty, and a text file's delimiter."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    with reading(path, _SAVE_AGAIN):
        check_limits(path, size=path.stat().st_size)
        content = path.read_bytes()
        if content.startswith(_WORKBOOK_STARTS):
            return workbook_lines(path), ""
        if path.suffix.lower() == ".jsonl":
            return _article_lines(path), ""
        return _text_lines(path, _decoded(path, content))


def _is_prose(path: Path, delimiter: str) -> bool:
    """Whether it is a .txt file with a space after each comma, as in a sentence."""
    is_text = path.suffix.lower() == ".txt" and delimiter == ","
    return is_text and not re.search(rb",[^ ]", path.read_bytes())


def _article_lines(path: Path) -> list[Line]:
    lines = [Line(0, ["class", "description"])]
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if line.strip():
                article = json.loads(line)
                lines.append(
                    Line(number, [article[x].strip() for x in ("name", "text")])
                )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f'{path}, line {number} is not like {{"name": "Auk", "text": "..."}}.'
            ) from error
    return lines


def _decoded(path: Path, content: bytes) -> str:
    """Unicode comes first, as the guesser can take a short UTF-8 file for another."""
    with contextlib.suppress(UnicodeDecodeError):
        return content.decode(json.detect_encoding(content))
    # On a short table, a guess among all code pages is often wrong.
    if not (found := from_bytes(content, cp_isolation=["cp1252"]).best()):
        raise InputError(f"{path} is in an encoding that is not known. {_SAVE_AGAIN}")
    note(f"{path.name} is not UTF-8, and is read as Western European Windows text")
    return str(found)


def _text_lines(path: Path, text: str) -> tuple[list[Line], str]:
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

    def fit(delimiter: str) -> tuple[bool, int, bool]:
        head = list(itertools.islice(parse(delimiter, strict=False), HEAD))
        has_header = any(x.names("class") or x.names("description") for x in head)
        wide = sum(line.filled > 1 for line in head)
        # A spreadsheet may end each line of a list with an empty cell.
        return has_header, wide, not wide and any(len(x.cells) > 1 for x in head)

    check_limits(path, cells=max(map(text.count, "\t;,\n\r")))
    # Commas are last: in a tie they are decimal commas or part of the text.
    delimiter = max("\t;,", key=fit)
    return list(parse(delimiter, strict=True)), delimiter
