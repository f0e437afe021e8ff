"""A user's folder: a table of classes, and a folder of images for each."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy

from hrt_jax.data import tfds
from hrt_jax.data.image_folders import image_names, visible_entries
from hrt_jax.data.splits import hold_out
from hrt_jax.data.task import Request, Task
from hrt_jax.errors import InputError, listing
from hrt_jax.progress import note
from hrt_jax.semantics.attributes import describe_by_table
from hrt_jax.semantics.names import match_names
from hrt_jax.semantics.table import ClassTable, read_class_table
from hrt_jax.storage import sha256

_TABLES = ("classes.csv", "classes.tsv", "classes.xlsx")
_LAYOUT = "--config.data.root names a folder with classes.csv and images/CLASS/*.jpg."

Listed = dict[str, list[tuple[Path, str]]]
"""For each class folder, its images and the subfolder or file that each lies in."""


def read_own_data(request: Request) -> Task:
    entries = _entries(request.root)
    table = read_class_table(_table_path(request.root, entries))
    if request.tfds:
        listed: Listed = collections.defaultdict(list)
        for image in tfds.unpacked_images(request.tfds):
            listed[image.label].append((image.path, image.path.name))
    else:
        listed = _class_folders(entries.get("images", request.root / "images"))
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
    found = [
        (label, path, f"{folder}/{group}")
        for label, folder in sorted(zip(label_of, listed, strict=True))
        for path, group in listed[folder]
    ]
    labels = np.array([label for label, _, _ in found], int)
    is_unseen = _unseen_classes(table, np.bincount(labels, minlength=len(table.names)))
    images = tuple(path for _, path, _ in found)
    groups = _groups(images, labels, [group for _, _, group in found])
    train, test = hold_out(labels, is_unseen, groups, seed=request.seed)
    if len(untested := np.setdiff1d(labels[train], labels[test])):
        note(
            "No image is held out for testing from classes with under three images, or "
            f"all in one subfolder: {listing(table.names[x] for x in untested)}"
        )
    row_of = {name: row for row, name in enumerate(table.names)}
    vectors, attributes = describe_by_table(
        table, row_of, ~is_unseen, text_dim=request.text_dim
    )
    return Task(
        images=images,
        labels=labels,
        train=train,
        test=test,
        class_names=table.names,
        class_vectors=vectors,
        is_unseen=is_unseen,
        attributes=attributes,
        groups=groups,
    )


def _entries(root: Path) -> dict[str, Path]:
    if not root.is_dir():
        raise InputError(f"There is no folder {root}. {_LAYOUT}")
    return {entry.name.lower(): Path(entry) for entry in visible_entries(root)}


def _table_path(root: Path, entries: dict[str, Path]) -> Path:
    tables = [entries[name] for name in _TABLES if name in entries]
    if len(tables) > 1:
        names = " and ".join(path.name for path in tables)
        raise InputError(f"{root} has {names}. Keep only the one that is current.")
    # Excel's ending for tabs; beside a table, it is more likely a list of names.
    if path := tables[0] if tables else entries.get("classes.txt"):
        return path
    near = [path.name for name, path in entries.items() if name.startswith("class")]
    raise InputError(
        f"{root} has no {', '.join(_TABLES[:-1])} or {_TABLES[-1]}. "
        + (f"Save {near[0]} as one of them." if near else _LAYOUT)
    )


def _class_folders(folder: Path) -> Listed:
    listed: Listed = collections.defaultdict(list)
    loose = []
    for name in image_names(folder):
        class_folder, *below = name.split("/")
        if below:
            listed[class_folder].append((folder / name, below[0]))
        else:
            loose.append(name)
    if not listed:
        raise InputError(f"The images in {folder} lie in no class's folder. {_LAYOUT}")
    if loose:
        note(f"Skipping images that lie in no class's folder: {listing(loose)}")
    return listed


def _unseen_classes(table: ClassTable, counts: np.ndarray) -> np.ndarray:
    stated = zip(table.is_unseen, counts, strict=True)
    is_unseen = np.array([not count if x is None else x for x, count in stated])
    if len(lacking := np.flatnonzero(~is_unseen & (counts == 0))):
        names = listing(f"{table.names[x]} (row {table.rows[x]})" for x in lacking)
        raise InputError(
            f"{table.path} calls these classes seen, but they have no images: {names}. "
            "Add images, or write unseen."
        )
    if np.count_nonzero(~is_unseen) < 2:
        raise InputError(
            f"{table.path} has fewer than two seen classes with images, so there is "
            "nothing to learn from. Add some."
        )
    if bare := [
        table.names[x] for x in np.flatnonzero(is_unseen) if table.is_unseen[x] is None
    ]:
        note(f"These classes have no images, so they are unseen: {listing(bare)}")
    return is_unseen


def _groups(
    images: Sequence[Path], labels: np.ndarray, places: Sequence[str]
) -> np.ndarray:
    """Joins the images of one subfolder, and the copies of one file in a class."""
    first: dict[object, int] = {}
    sizes = [
        (label, x.stat().st_size if x.exists() else None)
        for label, x in zip(labels.tolist(), images, strict=True)
    ]
    count = collections.Counter(sizes)
    links = []
    for index, (path, place, size) in enumerate(
        zip(images, places, sizes, strict=True)
    ):
        links.append((index, first.setdefault(place, index)))
        if size[1] and count[size] > 1:
            links.append((index, first.setdefault((size, sha256(path)), index)))
    graph = scipy.sparse.coo_array(
        (np.ones(len(links)), np.array(links).T), (len(images),) * 2
    )
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
