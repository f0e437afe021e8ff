"""Where a task's features come from: a backbone, arrays, or HDF5 files."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.backbones import Backbone, load_backbone
from hrt_jax.backbones.backbone import BACKBONES, precision_of, usable_precision
from hrt_jax.backbones.image_text import ImageText
from hrt_jax.data.task import FeatureArrays, FeatureMaps, Task
from hrt_jax.errors import InputError
from hrt_jax.features.feature_maps import import_feature_maps
from hrt_jax.features.image_files import ImageFile, identify
from hrt_jax.features.inputs import Features, Row
from hrt_jax.features.store import Recipe, default_folder, stored_recipe
from hrt_jax.features.towers import IMAGE_TEXT, Towers
from hrt_jax.io.storage import sha256, sha256_of_arrays
from hrt_jax.settings import require_choice


class Supply(NamedTuple):
    fingerprints: dict[str, Any]
    """What the features are made from, apart from where the files lie."""
    folder: Path | None
    """Where they are stored, if anywhere."""
    centre: Callable[[], Features]
    """Those of all images."""
    augmented: Callable[[np.ndarray], Features] | None = None
    """The second view of the images at these positions."""
    files: Sequence[ImageFile] = ()
    """Empty for given features."""


class Views(NamedTuple):
    centre: Features
    """Of all images."""
    training: list[Features]
    """Each view of the training images."""


def supply_for(
    config: ConfigDict,
    task: Task,
    started: Recipe | None = None,
    image_text: ImageText | None = None,
) -> Supply:
    """The source of a task's features. `started` is as in `backbone_for`."""
    if isinstance(task.features, FeatureArrays):
        return _from_arrays(task.features, np.array(task.images))
    if isinstance(task.features, FeatureMaps):
        return _from_maps(config, task.features, np.array(task.images))
    # A backbone's features serve only to learn from photos.
    return from_images(
        config, task.images, started, image_text, needs_backbone=len(task.train) > 0
    )


def views_of(supply: Supply, training: np.ndarray, *, second_view: bool) -> Views:
    """The features of all images, and the training views. Extracts any missing."""
    if second_view and not supply.augmented:
        raise InputError(
            "These features have one view. Pass --config.features.second_view=false."
        )
    centre = supply.centre()
    views = [centre.take(training)]
    if second_view and supply.augmented:
        views.append(supply.augmented(training))
    return Views(centre, views)


def backbone_for(settings: ConfigDict, started: Recipe | None = None) -> Backbone:
    """Loads `config.backbone`. `started` is the recipe of features that it adds to.

    Where the config allows bfloat16, a run or a `features.dir` keeps the precision that
    it began with, so that features of two precisions never mix on other hardware.
    """
    if not settings.name:
        raise InputError("backbone.name is empty, and no image-text model is in use.")
    if started and "code_sha256" in started:  # Or its name would be sought on the hub.
        require_choice("backbone.name", settings.name, BACKBONES)
    backbone = load_backbone(**settings)
    if started and settings.bfloat16:
        return backbone.with_precision_of(started)
    return backbone


def image_text_for(config: ConfigDict, started: Recipe | None = None) -> ImageText:
    """The model that `config.image_text` names, at a precision as in `backbone_for`."""
    if not started and config.features.dir:
        started = stored_recipe(Path(config.features.dir, IMAGE_TEXT, "centre"))
    precision = usable_precision(config.backbone.bfloat16)
    if started and config.backbone.bfloat16:
        precision = precision_of(started)
    return ImageText(config.image_text.name, precision)


def from_images(
    config: ConfigDict,
    paths: Sequence[Path],
    started: Recipe | None = None,
    image_text: ImageText | None = None,
    *,
    needs_backbone: bool = True,
) -> Supply:
    folder = Path(config.features.dir) if config.features.dir else None
    if not started and folder:
        started = stored_recipe(folder / "centre")
    backbone, images = None, identify(paths)
    if not image_text or (config.backbone.name and needs_backbone):
        backbone = backbone_for(config.backbone, started)
    towers = Towers(backbone, image_text.image_tower() if image_text else None)

    def extract(positions: Sequence[int] | np.ndarray, augmented: bool) -> Features:
        chosen = [images[position] for position in positions]
        batch_size = config.compute.extraction_batch_size
        return towers.extract(chosen, folder, batch_size, augmented=augmented)

    digest = sha256_of_arrays([image.sha256 for image in images])
    return Supply(
        {"backbone": backbone.recipe if backbone else {}, "images": digest},
        folder or default_folder(next(filter(None, towers)).recipe),
        lambda: extract(range(len(images)), augmented=False),
        lambda positions: extract(positions, augmented=True),
        images,
    )


def _from_maps(config: ConfigDict, files: FeatureMaps, rows: np.ndarray) -> Supply:
    # The file takes the place of a backbone's weights.
    recipe = {"weights_sha256": sha256(files.path)}
    folder = Path(config.features.dir or default_folder(recipe))
    fingerprints: dict[str, Any] = {"features": recipe["weights_sha256"]}

    def centre() -> Features:
        return import_feature_maps(files.path, recipe, folder, "centre").take(rows)

    if not (second := files.second_view) or not config.features.second_view:
        return Supply(fingerprints, folder, centre)
    other = {"weights_sha256": sha256(second)}
    other_folder = Path(config.features.dir or default_folder(other))
    return Supply(
        fingerprints | {"second_view": other["weights_sha256"]},
        folder,
        centre,
        lambda positions: import_feature_maps(
            second, other, other_folder, "augmented"
        ).take(rows[positions]),
    )


def _from_arrays(arrays: FeatureArrays, rows: np.ndarray) -> Supply:
    def read(row: int) -> Row:
        regions = np.ascontiguousarray(arrays.regions[row], np.float32)
        return Row(regions, regions.mean(axis=0))

    digest = hashlib.sha256(str(arrays.regions.shape[1:]).encode())
    for row in rows:
        regions = read(row).regions
        if not np.isfinite(regions).all():
            raise InputError(f"The features of image {row} (from 0) are not finite.")
        digest.update(regions.data)
    return Supply({"features": digest.hexdigest()}, None, lambda: Features(read, rows))
