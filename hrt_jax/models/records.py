"""What every model takes and gives."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from hrt_jax.features.inputs import Features, Inputs

Params = Any
STATISTICS = "statistics"
"""The group of weights that is measured on the training images, and never trained."""


class Classes(NamedTuple):
    """Classes enter a model only as these numbers: no weight belongs to one."""

    vectors: Float[Array, "cls attr"]
    is_unseen: Bool[Array, " cls"]
    gamma: Float[Array, " cls"]


class Model(NamedTuple):
    """A model as the trainer and the evaluator see it."""

    init: Callable[[Array, Inputs, Array], Params]
    """(key, inputs, class vectors) -> weights."""
    apply: Callable[[Params, Inputs, Any], Any]
    """(weights, inputs, embedded classes) -> a record with `class_scores`."""
    losses: Callable[[Any, Int[Array, " batch"], Classes], Mapping[str, Array]] | None
    """(that record, labels, classes) -> the loss terms, by name and unweighted.

    None for a model that is all statistics.
    """
    statistics: Callable[[Features, np.ndarray, np.ndarray], Params] | None = None
    """(training images, labels, class vectors) -> the group `STATISTICS`."""
    embed: Callable[[Params, Array], Any] = lambda params, class_vectors: class_vectors
    """(weights, class vectors) -> what `apply` needs of them, for any images."""
