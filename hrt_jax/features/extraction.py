"""Runs a backbone over the images that its store lacks."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from hrt_jax.backbones import Backbone
from hrt_jax.backbones.images import load_pixels
from hrt_jax.errors import InputError
from hrt_jax.features.image_files import ImageFile, require_readable
from hrt_jax.features.inputs import Features, Row
from hrt_jax.features.store import default_folder, stored_features
from hrt_jax.storage import reading, sha256

_AT_ONCE = 2  # Batches. One alone leaves cores idle between its large products.


def extract_features(
    images: Sequence[ImageFile],
    backbone: Backbone,
    *,
    folder: Path | None = None,
    augmented: bool = False,
    batch_size: int = 8,
) -> Features:
    """Returns the features of `images`, extracting those that are not yet stored.

    `folder` defaults to the backbone's place in the cache. The augmented view is one
    fixed random crop of each image, mirrored.
    """
    view = "augmented" if augmented else "centre"
    return stored_features(
        images,
        lambda missing: _run(backbone, missing, augmented, batch_size),
        folder=(folder or default_folder(backbone.recipe)) / view,
        name=backbone.name,
        recipe=backbone.recipe | {"view": view},
        check=require_readable,
    )


def _run(
    backbone: Backbone, images: list[ImageFile], augmented: bool, batch_size: int
) -> Iterator[Row]:
    def load(image: ImageFile) -> np.ndarray:
        # Seeded by content: the crop does not depend on order or on interruptions.
        seed = int(image.sha256, 16) if augmented else None
        with reading(path := Path(image.path), "Replace the image."):
            pixels = load_pixels(path, backbone.preprocessing, augment_seed=seed)
            # Or its features would be stored, for good, as those of the earlier file.
            if sha256(path) != image.sha256:
                raise InputError(f"{path} has just changed. Run the command again.")
        return pixels

    def run(batch: list[ImageFile]) -> list[Row]:
        pixels = np.stack(list(decoders.map(load, batch)))
        # A short last batch is filled with repeats, to compile only once.
        outputs = backbone(np.resize(pixels, (batch_size, *pixels.shape[1:])))
        with np.errstate(over="ignore"):
            regions, summaries = (np.asarray(x, np.float16) for x in outputs)
        if not np.isfinite(summaries).all() or not np.isfinite(regions).all():
            raise InputError(
                f"{backbone.name} gives values beyond float16's range. "
                "Check its weights."
            )
        return list(map(Row, regions, summaries))[: len(batch)]

    with ThreadPoolExecutor() as decoders, ThreadPoolExecutor(_AT_ONCE) as runners:
        running: deque[Future[list[Row]]] = deque()
        for start in range(0, len(images), batch_size):
            running.append(runners.submit(run, images[start : start + batch_size]))
            if len(running) > _AT_ONCE:
                yield from running.popleft().result()
        for future in running:
            yield from future.result()
