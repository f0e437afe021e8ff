"""What every model takes and gives."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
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


class Scores(NamedTuple):
    """The least that a model returns. Its own record may have further fields."""

    class_scores: Float[Array, "batch cls"]


class Reasons(NamedTuple):
    """Some classes' scores, split into terms for attributes or regions, and a rest."""

    terms: Float[Array, "batch chosen term"]
    whole_image: Float[Array, "batch chosen"]
    attention: Float[Array, "batch attr region"] | None = None
    """Where the terms are attributes."""
    region_weights: Float[Array, "batch region"] | None = None
    """Where they are regions."""
    image_vectors: Float[Array, "batch width"] | None = None
    """The blend's, by which its scores can be split by source."""


def no_reasons(
    outputs: Any, classes: Any, chosen: Int[Array, "batch chosen"]
) -> Reasons:
    scores = jnp.take_along_axis(outputs.class_scores, chosen, axis=1)
    return Reasons(jnp.zeros((*chosen.shape, 0)), scores)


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
    explain: Callable[[Any, Any, Int[Array, "batch chosen"]], Reasons] = no_reasons
    """(the record from `apply`, embedded classes, some for each image) -> why."""
    gives_logits: bool = False
    """Whether only the differences between one image's scores mean anything."""
    frozen: tuple[str, ...] = ()
    """Groups of weights that keep their initial values, whatever the weight decay."""
    with_photos: (
        Callable[[Params, np.ndarray, np.ndarray, np.ndarray], Params] | None
    ) = None
    """(weights, new images' summaries, their labels, class vectors) -> weights."""
    locate: Callable[[Params, np.ndarray, Any], tuple[Any, Any]] | None = None
    """(weights, summaries, embedded classes) -> images and prototypes, in one space."""
