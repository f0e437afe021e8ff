"""A user's folder: a table of classes, a folder of images for each, or both."""

import collections
from pathlib import Path

import numpy as np

from hrt_jax.data import own_splits, tfds
from hrt_jax.data.class_folders import LAYOUT, Listed, class_folders, images_of_root
from hrt_jax.data.image_folders import visible_entries
from hrt_jax.data.own_splits import Placed
from hrt_jax.data.task import Request, Task
from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.attributes import describe_by_table
from hrt_jax.semantics.names import match_names
from hrt_jax.semantics.tables.table import ClassTable, read_class_table, table_of_names

_TABLES = ("classes.csv", "classes.tsv", "classes.xlsx")
_TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".xls", ".ods")


def read_own_data(request: Request) -> Task:
    table, listed = _table_and_images(request)
    label_of = match_names(
        listed,
        table.names,
        problem=f"{table.path} has no row for these classes of images",
        fix=(
            "Add their rows, correct the names, or move the folders away. The names "
            f"are read from the column {table.names_column!r}: to use another, call it "
            "`class`."
        ),
    )
    # In the table's order, so that a folder's spelling changes nothing.
    folders = sorted(zip(label_of, listed, strict=True))
    images = [image for _, folder in folders for image in listed[folder]]
    labels = np.array([label for label, folder in folders for _ in listed[folder]], int)
    may_train = [request.as_in_format_2 or not image.is_held_out for image in images]
    counts = np.bincount(labels[np.flatnonzero(may_train)], minlength=len(table.names))
    is_unseen = _unseen_classes(table, counts, request.reads_text)
    row_of = {name: row for row, name in enumerate(table.names)}
    vectors, attributes = describe_by_table(
        table,
        row_of,
        ~is_unseen,
        text_dim=request.text_dim,
        reads_text=request.reads_text,
    )
    task = Task(
        images=tuple(image.path for image in images),
        labels=labels,
        train=np.flatnonzero(may_train),
        test=np.empty(0, int),
        class_names=table.names,
        class_vectors=vectors,
        is_unseen=is_unseen,
        attributes=attributes,
    )
    if not images:
        return task
    if request.as_in_format_2:
        return own_splits.split_as_in_format_2(task, images, seed=request.seed)
    source = request.tfds or str(request.root)
    return own_splits.split(task, images, source, seed=request.seed)


def _table_and_images(request: Request) -> tuple[ClassTable, Listed]:
    root, reads_text = request.root, request.reads_text
    if reads_text and root.is_file():  # A list of names needs no folder.
        return read_class_table(root, names_suffice=True), {}
    if not root.is_dir():
        raise InputError(f"There is no folder {root}. {LAYOUT}")
    entries = {entry.name.lower(): Path(entry) for entry in visible_entries(root)}
    table = None
    if path := _table_path(root, entries, is_needed=not reads_text):
        table = read_class_table(
            path, as_in_format_2=request.as_in_format_2, names_suffice=reads_text
        )
    if request.tfds:
        listed = _tfds_images(request)
    elif request.as_in_format_2:
        listed = class_folders(entries.get("images", root / "images"))
    else:
        names = table.names if table else None
        listed = images_of_root(root, names, are_needed=not reads_text)
    if not table and len(listed) < 2:
        raise InputError(
            f"{root} has neither a classes.csv nor photos of two classes. {LAYOUT}"
        )
    return table or table_of_names(root, sorted(listed)), listed


def _table_path(root: Path, entries: dict[str, Path], is_needed: bool) -> Path | None:
    tables = [entries[name] for name in _TABLES if name in entries]
    if len(tables) > 1:
        names = " and ".join(path.name for path in tables)
        raise InputError(f"{root} has {names}. Keep only the one that is current.")
    # Excel's ending for tabs; beside a table, it is more likely a list of names.
    if path := tables[0] if tables else entries.get("classes.txt"):
        return path
    files = {name: path for name, path in entries.items() if path.is_file()}
    # Or a table under another name would be left out without a word.
    near = [
        path.name
        for name, path in files.items()
        if name.startswith("class") or name.endswith(_TABLE_ENDINGS)
    ]
    if not (near or is_needed):
        return None
    raise InputError(
        f"{root} has no {', '.join(_TABLES[:-1])} or {_TABLES[-1]}. "
        + (f"Save {near[0]} as one of them" if near else LAYOUT[:-1])
        + (", or move it away if it does not describe the classes." if near else ".")
    )


def _tfds_images(request: Request) -> Listed:
    listed: Listed = collections.defaultdict(list)
    for image in tfds.unpacked_images(request.tfds):
        # Other splits are no bursts, so they are left out of the place.
        is_test = own_splits.holds_out(image.split) and not request.as_in_format_2
        below = (*["test"] * is_test, image.path.name)
        listed[image.label].append(Placed(image.path, below))
    return listed


def _unseen_classes(
    table: ClassTable, counts: np.ndarray, reads_text: bool
) -> np.ndarray:
    stated = zip(table.is_unseen, counts, strict=True)
    is_unseen = np.array([not count if x is None else x for x, count in stated])
    if len(lacking := np.flatnonzero(~is_unseen & (counts == 0))):
        names = listing(map(table.mention, lacking))
        raise InputError(
            f"{table.path} calls these classes seen, but they have no images: {names}. "
            "Add images outside any test or val subfolder, or write unseen."
        )
    if len(is_unseen) < 2:
        raise InputError(f"{table.path} has only one class. List two or more.")
    if np.count_nonzero(~is_unseen) < 2 and not reads_text:
        raise InputError(
            f"{table.path} has fewer than two seen classes with images, so there is "
            "nothing to learn from. Add some."
        )
    if bare := [
        table.names[x] for x in np.flatnonzero(is_unseen) if table.is_unseen[x] is None
    ]:
        note(f"With no images to train on, these classes are unseen: {listing(bare)}")
    return is_unseen
