"""Fits what `prototypes.py` predicts with. docs/hrt-plus.md explains each step."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from hrt_jax.features.inputs import Features
from hrt_jax.models.prototypes import kernel
from hrt_jax.models.records import Params
from hrt_jax.models.whitening import class_means, within_class_whitening

Vectors = Float[np.ndarray, "seen attr"]
Means = Float[np.ndarray, "seen channel"]

RELEVANCE_CLASSES = 1000  # At most: each step of that fit takes cubic time.
RELEVANCE_STEPS = 25
RELEVANCE_PRIOR = 0.1  # The penalty on a squared log factor.
RELEVANCE_BOUND = 2.0  # On a log factor.


def fit_prototypes(
    settings: ConfigDict,
    features: Features,
    labels: Int[np.ndarray, " image"],
    class_vectors: Float[np.ndarray, "cls attr"],
) -> Params:
    """`settings` is `config.model.prototypes`. Classes without images take no part."""
    seen, labels = np.unique(labels, return_inverse=True)
    summaries = np.array([row.summary for row in features], np.float64)
    summaries /= np.maximum(np.linalg.norm(summaries, axis=1, keepdims=True), 1e-12)
    summaries -= (mean := summaries.mean(axis=0))
    whitening = within_class_whitening(summaries, labels, settings.shrinkage)
    means = class_means(summaries, labels) @ whitening
    vectors = np.asarray(class_vectors, np.float64)[seen]

    relevance = np.ones(vectors.shape[1])
    with jax.enable_x64(True):
        if settings.relevance:
            discount = _discount(_root(vectors, settings), means, settings.discount)
            relevance = _relevance(vectors, means @ discount, settings)
        root = _root(vectors * relevance, settings)
    discount = _discount(root, means, settings.discount)
    fitted = {
        "mean": mean,
        "metric": whitening @ discount,
        "relevance": relevance,
        "support": vectors * relevance,
        "root": root,
        "targets": root @ means @ discount,
    }
    return jax.tree.map(np.float32, fitted)


def _covariance(vectors: Array, settings: ConfigDict) -> Float[Array, "seen seen"]:
    noise = settings.ridge * jnp.eye(len(vectors))
    return kernel(vectors, vectors, settings.gaussian) + noise


def _root(vectors: Vectors, settings: ConfigDict) -> Float[np.ndarray, "seen seen"]:
    """R, such that R.T @ R is the inverse of the seen classes' covariance."""
    return np.linalg.inv(
        np.linalg.cholesky(_covariance(jnp.asarray(vectors), settings))
    )


def _discount(
    root: np.ndarray, means: Means, strength: float
) -> Float[np.ndarray, "channel channel"]:
    """Shrinks the directions in which a class that is left out is predicted badly."""
    errors = root.T @ (root @ means) / (root**2).sum(axis=0)[:, None]
    _, sizes, axes = np.linalg.svd(errors, full_matrices=False)
    factors = (1 + strength * sizes**2 / (np.mean(sizes**2) or 1)) ** -0.5
    return np.eye(means.shape[1]) + axes.T * (factors - 1) @ axes


def _relevance(
    vectors: Vectors, means: Means, settings: ConfigDict
) -> Float[np.ndarray, " attr"]:
    """The factor for each attribute under which the class means are most likely."""
    some = np.random.default_rng(0).permutation(len(vectors))[:RELEVANCE_CLASSES]
    vectors, scatter = vectors[some], means[some] @ means[some].T

    def cost(logs: Array) -> Array:
        covariance = _covariance(vectors * jnp.exp(logs)[None], settings)
        factor = jnp.linalg.cholesky(covariance)
        # Per channel, and with the channels' common variance at its best value.
        misfit = jnp.trace(jax.scipy.linalg.cho_solve((factor, True), scatter))
        likelihood = jnp.log(jnp.diag(factor)).sum() + len(some) / 2 * jnp.log(
            misfit + 1e-30
        )
        return likelihood + RELEVANCE_PRIOR * (logs**2).sum()

    found = scipy.optimize.minimize(
        jax.jit(jax.value_and_grad(cost)),
        np.zeros(vectors.shape[1]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-RELEVANCE_BOUND, RELEVANCE_BOUND)] * vectors.shape[1],
        options={"maxiter": RELEVANCE_STEPS},
    )
    return np.exp(found.x)
