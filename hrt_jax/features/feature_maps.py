"""Copies an HDF5 file's feature maps into shards, which can be read in any order."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hrt_jax.errors import InputError
from hrt_jax.features.filling import stored_features
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.inputs import Features, Row
from hrt_jax.io.storage import reading

_BLOCK_BYTES = 1 << 30
_CHANNELS_AT_ONCE = 128
_FIX = "Make or fetch the file again."


def import_feature_maps(
    path: Path, recipe: dict[str, Any], folder: Path, view: str
) -> Features:
    import h5py

    with reading(path, _FIX):
        file = h5py.File(path)
        maps = file["feature_map"]
    with file:
        return stored_features(
            [ImageFile(path.name, str(row)) for row in range(len(maps))],
            lambda missing: _rows(path, maps, [int(x.key) for x in missing]),
            folder=folder / view,
            name=path.name,
            recipe=recipe | {"view": view},
        )


def _rows(path: Path, maps: Any, wanted: list[int]) -> Iterator[Row]:
    count, channels, height, width = maps.shape
    # A compressed chunk spans hundreds of images, and is unpacked whole at each read.
    n_rows, n_channels, *_ = maps.chunks or (32, channels)
    n_rows = min(n_rows, max(_BLOCK_BYTES // (2 * channels * height * width), 1))
    n_channels *= max(_CHANNELS_AT_ONCE // n_channels, 1)
    for start, numbers in itertools.groupby(wanted, lambda row: row - row % n_rows):
        block = np.empty(
            (min(n_rows, count - start), height * width, channels), np.float16
        )
        for channel in range(0, channels, n_channels):
            with reading(path, _FIX), np.errstate(over="ignore"):
                part = maps[start : start + n_rows, channel : channel + n_channels]
                part = part.reshape(*part.shape[:2], -1).astype(np.float16)
            block[..., channel : channel + n_channels] = part.swapaxes(1, 2)
        for number in numbers:
            regions = block[number - start]
            summary = regions.mean(axis=0, dtype=np.float32)
            if not np.isfinite(summary).all():
                raise InputError(
                    f"{path}: the features of image {number} (from 0) are not finite, "
                    f"or beyond float16's range. {_FIX}"
                )
            yield Row(regions.copy(), summary.astype(np.float16))
