"""Finds a user's class table and images, wherever and however they lie."""

import collections
from pathlib import Path

from hrt_jax.data import own_splits, tfds
from hrt_jax.data.class_folders import (
    LAYOUT,
    Layout,
    Listed,
    class_folders,
    find_layout,
    layout_images,
    subfolders,
)
from hrt_jax.data.image_folders import names_below, visible_entries
from hrt_jax.data.label_files import ImageIndex, Labelled, as_listed, labels_in
from hrt_jax.data.own_splits import Placed
from hrt_jax.data.task import Request
from hrt_jax.errors import Faults, InputError
from hrt_jax.io.progress import note
from hrt_jax.semantics.tables.table import ClassTable, read_class_table, table_of_names

_ENDINGS = (".csv", ".tsv", ".xlsx", ".xls", ".ods")


def table_and_images(request: Request, faults: Faults) -> tuple[ClassTable, Listed]:
    root = request.root
    if not root.exists():
        raise InputError(f"There is no folder {root}. {LAYOUT}")
    files = (
        [Path(x) for x in visible_entries(root) if x.is_file()] if root.is_dir() else []
    )
    path = request.table or (_class_table(root, files) if root.is_dir() else root)
    others = [x for x in files if x.suffix.lower() in _ENDINGS and x != path]
    # Kaggle's example of an answer has made-up labels.
    others = [x for x in others if "submission" not in x.name.lower()]

    layout, listed = None, None
    if request.tfds:
        listed = _tfds_images(request)
    elif request.as_in_format_2:
        folders = (x for x in subfolders(root) if x.name.lower() == "images")
        listed = class_folders(next(folders, root / "images"))
    elif (folder := request.images or root).is_dir():
        layout = find_layout(folder)
        if request.labels or not any(map(subfolders, layout.training)):
            listed, used = _by_label_files(request, folder, others, path, faults)
            others = [x for x in others if x not in used]
            if listed and path in used and any(len(x) > 1 for x in listed.values()):
                path = None  # It has a row for each image, and not for each class.
    elif request.images:
        raise InputError(f"There is no folder {request.images}. Check data.images.")

    table = None
    if path:
        table = read_class_table(
            path,
            classes=list(listed or (layout.names() if layout else ())),
            only_classes=request.only_with_images,
            as_in_format_2=request.as_in_format_2,
            names_suffice=request.reads_text,
            faults=faults,
        )
    else:
        _require_no_table(request, files, others)
    if not listed:
        listed = _by_folders(request, layout, table)
    if not table and len(listed) < 2:
        raise InputError(
            f"{root} has neither a classes.csv nor photos of two classes. {LAYOUT}"
        )
    return table or table_of_names(root, sorted(listed)), listed


def _class_table(root: Path, files: list[Path]) -> Path | None:
    named = [x for x in files if x.stem.lower() == "classes"]
    tables = [x for x in named if x.suffix.lower() in _ENDINGS]
    if len(tables) > 1:
        names = " and ".join(sorted((x.name for x in tables), key=str.lower))
        raise InputError(f"{root} has {names}. Keep only the one that is current.")
    # Excel's ending for tabs; beside a table, it is more likely a list of names.
    return next(iter(tables or (x for x in named if x.suffix.lower() == ".txt")), None)


def _require_no_table(request: Request, files: list[Path], others: list[Path]) -> None:
    """A table under another name must not be left out without a word."""
    near = others + [
        x
        for x in files
        if x.stem.lower() == "classes" and x.suffix.lower() not in _ENDINGS
    ]
    if near and request.root != request.images:
        raise InputError(
            f"{request.root} has no classes.csv. If {near[0].name} describes the "
            f"classes, pass --config.data.table={near[0]}. If it is of no use, name "
            "the folder as --config.data.images, and not as data.root."
        )
    if not request.reads_text:
        raise InputError(
            f"{request.root} has no classes.csv, classes.tsv or classes.xlsx, and this "
            f"model needs one. {LAYOUT}"
        )


def _by_folders(
    request: Request, layout: Layout | None, table: ClassTable | None
) -> Listed:
    if not layout:
        return {}
    are_needed = bool(request.images) or not request.reads_text
    if request.images and not layout.training and not layout.tested:
        return class_folders(request.images)
    return layout_images(layout, table.names if table else None, are_needed=are_needed)


def _by_label_files(
    request: Request,
    folder: Path,
    others: list[Path],
    table: Path | None,
    faults: Faults,
) -> tuple[Listed, list[Path]]:
    """The images that tables label, and those tables. Both are empty if none does."""
    paths = [request.labels] if request.labels else others
    has_loose = any(
        entry.is_file()
        for x in [folder, *subfolders(folder)]
        for entry in visible_entries(x)
    )
    if not paths and not (table and has_loose):
        return {}, []
    index = ImageIndex(folder, names_below(folder, quiet=True))
    found: list[Labelled] = []
    used = []
    for path in paths if index.names else ():
        if (own := labels_in(path, index, faults)) is not None:
            found += own
            used.append(path)
    if request.labels and not found:
        raise InputError(
            f"{request.labels} needs a column of labels, and one that names images "
            f"below {folder}. If they lie elsewhere, name --config.data.images."
        )
    is_flat = len({name.rpartition("/")[0] for name in index.names}) == 1
    if table and is_flat and not found:
        found = labels_in(table, index, faults, by_stem=False) or []
        used += [table] * bool(found)
    if found:
        note(f"The images' classes are read from {', '.join(x.name for x in used)}")
    return (as_listed(found, index, faults) if found else {}), used


def _tfds_images(request: Request) -> Listed:
    listed: Listed = collections.defaultdict(list)
    for image in tfds.unpacked_images(request.tfds):
        # Other splits are no bursts, so they are left out of the place.
        is_test = own_splits.holds_out(image.split) and not request.as_in_format_2
        below = (*["test"] * is_test, image.path.name)
        listed[image.label].append(Placed(image.path, below))
    return listed
