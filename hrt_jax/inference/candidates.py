"""The classes that a run chooses among: its own, a table's, or a described one."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hrt_jax.features.texts import text_vectors
from hrt_jax.inference import new_classes
from hrt_jax.inference.blend_classes import numbers_of, query_of
from hrt_jax.inference.new_classes import NewClasses
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.models.blend.channels import Query
from hrt_jax.models.layers import unit
from hrt_jax.semantics.names import bare_key
from hrt_jax.semantics.wordings import passages


class Candidates(NamedTuple):
    names: list[str]
    vectors: Float[np.ndarray, "cls width"]
    """What `TrainedRun.scorer` takes."""
    is_unseen: Bool[np.ndarray, " cls"]
    attributes: Float[np.ndarray, "cls attr"]
    known_as: Int[np.ndarray, " cls"]
    """Each one's number among the run's own classes, or -1."""
    query: Query | None = None
    """A blend's evidence of them."""

    def take(self, chosen: Bool[np.ndarray, " cls"]) -> "Candidates":
        return Candidates(
            list(itertools.compress(self.names, chosen)),
            self.vectors[chosen],
            self.is_unseen[chosen],
            self.attributes[chosen],
            self.known_as[chosen],
            self.query and self.query.take(chosen),
        )


def candidates(run: TrainedRun, classes: str | Path | None) -> Candidates:
    """The run's classes, or a table's. A row is seen if a seen class has its name."""
    names, is_unseen = run.class_names, run.semantics["is_unseen"]
    if classes is None:
        attributes = run.semantics["class_vectors"]
        query = run.blend.evidence.own_classes if run.blend else None
        return Candidates(
            names, run.own_vectors, is_unseen, attributes, np.arange(len(names)), query
        )
    found = new_classes.read_classes(run.config, run.semantics, classes)
    table, seen = found.table, set(map(bare_key, itertools.compress(names, ~is_unseen)))
    is_new = np.array([bare_key(name) not in seen for name in table.names])
    for index in np.flatnonzero(is_new).tolist():
        if table.is_unseen[index] is False:
            raise table.fault(
                index,
                f"split is seen, but the run saw no class {table.names[index]}. Spell "
                "it as in training, or write unseen.",
            )
    return table_candidates(run, found)._replace(is_unseen=is_new)


def table_candidates(run: TrainedRun, found: NewClasses) -> Candidates:
    """A table's classes, all marked as unseen."""
    names, attributes = list(found.table.names), found.vectors
    is_unseen, known_as = np.ones(len(names), bool), numbers_of(names, run.class_names)
    if not run.blend:
        return Candidates(names, attributes, is_unseen, attributes, known_as)
    query = query_of(run, found)
    vectors = run.blend.class_vectors(query)
    return Candidates(names, vectors, is_unseen, attributes, known_as, query)


def described_vector(
    run: TrainedRun, attributes: Mapping[str, str], description: str
) -> Float[np.ndarray, "1 width"]:
    """For a class without a name. An image-text model takes any sentence as it is."""
    model, vector = run.image_text(), np.zeros((1, 1), np.float32)
    if run.blend and model and (texts := passages(description)):
        mean = unit(text_vectors(model, texts).sum(axis=0, keepdims=True))
        vector, description = run.blend.text_vectors(mean), ""
        if not attributes:
            return vector
    found = new_classes.described_class(
        run.config, run.semantics, attributes, description
    )
    return vector + table_candidates(run, found).vectors
