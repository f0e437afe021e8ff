"""A folder of float16 NumPy shards, and the manifest that says what they hold.

Rows are found by the image's content hash, so a moved image is not extracted again
and a replaced one is never served stale.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hrt_jax.errors import InputError
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.inputs import Features, Row
from hrt_jax.io.locks import holds_more_than
from hrt_jax.io.storage import (
    atomic_write,
    cache_dir,
    check_format,
    reading,
    write_json,
)

FORMAT = 1
# A shard ends at either bound. It is also the most that an interruption can cost.
SHARD_BYTES = 128 << 20
SHARD_IMAGES = 1024
_MANIFEST = "manifest.json"
_SHARES = r"share-\d+"  # The stores of a job's processes, each checked by itself.

Recipe = dict[str, Any]
"""All that decides the features of an image."""


def default_folder(recipe: Recipe) -> Path:
    digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()
    return cache_dir() / "features" / digest[:16]


def stored_recipe(folder: Path) -> Recipe:
    """The recipe in `folder`'s manifest, or an empty dict if there is no manifest."""
    if not (path := folder / _MANIFEST).exists():
        return {}
    with reading(path, f"Delete {folder} to extract its features again."):
        return dict(json.loads(path.read_bytes())["recipe"])


class _ShardFile(NamedTuple):
    """A shard's array on disk. Each read reopens it, to stay below the file limit."""

    path: str
    start: int
    shape: tuple[int, ...]

    def read(self, row: int) -> np.ndarray:
        values = np.empty(self.shape, np.float16)
        with open(self.path, "rb", buffering=0) as file:
            file.seek(self.start + row * values.nbytes)
            if file.readinto(values.data) != values.nbytes:
                raise InputError(f"{self.path} was cut short while it was in use.")
        return values


class FeatureStore:
    """The shards of one backbone, preprocessing and view."""

    def __init__(self, folder: Path, backbone_name: str, recipe: Recipe):
        self.folder = folder
        self._path = folder / _MANIFEST
        self._fix = f"Delete {folder} to extract its features again."
        self._manifest: dict[str, Any] = {
            "format": FORMAT,
            "backbone": backbone_name,
            "recipe": recipe,
            "shards": [],
        }
        self._places: dict[str, tuple[int, int]] = {}
        with reading(folder, self._fix):
            if self._path.exists():
                self._manifest = json.loads(self._path.read_bytes())
            elif (
                holds_more_than(folder, self._path, _SHARES) and not self._path.exists()
            ):
                raise InputError(
                    f"{folder} holds files but no {self._path.name}, so they are left "
                    "alone. Restore that file, or name another features.dir."
                )
            check_format(self._path, self._manifest["format"], FORMAT)
            self._check_recipe(backbone_name, recipe)
            self._shards = self._manifest["shards"]
            for number in range(len(self._shards)):
                self._index(number)

    def __contains__(self, image: ImageFile) -> bool:
        return image.key in self._places

    def recover(self) -> None:
        """Registers the shards of an interrupted `add`. Call it under the lock."""
        known = len(self._shards)
        while (pending := self._pending(len(self._shards))).exists():
            with reading(pending, self._fix):
                self._shards.append(json.loads(pending.read_bytes()))
                self._index(len(self._shards) - 1)
        if len(self._shards) > known:
            self._write_manifest()

    def add(self, images: Sequence[ImageFile], rows: Iterable[Row]) -> None:
        """Stores each image's row. Call it under the lock."""
        self._write_manifest()  # Marks the folder as ours.
        shard: list[tuple[ImageFile, Row]] = []
        for count, (image, row) in enumerate(zip(images, rows, strict=True), 1):
            shard.append((image, row))
            is_full = len(shard) * row.regions.nbytes >= SHARD_BYTES
            if is_full or len(shard) == SHARD_IMAGES or count == len(images):
                self._add_shard(shard)
                shard = []
        self._write_manifest()

    def adopt(self, other: "FeatureStore") -> None:
        """Moves the shards of `other` here, and deletes it. Call it under the lock."""
        self._write_manifest()
        for number, entry in enumerate(other._shards):
            # An interrupted call may have moved some already.
            if all(path.exists() for path in other._paths(number)):
                targets = self._paths(len(self._shards))
                for path, target in zip(other._paths(number), targets, strict=True):
                    path.replace(target)
                self._enter(entry)
        self._write_manifest()
        for rest in other.folder.glob("*.npy"):  # First, or it would look foreign.
            rest.unlink()
        shutil.rmtree(other.folder)

    def select(self, images: Sequence[ImageFile]) -> Features:
        places = [self._places[image.key] for image in images]
        files = {number: self._files(number) for number in dict(places)}

        def read(index: int) -> Row:
            number, row = places[index]
            return Row(*(file.read(row) for file in files[number]))

        return Features(read, np.arange(len(places)))

    def _add_shard(self, shard: Sequence[tuple[ImageFile, Row]]) -> None:
        images, rows = zip(*shard, strict=True)
        number = len(self._shards)
        regions, summaries, _ = zip(*rows, strict=True)
        for path, values in zip(self._paths(number), (regions, summaries), strict=True):
            with atomic_write(path) as file:
                np.save(file, np.stack(values))
        self._enter({"shape": [len(rows), *rows[0].regions.shape], "images": images})

    def _enter(self, entry: dict[str, Any]) -> None:
        number = len(self._shards)
        # Only this file makes the shard count, so a kill before it is harmless. To
        # rewrite the manifest for each shard would take quadratic time.
        write_json(self._pending(number), entry)
        self._shards.append(entry)
        self._index(number)

    def _write_manifest(self) -> None:
        write_json(self._path, self._manifest)
        for pending in self.folder.glob("pending-" + "[0-9]" * 5 + ".json"):
            pending.unlink()

    def _index(self, number: int) -> None:
        for row, (_, key) in enumerate(self._shards[number]["images"]):
            self._places[key] = (number, row)

    def _pending(self, number: int) -> Path:
        return self.folder / f"pending-{number:05d}.json"

    def _paths(self, number: int) -> list[Path]:
        return [self.folder / f"{x}-{number:05d}.npy" for x in ("regions", "summary")]

    def _files(self, number: int) -> list[_ShardFile]:
        count, regions, channels = self._shards[number]["shape"]
        shapes = [(count, regions, channels), (count, channels)]
        files = []
        for path, shape in zip(self._paths(number), shapes, strict=True):
            with reading(path, self._fix):
                array = np.load(path, mmap_mode="r")
                if (array.shape, array.dtype) != (shape, np.float16):
                    raise ValueError(
                        f"it holds {array.dtype} {array.shape}, not float16 {shape}"
                    )
            files.append(_ShardFile(str(path), array.offset, shape[1:]))
        return files

    def _check_recipe(self, backbone_name: str, wanted: Recipe) -> None:
        stored = self._manifest["recipe"]
        if stored == wanted:
            return
        if stored["weights_sha256"] != wanted["weights_sha256"]:
            cause = (
                f"they come from other weights ({self._manifest['backbone']}) than "
                f"those of {backbone_name}"
            )
        else:
            cause = "; ".join(
                f"{key} is {stored.get(key, 'as usual')} there and "
                f"{wanted.get(key, 'as usual')} in the config"
                for key in wanted | stored
                if stored.get(key) != wanted.get(key)
            )
        raise InputError(
            f"The features in {self.folder} do not fit the config: {cause}. "
            "Change the config to match, or name another features.dir."
        )
