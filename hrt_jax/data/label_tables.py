"""Reads one table that lists image files, with their classes or their parts."""

import re
from pathlib import Path
from typing import NamedTuple

from hrt_jax.data.class_folders import part_of
from hrt_jax.data.image_folders import has_suffix
from hrt_jax.data.image_index import ImageIndex
from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import collected_notes, note
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import cell_text, is_dash, read_cell
from hrt_jax.semantics.tables.lines import HEAD
from hrt_jax.semantics.tables.roles import split_title
from hrt_jax.semantics.tables.sheets import read_lines

_LABEL_TITLES = {"class", "classname", "label", "labels", "category", "species"}
_LABEL_TITLES |= {"breed", "target"}
_PART_TITLES = {"split", "subset", "partition"}

Columns = list[tuple[str, list[str]]]
"""Each one's title, which may be empty, and its cells."""


class LabelTable(NamedTuple):
    path: Path
    rows: list[int]
    files: list[str]
    parts: list[str]
    """`train`, `val` or `test`. Empty where the table does not say."""
    others: Columns
    """Those that may hold the classes."""

    @property
    def has_titled_labels(self) -> bool:
        return bool(_titled(self.others))

    def labels(self) -> list[str]:
        """Each row's class. Empty for a row, or in a table, that has none."""
        chosen = _titled(self.others) or self.others
        if len(chosen) < 2:
            return list(map(_label, chosen[0][1])) if chosen else [""] * len(self.rows)
        # A column of 0 and 1 for each class.
        titles, columns = zip(*self.others, strict=True)
        ticks = list(zip(*columns, strict=True))
        if all(row.count("1") == 1 and set(row) <= {"0", "1", ""} for row in ticks):
            return [titles[row.index("1")] for row in ticks]
        either = listing(title or "an untitled column" for title, _ in chosen)
        raise InputError(
            f"{self.path}: the class may be in any of {either}. End the right column's "
            "title with [name]."
        )


def read_label_table(
    path: Path, index: ImageIndex, *, by_stem: bool
) -> LabelTable | None:
    """None if no column names images: with their suffixes, unless `by_stem`."""
    try:
        with collected_notes(quiet=True):
            lines = read_lines(path)[0]
    except InputError as error:
        if by_stem:
            raise
        note(f"Skipping a table: {error}")  # Beside class folders, it may be anything.
        return None
    # The header is the first line of several cells, above which a title may stand.
    lines = lines[next((x for x, y in enumerate(lines) if y.filled > 1), 0) :]
    width = max((len(line.cells) for line in lines), default=0)
    columns = [
        [cell_text(cells[x]) if x < len(cells) else "" for _, cells in lines]
        for x in range(width)
    ]

    def names_image(text: str) -> bool:
        return (by_stem or has_suffix(text)) and bool(index.find(text))

    def fit(cells: list[str]) -> tuple[bool, int, int, bool]:
        """Labels such as 1 may look like files, but repeat. An index is untitled."""
        hits = sum(map(names_image, cells[:HEAD]))
        is_enough = 2 * hits >= max(len(cells[:HEAD]) - 1, 1)
        return is_enough, len(set(cells)), hits, cells[0] != ""

    files = max(columns, key=fit, default=None)
    if files is None or not fit(files)[0]:
        return None
    start = 0 if names_image(files[0]) or has_suffix(files[0]) else 1
    parts, others = [""] * (len(lines) - start), []
    for column in (x for x in columns if x is not files):
        title, cells = column[0] * start, column[start:]
        is_index = start and not title
        if is_index or not any(cells) or split_title(title)[1] == "skip":
            continue
        if own := _parts(path, title, cells):
            parts = own
        else:
            others.append((title, cells))
    rows = [line.number for line in lines[start:]]
    return LabelTable(path, rows, files[start:], parts, others)


def _titled(columns: Columns) -> Columns:
    stated = [x for x in columns if split_title(x[0])[1] == "name"]
    return stated or [x for x in columns if name_key(x[0]) in _LABEL_TITLES]


def _label(text: str) -> str:
    """pandas writes the class 3 as `3.0`, and -1 is a usual code for no label."""
    is_given = read_cell(text) and not is_dash(text) and text not in ("-1", "-1.0")
    is_class = is_given or text.lower() == "unknown"
    return re.sub(r"^(\d+)\.0$", r"\1", text) if is_class else ""


def _parts(path: Path, title: str, cells: list[str]) -> list[str] | None:
    """Each row's part, if the column says which images train and which test."""
    (name, role), values = split_title(title), set(cells) - {""}
    if role not in ("", "split"):
        return None
    is_titled = role == "split" or name_key(name) in _PART_TITLES
    parts = {x: part[0] for x in values if (part := part_of(x)) and not part[1]}
    # As under `is_test`. Alone, `train` may be a class with a column of its own.
    kind, rest = part_of(name) or ("", "")
    if kind and (rest in ("is", "in", "for") or is_titled or kind == "test"):
        answers = {x: entry.by_point for x in values if (entry := read_cell(x))}
        other = "test" if kind == "train" else "train"
        parts = {x: kind if y else other for x, y in answers.items() if y in (0, 1)}
    is_meant = is_titled or len(set(parts.values())) > 1
    is_meant |= bool(parts) and name_key(name) in ("set", "dataset", "part", "usage")
    if is_meant and (odd := sorted(values - parts.keys())):
        raise InputError(
            f"{path}: the column {name} has {listing(odd)}. Write train, val or test, "
            "or end its title with [skip]."
        )
    return [parts.get(x, "") for x in cells] if values <= parts.keys() else None
