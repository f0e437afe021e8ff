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
    apply: Callable[[Params, Inputs, Array], Any]
    """(weights, inputs, class vectors) -> a record with `class_scores`."""
    losses: Callable[[Any, Int[Array, " batch"], Classes], Mapping[str, Array]]
    """(that record, labels, classes) -> the loss terms, by name and unweighted."""
    statistics: Callable[[Features, Int[np.ndarray, " image"]], Params] | None = None
    """(training images, labels) -> the group `STATISTICS`, for a model that has one."""
