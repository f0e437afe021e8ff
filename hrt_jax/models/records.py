"""What every model takes and gives."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int

from hrt_jax.features.inputs import Inputs

Params = Any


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
