"""Finds the images below a folder."""

import collections
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

from hrt_jax.backbones.pictures import Picture, is_in_memory
from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".gif", ".bmp"}
SUFFIXES |= {".tif", ".tiff", ".heic", ".heif"}
_CLUTTER = {"__macosx", "@eadir", "thumbs.db", "desktop.ini", "icon\r"}

Images = str | Picture | Iterable[str | Picture]
"""Image files, folders with images below them, Pillow's images and arrays.

An array of four axes is a batch: (image, height, width, channel).
"""


def has_suffix(name: str) -> bool:
    """Whether it ends as an image file does."""
    return os.path.splitext(name)[1].lower() in SUFFIXES


def named_images(images: Images) -> list[Picture]:
    """Expands folders into their image files, in order. Named files are not checked."""
    is_one = isinstance(images, Image.Image) or getattr(images, "ndim", 0) in (2, 3)
    is_one |= isinstance(images, str | bytes) or not isinstance(images, Iterable)
    given = [images] if is_one else list(images)
    groups = list(map(_expanded, given))
    empty = listing(str(x) for x, group in zip(given, groups, strict=True) if not group)
    if not given:
        raise InputError("The list of images is empty. Name a file or a folder.")
    if not any(groups):
        raise InputError(f"There is no image below {empty}. Check the path.")
    if empty:
        note(f"Skipping folders without images: {empty}")
    return [path for group in groups for path in group]


def _expanded(image: str | Picture) -> list[Picture]:
    if isinstance(image, str | os.PathLike):
        # Path's own expanduser raises on a file named like `~$a.jpg`.
        path = Path(os.path.expanduser(image))
        return [path / x for x in names_below(path)] if path.is_dir() else [path]
    if not is_in_memory(image):
        raise InputError(
            "An image is a path, a PIL image or an array of pixels, and not "
            f"{type(image).__name__}."
        )
    return list(image) if getattr(image, "ndim", 0) == 4 else [image]


def find_images(folder: Path) -> tuple[Path, ...]:
    return tuple(folder.absolute() / name for name in image_names(folder))


def image_names(folder: Path) -> list[str]:
    """The images' paths below `folder`, with slashes and in order."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Check the path.")
    if not (names := names_below(folder)):
        raise InputError(f"There is no image below {folder}. Check the path.")
    return names


def names_below(folder: Path, *, quiet: bool = False) -> list[str]:
    names, others = [], collections.Counter[str]()
    for name in _walk(str(folder), "", frozenset(), set()):
        suffix = os.path.splitext(name)[1].lower()
        if suffix in SUFFIXES:
            names.append(name)
        else:
            others[suffix or "no ending"] += 1
    if others and not quiet:
        kinds = listing(f"{count:,} {suffix}" for suffix, count in others.most_common())
        note(f"Skipping files in {folder} that are not images: {kinds}")
    return names


def visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """A folder's sorted entries, without hidden files and file managers' clutter."""
    with os.scandir(folder) as entries:
        return sorted(
            (x for x in entries if x.name[0] != "." and x.name.lower() not in _CLUTTER),
            key=lambda entry: entry.name,
        )


def _walk(
    folder: str, prefix: str, above: frozenset[Path], followed: set[Path]
) -> Iterator[str]:
    """Yields the files below `folder`, following links unless they lead back up.

    Below each top folder a link is followed once, or folders that link to each
    other would be listed in every possible order.
    """
    above |= {here := Path(os.path.realpath(folder)), *here.parents}
    for entry in visible_entries(folder):
        if not prefix:
            followed = set()
        # `entry.is_dir` raises on a link that leads to itself.
        if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
            yield prefix + entry.name
        elif (
            Path(os.path.realpath(entry)) not in above
            and here / entry.name not in followed
        ):
            if entry.is_symlink():
                followed.add(here / entry.name)
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above, followed)
