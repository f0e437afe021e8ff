"""A folder of float16 NumPy shards, and the manifest that says what they hold.

Rows are found by the image's content hash, so a moved image is not extracted again
and a replaced one is never served stale.
"""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float16

from hrt_jax.errors import InputError
from hrt_jax.storage import atomic_write, check_format, reading, sha256, write_json

FORMAT = 1
_KINDS = ("regions", "summary")


class ImageFile(NamedTuple):
    path: str
    sha256: str


def identify(paths: Iterable[Path]) -> list[ImageFile]:
    images = []
    for path in paths:
        with reading(path, "Restore the image."):
            images.append(ImageFile(str(path), sha256(path)))
    return images


class Row(NamedTuple):
    image: ImageFile
    regions: Float16[np.ndarray, "region channel"]
    summary: Float16[np.ndarray, " channel"]


@dataclasses.dataclass(frozen=True)
class Features:
    """The features of a list of images, left on disk until they are read."""

    regions: Sequence[Float16[np.ndarray, "region channel"]]
    summaries: Sequence[Float16[np.ndarray, " channel"]]

    def take(self, indices: np.ndarray) -> "Features":
        return Features(
            [self.regions[index] for index in indices],
            [self.summaries[index] for index in indices],
        )


class FeatureStore:
    """The shards of one backbone, preprocessing and view."""

    def __init__(self, folder: Path, backbone_name: str, recipe: dict[str, Any]):
        self.folder = folder
        self._path = folder / "manifest.json"
        self._manifest: dict[str, Any] = {
            "format": FORMAT,
            "backbone": backbone_name,
            "recipe": recipe,
            "shards": [],
        }
        with reading(folder, f"Delete {folder} to extract its features again."):
            if self._path.exists():
                self._manifest = json.loads(self._path.read_bytes())
            elif any(folder.glob("*.npy")):
                raise InputError(
                    f"{folder} holds arrays but no {self._path.name}. Restore that "
                    "file, delete the folder, or name another features.dir."
                )
            check_format(self._path, self._manifest["format"], FORMAT)
            self._check_recipe(backbone_name, recipe)
            self._places: dict[str, tuple[int, int]] = {}
            for number in range(len(self._manifest["shards"])):
                self._index(number)

    def __contains__(self, image: ImageFile) -> bool:
        return image.sha256 in self._places

    def add_shard(self, rows: Sequence[Row]) -> None:
        images = [row.image for row in rows]
        regions = np.stack([row.regions for row in rows])
        summaries = np.stack([row.summary for row in rows])
        number = len(self._manifest["shards"])
        if number == 0:
            write_json(self._path, self._manifest)  # Marks the folder as ours.
        for kind, array in zip(_KINDS, (regions, summaries), strict=True):
            with atomic_write(self._shard_path(number, kind)) as file:
                np.save(file, array)
        # Only the manifest makes a shard count, so a kill before this line is harmless.
        self._manifest["shards"].append(
            {"shape": list(regions.shape), "images": [list(image) for image in images]}
        )
        write_json(self._path, self._manifest)
        self._index(number)

    def select(self, images: Sequence[ImageFile]) -> Features:
        places = [self._places[image.sha256] for image in images]
        shards = {number: self._map(number) for number in dict(places)}
        return Features(
            regions=[shards[number][0][row] for number, row in places],
            summaries=[shards[number][1][row] for number, row in places],
        )

    def _index(self, number: int) -> None:
        for row, (_, digest) in enumerate(self._manifest["shards"][number]["images"]):
            self._places[digest] = (number, row)

    def _shard_path(self, number: int, kind: str) -> Path:
        return self.folder / f"{kind}-{number:05d}.npy"

    def _map(self, number: int) -> list[np.ndarray]:
        count, regions, channels = self._manifest["shards"][number]["shape"]
        shapes = [(count, regions, channels), (count, channels)]
        arrays = []
        for kind, shape in zip(_KINDS, shapes, strict=True):
            path = self._shard_path(number, kind)
            with reading(path, f"Delete {self.folder} to extract its features again."):
                array = np.load(path, mmap_mode="r")
                if (array.shape, array.dtype) != (shape, np.float16):
                    raise ValueError(
                        f"it holds {array.dtype} {array.shape}, not float16 {shape}"
                    )
            arrays.append(np.asarray(array))
        return arrays

    def _check_recipe(self, backbone_name: str, wanted: dict[str, Any]) -> None:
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
                f"{key} is {stored.get(key)} there and {value} in the config"
                for key, value in wanted.items()
                if stored.get(key) != value
            )
        raise InputError(
            f"The features in {self.folder} do not fit the config: {cause}. "
            "Change the config to match, or name another features.dir."
        )
