"""Tells image files apart by their content, and finds the unreadable ones."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from hrt_jax.backbones.images import decoding_of, fault_of
from hrt_jax.compute.processes import from_all, own_share
from hrt_jax.errors import InputError, listing
from hrt_jax.progress import note, progress_bar
from hrt_jax.storage import sha256

T = TypeVar("T")
_CHUNK = 1024  # Bounds the pool's queue, and the wait after Ctrl-C.


class ImageFile(NamedTuple):
    path: str
    key: str
    """Equal for files that give equal pixels: `SHA256[:DECODING]`."""

    @property
    def sha256(self) -> str:
        return self.key.partition(":")[0]


def identify(paths: Sequence[Path]) -> list[ImageFile]:
    """An unreadable file gets the empty key, which no stored row has."""

    def key(path: Path) -> str:
        try:
            decoding = decoding_of(path)
            return f"{sha256(path)}:{decoding}".rstrip(":")
        except Exception:  # `require_readable` names the cause.
            return ""

    shares = from_all(list(_in_threads(key, own_share(paths), "Reading images")))
    return list(map(ImageFile, map(str, paths), itertools.chain(*shares)))


def require_readable(images: Sequence[ImageFile]) -> None:
    paths = [Path(image.path) for image in images]
    found = zip(images, _in_threads(fault_of, paths, "Checking images"), strict=True)
    if faults := [
        f"\n  {image.path}: {fault or 'it changed while it was read'}"
        for image, fault in found
        if fault or not image.key
    ]:
        raise InputError(
            f"{len(faults):,} of the images cannot be read. Replace or remove them, "
            f"and run the command again:{''.join(faults)}"
        )


def name_copies(images: Sequence[ImageFile], labels: Sequence[int]) -> None:
    first: dict[str, tuple[str, int]] = {}
    copies = []
    for image, label in zip(images, labels, strict=True):
        path, other = first.setdefault(image.key, (image.path, label))
        if image.key and other != label:
            copies.append(f"{path} = {image.path}")
    if copies:
        note(f"The same image is in two classes: {listing(copies)}")


def _in_threads(
    function: Callable[[Path], T], paths: Sequence[Path], title: str
) -> Iterator[T]:
    with (
        ThreadPoolExecutor(os.cpu_count()) as pool,
        progress_bar(title, total=len(paths), unit="image", delay=2) as bar,
    ):
        for start in range(0, len(paths), _CHUNK):
            for result in pool.map(function, paths[start : start + _CHUNK]):
                bar.update()
                yield result
