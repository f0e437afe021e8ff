"""Finds a folder's images by the names that a table gives them."""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path

from hrt_jax.data.class_folders import parts_among
from hrt_jax.data.image_folders import has_suffix


class ImageIndex:
    def __init__(self, folder: Path, names: Sequence[str]):
        """`names` are the images' paths in `folder`."""
        self.folder, self.names = folder, names
        self._by_ending = collections.defaultdict(list)
        for name in names:
            steps = _steps(name)
            for start in range(len(steps)):
                self._by_ending[steps[start:]].append(name)
        folders = {step for name in names for step in name.lower().split("/")[:-1]}
        self._parts = parts_among(folders)

    def find(self, text: str) -> list[str]:
        """Those whose paths share the longest ending with `text`, suffixes apart."""
        steps = _steps(text)
        endings = (self._by_ending.get(steps[x:]) for x in range(len(steps)))
        found = next(filter(None, endings), [])
        if len(found) < 2 or not has_suffix(text):
            return found
        return [x for x in found if text.endswith(x.rpartition("/")[2])] or found

    def part_of(self, path: str) -> str:
        """`train`, `val` or `test` if one of its folders is that, and else nothing."""
        return next((self._parts[x] for x in _steps(path)[:-1] if x in self._parts), "")


def _steps(path: str) -> tuple[str, ...]:
    """Its folders and its stem, in lower case."""
    *folders, name = re.split(r"[/\\]", path.lower())
    stem = os.path.splitext(name)[0] if has_suffix(name) else name
    # A spreadsheet drops the zeros of `007`.
    return (*folders, stem.lstrip("0") or "0" if stem.isdecimal() else stem)
