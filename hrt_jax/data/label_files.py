"""Images in any folders, with tables that give each file's class."""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hrt_jax.data.class_folders import Listed, part_of
from hrt_jax.data.image_folders import SUFFIXES
from hrt_jax.data.own_splits import Placed
from hrt_jax.errors import Faults, InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import Cell, cell_text
from hrt_jax.semantics.tables.lines import HEAD, Line
from hrt_jax.semantics.tables.roles import split_title
from hrt_jax.semantics.tables.sheets import read_lines

_LABEL_TITLES = {"class", "classname", "label", "labels", "category", "species"}
_LABEL_TITLES |= {"breed", "target"}
_PART_TITLES = {"split", "set", "subset", "dataset", "part", "partition", "usage"}


class ImageIndex:
    """Finds a folder's images by the end of their paths, with or without the suffix."""

    def __init__(self, folder: Path, names: Sequence[str]):
        self.folder, self.names = folder, names
        self._by_stem = collections.defaultdict(list)
        for name in names:
            self._by_stem[_steps(name)[-1]].append(name)

    def find(self, cell: Cell) -> list[str]:
        """Those whose paths share the longest ending with the cell's."""
        steps = _steps(text := cell_text(cell))
        if len(found := self._by_stem.get(steps[-1], [])) < 2:
            return found

        def fit(name: str) -> tuple[int, bool]:
            pairs = zip(steps[::-1], _steps(name)[::-1], strict=False)
            shared = [*(x == y for x, y in pairs), False].index(False)
            return shared, text.endswith(name.rpartition("/")[2])

        best = max(map(fit, found))
        return [name for name in found if fit(name) == best]


class Labelled(NamedTuple):
    name: str
    """The image's path in the index's folder."""
    label: str
    part: str
    """`train`, `val` or `test`."""


def labels_in(
    path: Path, index: ImageIndex, faults: Faults, *, by_stem: bool = True
) -> list[Labelled] | None:
    """The images that a table labels. None if no column of it names images."""
    lines = read_lines(path)[0]

    def names_image(cell: Cell) -> bool:
        has_suffix = os.path.splitext(cell_text(cell))[1].lower() in SUFFIXES
        return (by_stem or has_suffix) and bool(index.find(cell))

    width = max((len(line.cells) for line in lines), default=0)
    lines = [Line(x, [*cells, *[""] * (width - len(cells))]) for x, cells in lines]

    def fit(column: int) -> tuple[bool, int, int, bool]:
        """Labels such as 1 may look like files, but repeat. An index is untitled."""
        cells = [line.cells[column] for line in lines]
        hits = sum(map(names_image, cells[:HEAD]))
        is_enough = 2 * hits >= max(len(cells[:HEAD]) - 1, 1)
        return is_enough, len(set(cells)), hits, cells[0] != ""

    files = max(range(width), key=fit, default=None)
    if files is None or not fit(files)[0]:
        return None
    # The header is the first line of several cells, above which a title may stand.
    start = next((x for x, line in enumerate(lines) if line.filled > 1), 0)
    has_header = not names_image(lines[start].cells[files])
    titles = list(map(cell_text, lines[start].cells)) if has_header else [""] * width
    rows = lines[start + has_header :]
    own_part = (part_of(path.stem) or ("",))[0]
    parts = _parts(titles, rows, files)
    if not (labels := _labels(path, titles, rows, files, parts is not None)):
        note(f"Skipping {path.name}, which gives no labels")
        return []

    found, missing, unclear = [], list[str](), list[str]()
    for number, (row, label) in enumerate(zip(rows, labels, strict=True)):
        part = (parts and parts[number]) or own_part
        names = index.find(row.cells[files])
        if len(names) > 1:  # As `1.jpg` of train/ and of test/.
            names = [x for x in names if _part_of_path(x) == (part or "train")] or names
        if len(names) == 1 and label:
            found.append(Labelled(names[0], label, part or _part_of_path(names[0])))
        elif label:
            mention = f"{cell_text(row.cells[files])[:80]} (row {row.number})"
            (unclear if names else missing).append(mention)
    if missing:
        faults.append(
            f"{path} lists files that are not below {index.folder}: "
            f"{listing(missing)}. Add them, or delete their rows."
        )
    if unclear:
        faults.append(
            f"{path} lists names that several files have: {listing(unclear)}. Give "
            "their folders too."
        )
    return found


def as_listed(found: Sequence[Labelled], index: ImageIndex, faults: Faults) -> Listed:
    label_of: dict[str, Labelled] = {}
    twice = [
        image.name
        for image in found
        if name_key(label_of.setdefault(image.name, image).label)
        != name_key(image.label)
        or label_of[image.name].part != image.part
    ]
    if twice:
        faults.append(
            f"These images have two labels, or both train and test: {listing(twice)}. "
            "Keep one row for each."
        )
    if bare := [name for name in index.names if name not in label_of]:
        note(f"Skipping {len(bare):,} images that have no label: {listing(bare)}")
    tested = "test" if any(image.part == "test" for image in found) else "val"
    listed: Listed = {}
    spellings: dict[str, str] = {}
    for name, label, part in sorted(label_of.values()):
        # Its whole path is one step, so that no folder counts as a burst.
        image = Placed(index.folder / name, (name,), in_test_part=part == tested)
        listed.setdefault(spellings.setdefault(name_key(label), label), []).append(
            image
        )
    return listed


def _steps(path: str) -> list[str]:
    """Its folders and its stem, in lower case."""
    *folders, name = re.split(r"[/\\]", path.lower())
    stem, suffix = os.path.splitext(name)
    stem = stem if suffix in SUFFIXES else name
    # A spreadsheet drops the zeros of `007`.
    return [*folders, stem.lstrip("0") or "0" if stem.isdecimal() else stem]


def _part_of_path(name: str) -> str:
    parts = filter(None, map(part_of, name.split("/")[:-1]))
    return next((kind for kind, rest in parts if not rest), "train")


def _parts(titles: list[str], rows: list[Line], files: int) -> list[str] | None:
    """Each row's part, if a column says which images are for training and testing."""
    for column, title in enumerate(titles):
        name, role = split_title(title)
        texts = [cell_text(row.cells[column]) for row in rows]
        if column == files or len(kinds := set(texts) - {""}) > 8:
            continue
        parts = {text: (part_of(text) or ("",))[0] for text in kinds}
        is_titled = role == "split" or (not role and name_key(name) in _PART_TITLES)
        if (
            is_titled
            and any(parts.values())
            and (odd := [x for x in kinds if not parts[x]])
        ):
            raise InputError(
                f"The labels' column {name} has {listing(sorted(odd))}. "
                "Write train, val or test."
            )
        if kinds and not role.strip("split") and all(parts.values()):
            return [parts.get(text, "") for text in texts]
    return None


def _labels(
    path: Path, titles: list[str], rows: list[Line], files: int, has_parts: bool
) -> list[str]:
    """Each row's class. Empty if the table has no column for that."""
    columns = {
        column: [cell_text(row.cells[column]) for row in rows]
        for column in range(len(titles))
        if column != files
    }
    roles = {x: split_title(titles[x]) for x in columns}
    rest = [
        column
        for column, texts in columns.items()
        if any(texts)
        and roles[column][1] not in ("skip", "split")
        and not (has_parts and all(map(part_of, set(texts) - {""})))
        and (titles[column] or not any(titles))  # Or it is pandas' index.
    ]
    chosen = [x for x in rest if roles[x][1] == "name"]
    chosen = (
        chosen or [x for x in rest if name_key(roles[x][0]) in _LABEL_TITLES] or rest
    )
    if len(chosen) < 2:
        return columns[chosen[0]] if chosen else []
    ticks = list(zip(*(columns[column] for column in rest), strict=True))
    if all(row.count("1") == 1 and set(row) <= {"0", "1", ""} for row in ticks):
        return [
            titles[rest[row.index("1")]] for row in ticks
        ]  # A column for each class.
    either = listing(titles[x] or f"column {x + 1}" for x in chosen)
    raise InputError(
        f"{path}: the class may be in any of {either}. End the right column's title "
        "with [name]."
    )
