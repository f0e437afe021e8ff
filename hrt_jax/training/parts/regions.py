"""A task's part features and its locator, each kept in the cache."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from hrt_jax.data.part_annotations import PartAnnotations
from hrt_jax.data.task import FeatureArrays, Task
from hrt_jax.errors import InputError
from hrt_jax.features.filling import stored_features
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.inputs import Features, Row
from hrt_jax.features.parts import SPREAD, annotated_maps, pool
from hrt_jax.features.store import default_folder
from hrt_jax.io.locks import make_once
from hrt_jax.io.storage import read_tree, sha256_of_arrays, write_tree
from hrt_jax.models import Params
from hrt_jax.training.parts import locator


@dataclasses.dataclass(frozen=True, eq=False)
class PartRegions:
    task: Task
    annotations: PartAnnotations
    are_detected: bool
    source: dict[str, Any]
    """The fingerprints of the grids."""

    @functools.cached_property
    def locations(self) -> np.ndarray:
        return self.annotations.locations(self.task.images)

    @property
    def fingerprint(self) -> str:
        return sha256_of_arrays(self.locations)

    def fit_locator(self, grids: Features) -> Params:
        """The locator's weights, trained on the training images alone, and cached."""
        train = self.task.train
        folder = default_folder(
            self._recipe(locator.VERSION, train, self.locations[train])
        )
        path = folder / "locator.npz"
        data = grids.take(train), self.locations[train], self.annotations.membership
        make_once(folder, path, lambda: write_tree(path, locator.fit_locator(*data)))
        return read_tree(path, "Delete it.")

    def features(self, grids: Features, params: Params) -> Features:
        """Each image's part features. `params` are the locator's weights."""
        membership, on_device = self.annotations.membership, jax.device_put(params)

        def pooled(index: int) -> Row:
            grid = grids[index]
            if self.are_detected:
                return pool(locator.detected_maps(on_device, grid), grid)
            return pool(
                annotated_maps(self.locations[index], membership, len(grid.regions)),
                grid,
            )

        origin = jax.tree.leaves(params) if self.are_detected else [self.locations]
        recipe = self._recipe(*origin) | {"view": "parts"}
        stored = stored_features(
            [
                ImageFile(str(path), str(row))
                for row, path in enumerate(self.task.images)
            ],
            lambda missing: (pooled(int(image.key)) for image in missing),
            folder=default_folder(recipe) / "parts",
            name="parts",
            recipe=recipe,
        )
        # They are small, and batches large, so they are read once. A hidden part is 0.
        rows = [stored[index] for index in range(len(stored))]
        rows = [row._replace(mask=np.asarray(row.regions.any(axis=1))) for row in rows]
        return Features(rows.__getitem__, stored.rows)

    def accuracy(self, grids: Features, params: Params) -> float | None:
        """The percentage of parts that the locator finds in unseen classes' images."""
        unseen = np.flatnonzero(self.task.is_unseen[self.task.labels])
        data = grids.take(unseen), self.locations[unseen], self.annotations.membership
        return locator.locator_accuracy(jax.device_put(params), *data)

    def _recipe(self, *arrays: Any) -> dict[str, Any]:
        digest = sha256_of_arrays(SPREAD, self.annotations.membership, *arrays)
        return self.source | {"weights_sha256": digest}


def part_regions(
    config: ConfigDict, task: Task, source: dict[str, Any]
) -> PartRegions | None:
    """What pools part features for this task, or None if no pooling is needed."""
    kind = config.features.regions
    if kind == "grid" or (
        isinstance(task.features, FeatureArrays) and task.features.are_parts
    ):
        return None
    if task.parts is None:
        raise InputError(
            f"features.regions is {kind}, but this data has no part annotations. Use "
            "the patch grid: --config.features.regions=grid."
        )
    if config.backbone.crop or config.features.second_view:
        raise InputError(
            "A crop would cut parts off. Pass --config.backbone.crop=false and "
            "--config.features.second_view=false."
        )
    return PartRegions(task, task.parts, kind == "detected", source)
