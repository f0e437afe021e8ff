"""Gathers what a run is made from, and checks it against what the run began with."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hrt_jax.backbones.image_text import ImageText
from hrt_jax.data import Task, data_root, load_task
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.inputs import Features
from hrt_jax.features.supply import Supply, image_text_for, supply_for
from hrt_jax.features.towers import IMAGE_TEXT
from hrt_jax.io.progress import collected_notes, note
from hrt_jax.io.storage import sha256_of_arrays
from hrt_jax.models import BLEND, family_of
from hrt_jax.models.blend.sources import listed_sources, require_sources
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.semantics.attribute_vectors import load_attribute_vectors
from hrt_jax.semantics.tables.roles import roles_in_brief
from hrt_jax.training.parts.regions import PartRegions, part_regions


class RunInputs(NamedTuple):
    task: Task
    attribute_vectors: Float[np.ndarray, "attr word"]
    """They have no columns for a model that takes none."""
    parts: PartRegions | None
    fingerprints: dict[str, Any]
    """Hashes of all this, and of the images and the backbone, for run.json."""
    image_text: ImageText | None = None
    files: Sequence[ImageFile] = ()
    """Of the task's images. Empty for given features."""
    notes: Sequence[str] = ()
    """What was said while the data was read."""

    @property
    def semantics(self) -> dict[str, Any]:
        """What semantics.npz holds."""
        texts = json.dumps(list(self.task.attributes.descriptions.values())).encode()
        described = {"descriptions": hashlib.sha256(texts).hexdigest()}
        cells = self.task.attributes.cells
        return (described if self.image_text else {}) | {
            "class_names": self.task.class_names,
            "class_vectors": self.task.class_vectors,
            "is_unseen": self.task.is_unseen,
            "attribute_names": self.task.attributes.names,
            "attribute_vectors": self.attribute_vectors,
            **self.task.attributes.transform.to_arrays(),
            **({} if cells is None else {"cells": cells}),
        }

    def regions(
        self, grids: Features, run: RunFolder
    ) -> tuple[Features, dict[str, Any]]:
        """The model's input for each image, and the accuracy of any part locator."""
        if not self.parts:
            return grids, {}
        locator = run.locator()
        accuracy = self.parts.accuracy(grids, locator)
        return self.parts.features(grids, locator), {"locator_accuracy": accuracy}


def inputs_for_training(
    config: ConfigDict, task: Task | None, run: RunFolder
) -> tuple[RunInputs, Supply]:
    """Reads or downloads the data, the word vectors and the backbone."""
    needs_words = needs_attribute_vectors(config)
    if config.model.name == BLEND:  # Before minutes of extraction.
        require_sources(listed_sources(config.model.blend.sources))
    has_text = reads_text(config, task)
    with collected_notes() as notes:
        task = load_task(config, task, fetch_words=needs_words, reads_text=has_text)
    for line in roles_in_brief(task.attributes.roles):
        note(line)
    vectors = np.empty((len(task.attributes.names), 0), np.float32)
    if needs_words:
        source, root = config.semantics.attribute_vectors, data_root(config.data)
        vectors = load_attribute_vectors(source, task.attributes, root)
    vectors = run.as_started("attribute_vectors", vectors)
    if run.has_started() and (cells := run.semantics().get("cells")) is not None:
        # To spell the same values otherwise is no change of the run.
        attributes = task.attributes._replace(cells=cells)
        task = dataclasses.replace(task, attributes=attributes)
    inputs, supply = _gather(config, task, vectors, run)
    return inputs._replace(notes=notes), supply


def inputs_of_finished_run(
    config: ConfigDict, task: Task | None, run: RunFolder
) -> tuple[RunInputs, Supply]:
    is_old, stored = run.predates_format_3(), run.semantics()
    task = load_task(
        config, task, as_in_format_2=is_old, reads_text=reads_text(config, task)
    )
    if is_old:  # Those releases read tables by other rules.
        task = dataclasses.replace(task, class_vectors=stored["class_vectors"])
    return _gather(config, task, stored["attribute_vectors"], run)


def reads_text(config: ConfigDict, task: Task | None) -> bool:
    """Whether the run has an image-text model, which given features leave no use."""
    is_named = config.model.name == BLEND and config.image_text.name
    return bool(is_named and not is_given_features(config, task))


def is_given_features(config: ConfigDict, task: Task | None) -> bool:
    return bool(task.features if task else config.data.features)


def needs_attribute_vectors(config: ConfigDict) -> bool:
    family = family_of(config)
    return bool(family and family.needs_attribute_vectors)


def _gather(
    config: ConfigDict, task: Task, attribute_vectors: np.ndarray, run: RunFolder
) -> tuple[RunInputs, Supply]:
    class_vectors = run.as_started("class_vectors", task.class_vectors)
    task = dataclasses.replace(task, class_vectors=class_vectors)
    image_text = None
    if reads_text(config, task):
        image_text = image_text_for(config, run.recipe(IMAGE_TEXT))
    supply = supply_for(config, task, run.recipe(), image_text)
    parts = part_regions(config, task, supply.fingerprints)
    groups = [] if task.groups is None else [task.groups]
    fingerprints = supply.fingerprints | {
        "splits": sha256_of_arrays(task.labels, task.train, task.test, *groups),
        "class_vectors": sha256_of_arrays(class_vectors),
        "attribute_vectors": sha256_of_arrays(attribute_vectors),
    }
    if config.model.name == BLEND:
        fingerprints[IMAGE_TEXT] = image_text.recipe if image_text else {}
    if parts:
        fingerprints["parts"] = parts.fingerprint
    found = task, attribute_vectors, parts, fingerprints, image_text, supply.files
    return RunInputs(*found), supply
