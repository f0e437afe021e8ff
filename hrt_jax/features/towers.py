"""The networks that see a run's images: a backbone, an image-text model, or both."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hrt_jax.backbones import Backbone
from hrt_jax.backbones.pictures import Picture
from hrt_jax.features.extraction import extract_features, stream_features
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.inputs import Features, Row

IMAGE_TEXT = "image_text"
"""Its folder in `features.dir`, and its key among a run's inputs."""


class Towers(NamedTuple):
    """An image's regions are the first network's. Its summary joins those of all."""

    backbone: Backbone | None
    image_text: Backbone | None = None

    def extract(
        self,
        images: Sequence[ImageFile],
        folder: Path | None,
        batch_size: int,
        *,
        augmented: bool = False,
    ) -> Features:
        """As `extract_features`. Without `folder`, the cache holds the features."""
        places = folder, folder and folder / IMAGE_TEXT
        parts = [
            extract_features(
                images, tower, folder=place, augmented=augmented, batch_size=batch_size
            )
            for tower, place in zip(self, places, strict=True)
            if tower
        ]
        return Features(
            lambda row: _joined([part[row] for part in parts]), np.arange(len(images))
        )

    def stream(self, images: Sequence[Picture], batch_size: int) -> Iterator[Row | str]:
        """As `stream_features`."""
        streams = (stream_features(images, x, batch_size) for x in self if x)
        for found in zip(*streams, strict=True):
            rows = [x for x in found if isinstance(x, Row)]
            yield next((x for x in found if isinstance(x, str)), None) or _joined(rows)


def _joined(rows: Sequence[Row]) -> Row:
    return rows[0]._replace(summary=np.concatenate([row.summary for row in rows]))
