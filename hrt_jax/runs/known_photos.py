"""What a run remembers of the photos that it learned from. It keeps no pixels."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from hrt_jax.data.splits import by_turns
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.inputs import Features
from hrt_jax.io.storage import sha256
from hrt_jax.models.layers import unit

MAX_SUMMARIES = 20_000


class KnownPhotos(NamedTuple):
    hashes: Shaped[np.ndarray, " photo"]
    """Each file's SHA-256, as hexadecimal bytes."""
    labels: Int[np.ndarray, " photo"]
    paths: Shaped[np.ndarray, " first"]
    summaries: Float[np.ndarray, "first summary"]
    """These two are of the first photos alone, which are a sample if there are many."""

    @classmethod
    def of(
        cls,
        files: Sequence[ImageFile],
        labels: Int[np.ndarray, " image"],
        grids: Features,
        chosen: Int[np.ndarray, " photo"],
    ) -> "KnownPhotos":
        chosen = chosen[by_turns(labels[chosen])]
        first = chosen[:MAX_SUMMARIES]
        paths = (files[x].path and os.path.abspath(files[x].path) for x in first)
        return cls(
            np.array([files[x].sha256 for x in chosen], "S64"),
            labels[chosen],
            np.array(list(map(os.fsencode, paths)), "S"),
            grids.take(first).summaries().astype(np.float16),
        )

    @classmethod
    def joined(
        cls,
        files: Sequence[ImageFile],
        labels: Int[np.ndarray, " new"],
        summaries: Float[np.ndarray, "new _"],
        earlier: "KnownPhotos | None",
    ) -> "KnownPhotos":
        """New photos, and then the `earlier` ones that they do not replace."""
        grids = Features.pooled(summaries)
        new = cls.of(files, labels, grids, grids.rows)
        if not earlier or not len(earlier.labels):
            return new
        stays = ~np.isin(earlier.hashes, new.hashes)
        parts = [
            np.concatenate([x, y[stays[: len(y)]]])
            for x, y in zip(new, earlier, strict=True)
        ]
        return cls(*parts[:2], *(x[:MAX_SUMMARIES] for x in parts[2:]))

    def labels_of(self, files: Sequence[ImageFile]) -> Int[np.ndarray, " image"]:
        """The class under which each file was learned, or -1."""
        label_of = dict(zip(self.hashes.tolist(), self.labels.tolist(), strict=True))
        return np.array([label_of.get(x.sha256.encode(), -1) for x in files], int)

    def nearest(
        self, summary: Float[np.ndarray, " summary"], label: int
    ) -> Path | None:
        """The most similar photo of a class. None if its file has moved or changed."""
        if not len(own := np.flatnonzero(self.labels[: len(self.paths)] == label)):
            return None
        best = own[
            np.argmax(unit(np.float32(self.summaries[own])) @ np.float32(summary))
        ]
        path = Path(os.fsdecode(self.paths[best]))
        with contextlib.suppress(OSError):
            if path.is_file() and sha256(path).encode() == self.hashes[best]:
                return path
        return None
