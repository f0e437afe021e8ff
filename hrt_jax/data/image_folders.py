"""Finds the images below a folder."""

import collections
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".gif", ".bmp"}
SUFFIXES |= {".tif", ".tiff", ".heic", ".heif"}
_CLUTTER = {"__macosx", "@eadir", "thumbs.db", "desktop.ini", "icon\r"}

Images = str | Path | Iterable[str | Path]
"""Image files, and folders with images below them."""


def has_suffix(name: str) -> bool:
    """Whether it ends as an image file does."""
    return os.path.splitext(name)[1].lower() in SUFFIXES


def named_images(images: Images) -> list[Path]:
    """Expands folders into their image files, in order. Named files are not checked."""
    names = [images] if isinstance(images, str | Path) else images
    # Path's own expanduser raises on a file named like `~$a.jpg`.
    paths = [Path(os.path.expanduser(name)) for name in names]
    groups = [[x / y for y in names_below(x)] if x.is_dir() else [x] for x in paths]
    empty = listing(str(x) for x, group in zip(paths, groups, strict=True) if not group)
    if not paths:
        raise InputError("The list of images is empty. Name a file or a folder.")
    if not any(groups):
        raise InputError(f"There is no image below {empty}. Check the path.")
    if empty:
        note(f"Skipping folders without images: {empty}")
    return [path for group in groups for path in group]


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
