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
    part_of,
    subfolders,
)
from hrt_jax.data.image_folders import names_below, visible_entries
from hrt_jax.data.image_index import ImageIndex
from hrt_jax.data.label_files import is_about_images, labels_of, listed_by
from hrt_jax.data.label_tables import read_label_table
from hrt_jax.data.own_splits import Placed
from hrt_jax.data.task import Request
from hrt_jax.errors import Faults, InputError, listing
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
    others = [x for x in _tables(root) if x != path] if root.is_dir() else []

    layout, listed, tested = None, None, set[Path]()
    if request.tfds:
        listed = _tfds_images(request)
    elif request.as_in_format_2:
        folders = (x for x in subfolders(root) if x.name.lower() == "images")
        listed = class_folders(next(folders, root / "images"))
    elif (folder := request.images or root).is_dir():
        layout = find_layout(folder)
        listed, tested, used = _by_label_tables(request, layout, others, path, faults)
        others = [x for x in others if x not in used]
        if path in used and any(len(images) > 1 for images in listed.values()):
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
        listed = {
            name: [
                x._replace(in_test_part=True) if x.path in tested else x for x in own
            ]
            for name, own in _by_folders(request, layout, table).items()
        }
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
            f"classes, pass --config.data.table={near[0]}; if it labels the images, "
            "data.labels. If it is of no use, name the folder "
            "as --config.data.images, and not as data.root."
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
    if request.images and not layout.training and not layout.tested:
        layout = layout._replace(training=[layout.root], others=[])
    are_needed = bool(request.images) or not request.reads_text
    return layout_images(layout, table.names if table else None, are_needed=are_needed)


def _tables(folder: Path) -> list[Path]:
    """Apart from Kaggle's example of an answer, whose labels are made up."""
    paths = (
        Path(x) for x in visible_entries(folder) if x.name.lower().endswith(_ENDINGS)
    )
    return [x for x in paths if x.is_file() and "submission" not in x.name.lower()]


def _by_label_tables(
    request: Request,
    layout: Layout,
    others: list[Path],
    table: Path | None,
    faults: Faults,
) -> tuple[Listed, set[Path], list[Path]]:
    """The images by class, those for testing, and the tables that list images.

    Where class folders say the same as the tables, the first is left empty.
    """
    unsorted = [x for x in layout.others if part_of(x.name)]
    has_folders = len(layout.others) - len(unsorted) > 1 and not layout.training
    has_folders |= any(map(subfolders, layout.training))
    has_folders &= not request.labels
    inner = [path for folder in unsorted + layout.training for path in _tables(folder)]
    paths = [request.labels] if request.labels else others + inner
    if not paths and (has_folders or not table):
        return {}, set(), []
    index = ImageIndex(layout.root, names_below(layout.root, quiet=True))
    tables = []
    for path in paths if index.names else ():
        own = read_label_table(path, index, by_stem=not has_folders)
        if own and (request.labels or is_about_images(own, index)):
            tables.append(own)
    if table and index.names and not (tables or has_folders):
        tables += filter(None, [read_label_table(table, index, by_stem=False)])
    labels = labels_of(tables, index, faults, guesses=not has_folders)
    if request.labels and not labels.classes:
        raise InputError(
            f"{request.labels} needs a column of labels, and one that names images "
            f"below {layout.root}. If they lie elsewhere, name --config.data.images."
        )
    by_folders = not labels.classes or (has_folders and labels.follow_folders())
    if labels.tested or not by_folders:
        names = dict.fromkeys(path.name for path in labels.tables)
        what = "test set is" if by_folders else "images' classes are"
        note(f"The {what} read from {listing(names)}")
    listed = {} if by_folders else listed_by(labels, index)
    return listed, {index.folder / x for x in labels.tested}, [x.path for x in tables]


def _tfds_images(request: Request) -> Listed:
    listed: Listed = collections.defaultdict(list)
    for image in tfds.unpacked_images(request.tfds):
        # Other splits are no bursts, so they are left out of the place.
        is_test = own_splits.holds_out(image.split) and not request.as_in_format_2
        below = (*["test"] * is_test, image.path.name)
        listed[image.label].append(Placed(image.path, below))
    return listed
