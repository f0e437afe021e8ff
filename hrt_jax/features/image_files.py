"""Tells image files apart by their content, and finds the unreadable ones."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hrt_jax.backbones.images import decoding_of, fault_of
from hrt_jax.compute.processes import from_all, own_share
from hrt_jax.errors import InputError, printable
from hrt_jax.io.storage import sha256
from hrt_jax.io.threads import map_files


class ImageFile(NamedTuple):
    path: str
    key: str
    """Equal for files that give equal pixels: `SHA256[:DECODING]`."""

    @property
    def sha256(self) -> str:
        return self.key.partition(":")[0]


def identify(paths: Sequence[Path]) -> list[ImageFile]:
    """Hashes each image file. An unreadable one gets an empty key."""

    def key(path: Path) -> str:
        try:
            decoding = decoding_of(path)
            return f"{sha256(path)}:{decoding}".rstrip(":")
        except Exception:  # `require_readable` names the cause.
            return ""

    shares = from_all(list(map_files(key, own_share(paths), "Reading images")))
    return list(map(ImageFile, map(str, paths), itertools.chain(*shares)))


class UnreadableImages(InputError):
    def __init__(self, faults: dict[Path, str]):
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        lines = (printable(f"{path}: {fault}") for path, fault in self.faults.items())
        return (
            f"{len(self.faults):,} of the images cannot be read. Replace or remove "
            "them, and run the command again:\n  " + "\n  ".join(lines)
        )


def require_readable(images: Sequence[ImageFile]) -> None:
    paths = [Path(image.path) for image in images]
    found = zip(images, map_files(fault_of, paths, "Checking images"), strict=True)
    if faults := {
        Path(image.path): fault or "it changed while it was read"
        for image, fault in found
        if fault or not image.key
    }:
        raise UnreadableImages(faults)
