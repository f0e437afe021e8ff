"""Finds the class folders in a user's folder, and which of them are for testing."""

import collections
import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hrt_jax.data.image_folders import image_names, visible_entries
from hrt_jax.data.own_splits import FILLER, Placed, words_of
from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import bare_key, matches_of

LAYOUT = "--config.data.root names a folder with classes.csv and images/CLASS/*.jpg."
_PARTS = {
    "train": "train ?val|training|train",
    "val": "validation|valid|val|dev",
    "test": "testing|tests?|evaluation|eval|hold ?out|held ?out",
}
_FEW = 20  # More folders than this are classes, and none is searched for parts.

Listed = dict[str, list[Placed]]
"""The images of each class."""


class Layout(NamedTuple):
    """The folders that hold class folders."""

    root: Path
    training: list[Path]
    tested: list[Path]
    others: list[Path]
    """The rest of `root`'s folders. Without `training`, they may be the classes."""

    def names(self) -> list[str]:
        """Of all folders that may be classes."""
        found = [
            x for folder in self.training + self.tested for x in subfolders(folder)
        ]
        return [path.name for path in found + self.others * (not self.training)]


def find_layout(root: Path) -> Layout:
    """Class folders lie in `images/`, in `train/`, `val/` and `test/`, or in `root`."""
    folders = subfolders(root)
    parts, training = _parts(folders), []
    others = [folder for folder in folders if folder not in parts]
    if images := next((x for x in others if x.name.lower() == "images"), None):
        others.remove(images)
        inner = _parts(subfolders(images))
        is_only_train = [*inner] == subfolders(images) == [images / "train"]
        if is_only_train or _is_split(inner.values()):
            parts |= inner
            others += [folder for folder in subfolders(images) if folder not in inner]
        else:
            training.append(images)
    elif not parts and len(others) <= _FEW:  # An archive may unpack into a folder.
        wrappers = [x for x in others if _is_split(_parts(subfolders(x)).values())]
        if len(wrappers) == 1:
            inside = find_layout(wrappers[0])
            others = [x for x in others if x not in wrappers] + inside.others
            return inside._replace(root=root, others=others)

    def of(kind: str) -> list[Path]:
        return [_unwrapped(folder) for folder, own in parts.items() if own == kind]

    # We run our own trials, so beside a test part, a validation part can train.
    if of("test") and (training or of("train")):
        return Layout(root, training + of("train") + of("val"), of("test"), others)
    return Layout(root, training + of("train"), of("val") + of("test"), others)


def layout_images(
    layout: Layout, names: Sequence[str] | None, *, are_needed: bool
) -> Listed:
    """`names` are the table's. A folder with none of them holds other things."""
    root, training, tested, others = layout
    if (
        names
        and training
        and _are_classes(training, names)
        and _are_classes(others, names)
    ):
        training, others = [], others + training  # A class named train, with bursts.
    listed: Listed = {}
    if not training:
        _require_no_parts(root, [folder.name for folder in others])
    if training:
        filled = [x for x in training if are_needed or visible_entries(x)]
        for folder in filled:
            add_images(listed, class_folders(folder))
        if len(filled) > 1:
            note(f"Training on {listing(_shown(root, filled))}")
        if skipped := [folder for folder in others if folder.name != "runs"]:
            note(f"Skipping the folders {listing(_shown(root, skipped))}")
    elif _are_classes(others, names):
        listed = class_folders(root, only={folder.name for folder in others})
    elif are_needed:
        raise InputError(f"There is no folder {root / 'images'}. {LAYOUT}")
    elif others:
        shown = listing(_shown(root, others))
        note(f"There is no images/, and no class is named like {shown}")

    _require_no_parts(root, listed)
    known = names or list(listed)
    for folder in tested:
        if _are_classes(subfolders(folder), known):
            add_images(listed, class_folders(folder), is_test=True)
        else:
            note(f"Skipping {folder}, as none of its folders is named like a class")
    return listed


def _require_no_parts(root: Path, names: Iterable[str]) -> None:
    """Alone, `train` may be a class, but not beside `test`."""
    kinds = parts_among(names)
    if _is_split(kinds.values()):
        raise InputError(
            f"The folders {listing(kinds)} below {root} are no classes. Sort their "
            "images into class folders, or put a table of their labels beside them."
        )


def add_images(listed: Listed, more: Listed, *, is_test: bool = False) -> None:
    """A class keeps the spelling that it has in `listed`."""
    known = list(listed)
    matches = matches_of(more, known)
    for name, images in more.items():
        listed.setdefault(known[matches[name]] if name in matches else name, []).extend(
            image._replace(in_test_part=is_test or image.in_test_part)
            for image in images
        )


def class_folders(folder: Path, only: Collection[str] | None = None) -> Listed:
    listed: Listed = collections.defaultdict(list)
    loose = []
    for name in image_names(folder):
        class_folder, *below = name.split("/")
        if not below:
            loose.append(name)
        elif only is None or class_folder in only:
            listed[class_folder].append(Placed(folder / name, tuple(below)))
    if not listed:
        raise InputError(
            f"The images in {folder} lie in no class's folder. Sort them into such "
            "folders, or name a table of their labels as --config.data.labels."
        )
    if loose:
        note(f"Skipping images that lie in no class's folder: {listing(loose)}")
    return dict(listed)


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in visible_entries(folder) if os.path.isdir(entry)]


def part_of(name: str) -> tuple[str, str] | None:
    """`seg_train` gives `train`, and the rest of its name, `seg`."""
    for kind, words in _PARTS.items():
        rest, count = re.subn(rf"\b({words})({FILLER})?\b", "", words_of(name), count=1)
        if count:
            return kind, " ".join(re.sub(rf"\b({FILLER})\b", "", rest).split())
    return None


def parts_among(names: Iterable[str]) -> dict[str, str]:
    """Which folders' names stand for `train`, `val` or `test`."""
    named = {name: part for name in names if (part := part_of(name))}
    # `Train station` is a class, unless there is a `Test station` too.
    rests = collections.Counter(rest for _, rest in set(named.values()))
    return {
        name: kind
        for name, (kind, rest) in named.items()
        if rest in ("", "seen", "unseen") or rests[rest] > 1
    }


def _parts(folders: list[Path]) -> dict[Path, str]:
    """Without folders in it, `train` or `test` is no part, but may be a class."""
    kinds = parts_among(folder.name for folder in folders)
    return {x: kinds[x.name] for x in folders if x.name in kinds and subfolders(x)}


def _is_split(kinds: Collection[str]) -> bool:
    return "train" in kinds and len(set(kinds)) > 1


def _unwrapped(folder: Path) -> Path:
    """An archive often unpacks into a folder of its own name."""
    return (
        folder / folder.name if subfolders(folder) == [folder / folder.name] else folder
    )


def _are_classes(folders: Sequence[Path], names: Sequence[str] | None) -> bool:
    """Without names, any two folders may be."""
    if names is None:
        return len(folders) > 1
    return not {bare_key(x.name) for x in folders}.isdisjoint(map(bare_key, names))


def _shown(root: Path, folders: list[Path]) -> list[str]:
    return [f"{folder.relative_to(root)}/" for folder in folders]
