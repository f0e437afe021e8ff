"""Runs a backbone over the images that its store lacks."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from hrt_jax.backbones import Backbone
from hrt_jax.backbones.images import load_pixels
from hrt_jax.errors import InputError
from hrt_jax.features.store import Features, FeatureStore, ImageFile, Row
from hrt_jax.progress import progress_bar
from hrt_jax.storage import cache_dir, locked

# A shard ends at either bound. It is also the most that an interruption can cost.
SHARD_BYTES = 128 << 20
SHARD_IMAGES = 1024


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
    folder = (folder or default_folder(backbone)) / view
    folder.mkdir(parents=True, exist_ok=True)
    recipe = backbone.recipe | {"view": view}

    # Finished features are read without the lock, so a read-only folder serves too.
    store = FeatureStore(folder, backbone.name, recipe)
    if all(image in store for image in images):
        return store.select(images)
    with locked(folder):
        store = FeatureStore(folder, backbone.name, recipe)
        missing = list({x.sha256: x for x in images if x not in store}.values())
        done = sum(image in store for image in images)
        title, total = f"Extracting the {view} view", done + len(missing)
        with progress_bar(title, total=total, done=done, unit="image") as bar:
            rows: list[Row] = []
            for row in _run(backbone, missing, augmented, batch_size):
                rows.append(row)
                bar.update()
                if (
                    len(rows) == SHARD_IMAGES
                    or len(rows) * row.regions.nbytes >= SHARD_BYTES
                    or row.image == missing[-1]
                ):
                    store.add_shard(rows)
                    rows = []
    return store.select(images)


def default_folder(backbone: Backbone) -> Path:
    recipe = json.dumps(backbone.recipe, sort_keys=True)
    return cache_dir() / "features" / hashlib.sha256(recipe.encode()).hexdigest()[:16]


def _run(
    backbone: Backbone, images: list[ImageFile], augmented: bool, batch_size: int
) -> Iterator[Row]:
    def load(image: ImageFile) -> np.ndarray:
        # Seeded by content: the crop does not depend on order or on interruptions.
        seed = int(image.sha256, 16) if augmented else None
        return load_pixels(Path(image.path), backbone.preprocessing, augment_seed=seed)

    batches = [images[x : x + batch_size] for x in range(0, len(images), batch_size)]
    with ThreadPoolExecutor() as pool:
        upcoming = pool.map(load, images[:batch_size])
        for number, batch in enumerate(batches):
            pixels = np.stack(list(upcoming))
            if number + 1 < len(batches):
                upcoming = pool.map(load, batches[number + 1])
            # A short last batch is filled with repeats, to compile only once.
            outputs = backbone(np.resize(pixels, (batch_size, *pixels.shape[1:])))
            regions, summaries = (
                np.asarray(output.astype(np.float16)) for output in outputs
            )
            if not np.isfinite(summaries).all() or not np.isfinite(regions).all():
                raise InputError(
                    f"{backbone.name} gives values beyond float16's range. "
                    "Check its weights."
                )
            yield from map(Row, batch, regions, summaries)
