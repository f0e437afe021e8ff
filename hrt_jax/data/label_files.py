"""Gives images the classes and the parts that tables beside them list."""

import collections
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hrt_jax.data.class_folders import Listed, part_of
from hrt_jax.data.image_folders import has_suffix
from hrt_jax.data.image_index import ImageIndex
from hrt_jax.data.label_tables import LabelTable
from hrt_jax.data.own_splits import Placed
from hrt_jax.errors import Faults, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import name_key


class Labels(NamedTuple):
    """What all tables together say. Images go by their paths in the index's folder."""

    classes: dict[str, str]
    tested: set[str]
    tables: list[Path]

    def follow_folders(self) -> bool:
        """Whether most folders hold one class each, so that they say the same."""
        found = collections.defaultdict(set)
        for name, label in self.classes.items():
            found[name.rpartition("/")[0]].add(name_key(label))
        return 2 * sum(len(labels) > 1 for labels in found.values()) <= len(found)


def labels_of(
    tables: Sequence[LabelTable], index: ImageIndex, faults: Faults, *, guesses: bool
) -> Labels:
    """With `guesses`, a table's only other column holds the classes, by any title."""
    guesses &= not any(table.has_titled_labels for table in tables)
    classes, parts, twice, used = dict[str, str](), dict[str, str](), [], []
    for table in tables:
        has_labels = guesses or table.has_titled_labels
        labels = table.labels() if has_labels else [""] * len(table.rows)
        rows = list(_rows(table, labels, index, faults))
        used += [table.path] * any(label or part for _, label, part in rows)
        for name, label, part in rows:
            for known, value in (classes, label), (parts, part):
                if value and name_key(known.setdefault(name, value)) != name_key(value):
                    twice.append(name)
    if twice:
        faults.append(
            f"These images have two labels, or both train and test: {listing(twice)}. "
            "Keep one row for each."
        )
    parts = {name: index.part_of(name) for name in classes} | parts
    # An unlabelled test part, as in a competition, cannot be the test set.
    usable = {part for name, part in parts.items() if name in classes or not classes}
    held_out = ("test",) if "test" in usable else ("val", "test")
    return Labels(classes, {x for x, part in parts.items() if part in held_out}, used)


def is_about_images(table: LabelTable, index: ImageIndex) -> bool:
    """Numbers in a table of traits may look like a few files' names, but not most."""
    if any(map(has_suffix, table.files)) or part_of(table.path.stem):
        return True
    named = {name for text in set(table.files) for name in index.find(text)}
    folders = {name.rpartition("/")[0] for name in named}
    return 2 * len(named) > sum(x.rpartition("/")[0] in folders for x in index.names)


def listed_by(labels: Labels, index: ImageIndex) -> Listed:
    if bare := [name for name in index.names if name not in labels.classes]:
        note(f"Skipping {len(bare):,} images that have no label: {listing(bare)}")
    listed: Listed = {}
    spellings: dict[str, str] = {}
    for name, label in sorted(labels.classes.items()):
        # Its whole path is one step, so that no folder counts as a burst.
        image = Placed(index.folder / name, (name,), in_test_part=name in labels.tested)
        label = spellings.setdefault(name_key(label), label)
        listed.setdefault(label, []).append(image)
    return listed


def _rows(
    table: LabelTable, labels: list[str], index: ImageIndex, faults: Faults
) -> Iterator[tuple[str, str, str]]:
    """Each row's image, class and part. The last two may be empty."""
    # A table inside a folder, as Roboflow writes it, lists that folder's files.
    home = os.path.relpath(table.path.parent, index.folder)
    kind, rest = part_of(table.path.stem) or ("", "")
    own_part = "" if part_of(rest) else kind  # `train_test_split` is of neither.
    missing, unclear = list[str](), list[str]()
    rows = zip(table.rows, table.files, labels, table.parts, strict=True)
    for number, text, label, part in rows:
        if not (label or part or own_part):
            continue
        names = index.find(f"{home}/{text}")
        expected = index.part_of(f"{home}/{text}") or own_part
        if expected == "train":  # Or a lost file would be replaced by a test image.
            names = [name for name in names if index.part_of(name) != "test"]
        if len(names) > 1:  # As `1.jpg` of train/ and of test/.
            wanted = part or expected or "train"
            names = [
                x for x in names if (index.part_of(x) or "train") == wanted
            ] or names
        if len(names) == 1:
            in_folder = index.part_of(names[0]).removeprefix("train")
            yield names[0], label, part or in_folder or own_part
        elif label or part:
            (unclear if names else missing).append(f"{text[:80]} (row {number})")
    if missing:
        faults.append(
            f"{table.path} lists files that are not below {index.folder}: "
            f"{listing(missing)}. Add them, or delete their rows."
        )
    if unclear:
        faults.append(
            f"{table.path} lists names that several files have: {listing(unclear)}. "
            "Give their folders too."
        )
