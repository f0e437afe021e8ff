"""Predicts a class's mean image vector from its class vector, in closed form.

It is a Gaussian process over the seen classes. With a linear kernel and no other
option, that is the ridge regression of the closed-form baseline.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.models.layers import unit, unit_length
from hrt_jax.models.records import Params

WIDTH = 2.0  # Of the Gaussian kernel: the mean squared distance of centred classes.


class Prototypes(NamedTuple):
    directions: Float[Array, "cls channel"]
    uncertainty: Float[Array, " cls"]
    """Posterior standard deviation: near 0 for seen classes, large far from them."""


def kernel(
    first: Float[Array, "first attr"],
    second: Float[Array, "second attr"],
    gaussian: float,
) -> Float[Array, "first second"]:
    """A linear kernel plus `gaussian` times an RBF kernel."""
    products = first @ second.T
    lengths = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1)[None]
    return products + gaussian * jnp.exp((2 * products - lengths) / WIDTH)


def predict_prototypes(
    fitted: Params, class_vectors: Float[Array, "cls attr"], gaussian: float
) -> Prototypes:
    vectors = class_vectors * fitted["relevance"][None]
    with jax.default_matmul_precision("float32"):  # The variance is a small difference.
        weights = kernel(vectors, fitted["support"], gaussian) @ fitted["root"].T
        means = weights @ fitted["targets"]
    variance = (vectors**2).sum(axis=1) + gaussian - (weights**2).sum(axis=1)
    return Prototypes(unit_length(means), jnp.sqrt(jnp.maximum(variance, 0)))


def image_vectors(fitted: Params, summaries: Any) -> Any:
    """Where the prototypes lie, not yet of unit length. It takes NumPy's arrays too."""
    unit_summaries = unit(summaries.astype(fitted["mean"].dtype))
    return (unit_summaries - fitted["mean"][None]) @ fitted["metric"]


def prototype_scores(
    fitted: Params,
    summaries: Float[Array, "batch channel"],
    prototypes: Prototypes,
    novelty: float,
) -> Float[Array, "batch cls"]:
    """Cosine similarity to each prototype, plus `novelty` times its uncertainty."""
    with jax.default_matmul_precision("float32"):
        vectors = unit_length(image_vectors(fitted, summaries))
        cosines = vectors @ prototypes.directions.T
    return cosines + novelty * prototypes.uncertainty[None]
