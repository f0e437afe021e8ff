"""Runs a backbone over images, and either stores the features or streams them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from hrt_jax.backbones import Backbone
from hrt_jax.backbones.images import Preprocessing, describe_fault, load_pixels
from hrt_jax.backbones.pictures import Picture
from hrt_jax.errors import InputError
from hrt_jax.features.filling import stored_features
from hrt_jax.features.image_files import ImageFile, require_readable
from hrt_jax.features.inputs import Features, Row
from hrt_jax.features.store import default_folder
from hrt_jax.io.storage import reading, sha256
from hrt_jax.io.threads import map_ahead

T = TypeVar("T")
_BATCHES_AT_ONCE = 2  # One alone leaves cores idle between its large products.


def images_at_once(setting: int) -> int:
    """The extraction batch size: `setting`, or the device's default if that is 0."""
    return setting or (8 if jax.default_backend() == "cpu" else 64)


def extract_features(
    images: Sequence[ImageFile],
    backbone: Backbone,
    *,
    folder: Path | None = None,
    augmented: bool = False,
    batch_size: int = 0,
) -> Features:
    """Returns the features of `images`, extracting those that are not yet stored.

    `folder` defaults to the backbone's place in the cache. The augmented view is one
    fixed random crop of each image, mirrored.
    """
    load = functools.partial(
        _load_unchanged, preprocessing=backbone.preprocessing, augmented=augmented
    )
    view = "augmented" if augmented else "centre"
    return stored_features(
        images,
        lambda missing: _run(backbone, missing, load, images_at_once(batch_size)),
        folder=(folder or default_folder(backbone.recipe)) / view,
        name=backbone.name,
        recipe=backbone.recipe | {"view": view},
        check=require_readable,
    )


def stream_features(
    pictures: Sequence[Picture], backbone: Backbone, batch_size: int
) -> Iterator[Row | str]:
    """Yields each image's features without storing them, or why it is unreadable."""

    def load(picture: Picture) -> np.ndarray | str:
        try:
            return load_pixels(picture, backbone.preprocessing)
        except Exception as error:  # Each decoder has its own kinds.
            return describe_fault(picture, error)

    return _run(backbone, pictures, load, batch_size)


def _load_unchanged(
    image: ImageFile, preprocessing: Preprocessing, augmented: bool
) -> np.ndarray:
    # Seeded by content: the crop does not depend on order or on interruptions.
    seed = int(image.sha256, 16) if augmented else None
    with reading(path := Path(image.path), "Replace the image."):
        pixels = load_pixels(path, preprocessing, augment_seed=seed)
        # Or its features would be stored, for good, as those of the earlier file.
        if sha256(path) != image.sha256:
            raise InputError(f"{path} has just changed. Run the command again.")
    return pixels


def _run(
    backbone: Backbone,
    images: Sequence[T],
    load: Callable[[T], np.ndarray | str],
    batch_size: int,
) -> Iterator[Any]:
    """Yields each image's features, or the error message that `load` returned."""

    def run(batch: Sequence[T]) -> list[Row | str]:
        loaded = list(decoders.map(load, batch))
        if not (pixels := [x for x in loaded if not isinstance(x, str)]):
            return list(map(str, loaded))
        # A short batch is filled with repeats, to compile only once.
        regions, summaries, are_finite = _as_stored(
            backbone, np.resize(pixels, (batch_size, *pixels[0].shape))
        )
        if not are_finite:
            raise InputError(
                f"{backbone.name} gives values beyond float16's range. "
                "Check its weights."
            )
        rows = map(Row, regions, summaries)
        return [x if isinstance(x, str) else next(rows) for x in loaded]

    size = batch_size or 1
    batches = (images[start : start + size] for start in range(0, len(images), size))
    with ThreadPoolExecutor() as decoders:
        for rows in map_ahead(run, batches, at_once=_BATCHES_AT_ONCE):
            yield from rows


def _as_stored(backbone: Backbone, pixels: np.ndarray) -> tuple[Any, Any, Any]:
    """float16 features, and whether all are finite. NumPy would be slower at both."""
    outputs = backbone(pixels, np.float16)
    return jax.device_get((*outputs, _are_finite(*outputs)))


@jax.jit
def _are_finite(regions: jax.Array, summaries: jax.Array) -> jax.Array:
    return jnp.isfinite(regions).all() & jnp.isfinite(summaries).all()
