"""Finds the images of each class in a user's folder."""

import collections
from collections.abc import Sequence
from pathlib import Path

from hrt_jax.data.image_folders import image_names, visible_entries
from hrt_jax.data.own_splits import Placed
from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import bare_key, name_key

LAYOUT = "--config.data.root names a folder with classes.csv and images/CLASS/*.jpg."
_PARTS = ("train", "test", "val", "valid", "validation")

Listed = dict[str, list[Placed]]
"""The images of each class folder."""


def images_of_root(
    root: Path, names: Sequence[str] | None, *, are_needed: bool
) -> Listed:
    """Those in `images/`, `train/` or else `root`, and those in `test/` and `val/`.

    `names` are the table's classes. A folder that has none of them holds other things.
    """
    folders = _subfolders(root)
    # Without folders in it, `train` or `test` may be a class.
    parts = {x: y for x, y in folders.items() if x in _PARTS and _subfolders(y)}
    tests = [parts[name] for name in _PARTS[1:] if name in parts]
    rest = [x.name for x in folders.values() if x not in parts.values()]
    listed: Listed = {}
    if folder := folders.get("images"):
        if are_needed or visible_entries(folder):
            listed = class_folders(folder)
    elif "train" in parts:
        listed = class_folders(parts["train"])
        if rest:
            note(f"Taking the classes from train/, and skipping {listing(rest)}")
    elif _are_classes(rest, names):
        listed = class_folders(root, without=[x.name for x in tests])
    elif are_needed:
        raise InputError(f"There is no folder {root / 'images'}. {LAYOUT}")
    elif rest:
        note(f"There is no images/, and no class is named like {listing(rest)}")

    known = names or list(listed)
    spelling = {name_key(name): name for name in listed}
    for test in tests:
        if not _are_classes([x.name for x in _subfolders(test).values()], known):
            note(f"Skipping {test}, as none of its folders is named like a class")
            continue
        for name, images in class_folders(test).items():
            listed.setdefault(spelling.setdefault(name_key(name), name), []).extend(
                Placed(path, ("test", *below)) for path, below in images
            )
    return listed


def class_folders(folder: Path, without: Sequence[str] = ()) -> Listed:
    listed: Listed = collections.defaultdict(list)
    loose = []
    for name in image_names(folder):
        class_folder, *below = name.split("/")
        if not below:
            loose.append(name)
        elif class_folder not in without:
            listed[class_folder].append(Placed(folder / name, tuple(below)))
    if not listed:
        raise InputError(f"The images in {folder} lie in no class's folder. {LAYOUT}")
    if loose:
        note(f"Skipping images that lie in no class's folder: {listing(loose)}")
    return dict(listed)


def _subfolders(folder: Path) -> dict[str, Path]:
    paths = map(Path, visible_entries(folder))
    return {path.name.lower(): path for path in paths if path.is_dir()}


def _are_classes(folders: Sequence[str], names: Sequence[str] | None) -> bool:
    """Without names, any two folders may be."""
    if names is None:
        return len(folders) > 1
    return not set(map(bare_key, folders)).isdisjoint(map(bare_key, names))
