"""Finds the images of each class in a user's folder."""

import collections
from collections.abc import Iterable, Sequence
from pathlib import Path

from hrt_jax.data.image_folders import image_names, visible_entries
from hrt_jax.data.own_splits import Placed
from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import bare_key, name_key

LAYOUT = "--config.data.root names a folder with classes.csv and images/CLASS/*.jpg."

Listed = dict[str, list[Placed]]
"""The images of each class folder."""


def images_of_root(
    root: Path, names: Sequence[str] | None, *, are_needed: bool
) -> Listed:
    """Those in `images/`, `train/` or else `root`, and then those in `test/`.

    `names` are the table's classes. A folder that has none of them holds other things.
    """
    folders = _subfolders(root)
    listed: Listed = {}
    if folder := folders.get("images") or folders.get("train"):
        if are_needed or visible_entries(folder):
            listed = class_folders(folder)
    elif _holds_classes(root, names):
        listed = class_folders(root, without="test")
    elif are_needed:
        raise InputError(f"There is no folder {root / 'images'}. {LAYOUT}")
    elif others := listing(x.name for key, x in folders.items() if key != "test"):
        note(f"There is no images/, and no class is named like the folders {others}")

    if (test := folders.get("test")) and _holds_classes(test, names or list(listed)):
        spelling = {name_key(name): name for name in listed}
        for name, images in class_folders(test).items():
            listed.setdefault(spelling.get(name_key(name), name), []).extend(
                Placed(path, ("test", *below)) for path, below in images
            )
    return listed


def class_folders(folder: Path, without: str = "") -> Listed:
    listed: Listed = collections.defaultdict(list)
    loose = []
    for name in image_names(folder):
        class_folder, *below = name.split("/")
        if not below:
            loose.append(name)
        elif class_folder.lower() != without:
            listed[class_folder].append(Placed(folder / name, tuple(below)))
    if not listed:
        raise InputError(f"The images in {folder} lie in no class's folder. {LAYOUT}")
    if loose:
        note(f"Skipping images that lie in no class's folder: {listing(loose)}")
    return dict(listed)


def _subfolders(folder: Path) -> dict[str, Path]:
    paths = map(Path, visible_entries(folder))
    return {path.name.lower(): path for path in paths if path.is_dir()}


def _holds_classes(folder: Path, names: Iterable[str] | None) -> bool:
    """Without names, any two subfolders may be classes."""
    keys = {bare_key(path.name) for path in _subfolders(folder).values()}
    if names is None:
        return len(keys - {"test"}) > 1
    return not keys.isdisjoint(map(bare_key, names))
