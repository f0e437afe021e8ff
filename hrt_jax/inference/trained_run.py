"""A finished run, put to use on new images and new classes."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from hrt_jax import routing
from hrt_jax.backbones.image_text import ImageText
from hrt_jax.backbones.pictures import Picture
from hrt_jax.compute.precision import matmul_precision
from hrt_jax.config.base import checked, with_changes
from hrt_jax.config.effective import effective
from hrt_jax.errors import InputError
from hrt_jax.evaluation.likeness import MeanPhotos
from hrt_jax.evaluation.scoring import Scorer, Select, class_scores
from hrt_jax.evaluation.strangers import Line
from hrt_jax.features.extraction import images_at_once
from hrt_jax.features.image_files import identify
from hrt_jax.features.inputs import Features, Inputs, Row, stack_inputs
from hrt_jax.features.parts import pool
from hrt_jax.features.supply import backbone_for, image_text_for
from hrt_jax.features.towers import IMAGE_TEXT, Towers
from hrt_jax.inference.new_classes import taught_vectors
from hrt_jax.models import BLEND, MODELS, Params, Reasons
from hrt_jax.models.blend.blend import Blend
from hrt_jax.runs.known_photos import KnownPhotos
from hrt_jax.runs.sweep_folder import finished_run
from hrt_jax.semantics.normalization import normalize

_USUAL_PHOTOS = 10  # Of a seen class, for a run that has no record of them.


class TrainedRun:
    """A run folder, opened. It needs the backbone's weights, and no training data.

    `changes` are config fields that may differ from the run's: where files have moved
    to, and `compute.*`. With `tested`, it has the weights that its results are of.
    """

    def __init__(
        self,
        workdir: str | Path,
        changes: Mapping[str, Any] | None = None,
        *,
        tested: bool = False,
    ):
        self.folder = finished_run(workdir)
        config = checked(with_changes(self.folder.config(), changes or {}))
        self.folder.check_free_for(config)
        self.config = effective(config)
        """The fields that affect this run."""
        self.semantics = self.folder.semantics()
        weights = self.folder.tested_weights() if tested else self.folder.weights()
        self.blend = Blend.from_tree(weights) if config.model.name == BLEND else None
        self.params: Params = jax.device_put(
            self.blend.params if self.blend else weights
        )
        self.gamma, self.temperatures = self.folder.calibration()
        vectors = self.semantics["attribute_vectors"]
        self.model = MODELS[config.model.name](config, vectors)
        self._compiled: dict[Any, Any] = {}

    @property
    def class_names(self) -> list[str]:
        return self.semantics["class_names"].tolist()

    @property
    def attribute_names(self) -> list[str]:
        return self.semantics["attribute_names"].tolist()

    @property
    def results(self) -> dict[str, Any]:
        """What results.json holds."""
        return self.folder.results() or {}

    @functools.cached_property
    def photos(self) -> KnownPhotos | None:
        """What it remembers of the photos that it learned from."""
        return self.folder.photos()

    @functools.cached_property
    def mean_photos(self) -> MeanPhotos | None:
        if self.blend:
            means, _, counts = self.blend.evidence.photos
            return MeanPhotos.of(means, counts)
        if not (photos := self.photos):
            return None
        labels = photos.labels[: len(photos.summaries)]
        return MeanPhotos.of_summaries(photos.summaries, labels, len(self.class_names))

    @functools.cached_property
    def photo_counts(self) -> Int[np.ndarray, " own"]:
        """How many photos of each class it has learned from."""
        if self.blend:
            return self.blend.evidence.photos.counts
        if self.photos:
            return np.bincount(self.photos.labels, minlength=len(self.class_names))
        return _USUAL_PHOTOS * ~self.semantics["is_unseen"]

    @functools.cached_property
    def known_line(self) -> Line | None:
        """By which it tells strangers, if its trials have fitted that."""
        line = self.folder.validation().get("known_line")
        return line and np.array(line, np.float32)

    @functools.cached_property
    def own_vectors(self) -> Float[np.ndarray, "cls width"]:
        """Its own classes, as `scorer` takes them."""
        blend = self.blend
        return blend.class_vectors() if blend else self.semantics["class_vectors"]

    def scorer(
        self,
        class_vectors: Float[np.ndarray, "cls attr"],
        batch_size: int,
        select: Select = class_scores,
    ) -> Scorer:
        """The run's model among these classes, whose vectors it normalises.

        A blend takes those of `Blend.class_vectors`, as they are.
        """
        if not self.blend:
            seen = taught_vectors(self.semantics)
            class_vectors = normalize(class_vectors, seen, self.config.semantics)
        precision = self.config.compute.matmul_precision
        return Scorer(
            self.model, class_vectors, batch_size, precision, select, self._compiled
        )

    def reasons(self, grid: Row, classes: Any, chosen: np.ndarray) -> Any:
        """One image's `Reasons`, unbatched, for the `chosen` of embedded `classes`."""
        inputs = stack_inputs([self.regions(grid)], 1)
        with matmul_precision(self.config.compute.matmul_precision):
            found = self._explain(self.params, inputs, classes, chosen[None])
        return jax.tree.map(lambda x: np.asarray(x)[0], found)

    def image_text(self) -> ImageText | None:
        """The run's image-text model, if it has one."""
        if not (recipe := self.folder.recipe(IMAGE_TEXT)):
            return None
        model = image_text_for(self.config, recipe)
        self.folder.check_inputs({IMAGE_TEXT: model.recipe})
        return model

    def batch_size(self, count: int) -> int:
        """How many of `count` new images go through the backbone together."""
        return min(images_at_once(self.config.compute.extraction_batch_size), count)

    def stream_grids(self, images: Sequence[Picture]) -> Iterator[Row | str]:
        """Each image's features, or why it cannot be read. Nothing is stored."""
        return self.towers.stream(images, self.batch_size(len(images)))

    def stored_grids(self, images: Sequence[Path]) -> Features:
        """Each image's features, read from the store or extracted into it."""
        folder = Path(self.config.features.dir)
        return self.towers.extract(
            identify(images),
            # Where the run has moved away from its folder, the cache serves.
            folder if self.config.features.dir and folder.exists() else None,
            self.config.compute.extraction_batch_size,
        )

    def regions(self, grid: Row) -> Row:
        """What the model takes of an image: its patches, or parts pooled from them."""
        maps = self.part_maps(grid)
        return grid if maps is None else pool(maps, grid)

    def part_maps(self, grid: Row) -> Float[np.ndarray, "part patch"] | None:
        """Where the locator finds each part. None for a run on the patch grid."""
        if self.config.features.regions == "grid":
            return None
        from hrt_jax.training.parts.locator import detected_maps  # Loads the trainer.

        return detected_maps(self._locator, grid)

    @functools.cached_property
    def _explain(self) -> Callable[..., Reasons]:
        def explain(params: Params, inputs: Inputs, classes: Any, chosen: Any) -> Any:
            outputs = self.model.apply(params, inputs, classes)
            return self.model.explain(outputs, classes, chosen)

        return routing.jit(explain)

    @functools.cached_property
    def _locator(self) -> Params:
        return jax.device_put(self.folder.locator())

    @functools.cached_property
    def towers(self) -> Towers:
        recipe, image_text, backbone = self.folder.recipe(), self.image_text(), None
        if not recipe and not image_text:
            raise InputError(
                f"The run in {self.folder.path} trained on given features, and has no "
                "backbone to read images with."
            )
        if recipe:
            backbone = backbone_for(self.config.backbone, recipe)
            self.folder.check_inputs({"backbone": backbone.recipe})
        return Towers(backbone, image_text.image_tower() if image_text else None)
