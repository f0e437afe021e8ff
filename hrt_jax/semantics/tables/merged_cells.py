"""Finds the merged cells of an ods file, which calamine does not report."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merged = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of the first and of the last cell, counted from 0."""


def merged_in_ods(path: Path) -> dict[str, list[Merged]]:
    """By the sheets' names."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"-spanned" not in content:  # Spares most files a second parse.
        return {}
    sheets = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    return {x.get(f"{_TABLE}name", ""): list(_merged_in(x)) for x in sheets}


def _merged_in(sheet: ElementTree.Element) -> Iterator[Merged]:
    top = 0
    for row in sheet.iter(f"{_TABLE}table-row"):
        # Equal rows or cells in a run are stored once, with their count.
        left, repeats = 0, _count(row, "rows-repeated")
        for cell in row:
            rows, columns = (
                _count(cell, "rows-spanned"),
                _count(cell, "columns-spanned"),
            )
            if rows * columns > 1:
                yield (top, left), (top + max(rows, repeats) - 1, left + columns - 1)
            left += _count(cell, "columns-repeated")
        top += repeats


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
