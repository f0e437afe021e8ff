"""Fits what `prototypes.py` predicts with. docs/hrt-plus.md explains each step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from hrt_jax.compute.allocator import release_freed_memory
from hrt_jax.features.inputs import Features
from hrt_jax.models.closed_form.prototypes import kernel
from hrt_jax.models.records import Params
from hrt_jax.models.whitening import class_spread

Vectors = Float[np.ndarray, "seen attr"]
Means = Float[np.ndarray, "seen channel"]

SUPPORT_CLASSES = 2000  # With more seen classes than this, the fit is approximate.
RELEVANCE_CLASSES = 1000  # At most: each step of that fit takes cubic time.
RELEVANCE_STEPS = 25
RELEVANCE_PRIOR = 0.1  # The penalty on a squared log factor.
RELEVANCE_BOUND = 2.0  # On a log factor.


class _Process(NamedTuple):
    support: Float[np.ndarray, "support attr"]
    root: Float[np.ndarray, "axis support"]
    """In the exact fit, R.T @ R is the inverse of the classes' covariance."""
    targets: Float[np.ndarray, "axis channel"]
    errors: Means
    """Of each class's mean, when it is predicted from the others."""


def fit_prototypes(
    settings: ConfigDict,
    features: Features,
    labels: Int[np.ndarray, " image"],
    class_vectors: Float[np.ndarray, "cls attr"],
) -> Params:
    """Fits the closed form to the classes with images, by `config.model.prototypes`."""
    seen, labels = np.unique(labels, return_inverse=True)

    def unit_summaries(images: np.ndarray) -> np.ndarray:
        found = np.array([row.summary for row in features.take(images)], np.float64)
        return found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)

    spread = class_spread(unit_summaries, labels, features[0].summary.size)
    mean = np.bincount(labels) @ spread.means / len(labels)
    whitening = spread.whitening(settings.shrinkage)
    means = (spread.means - mean) @ whitening
    del spread
    vectors = np.asarray(class_vectors, np.float64)[seen]

    relevance = np.ones(vectors.shape[1])
    with jax.enable_x64(True):
        if settings.relevance:
            discount = _discount(_solve(vectors, means, settings), settings.discount)
            release_freed_memory()  # Or the next fit's would come on top of it.
            relevance = _relevance(vectors, means @ discount, settings)
        process = _solve(vectors * relevance, means, settings)
    discount = _discount(process, settings.discount)
    fitted = {
        "mean": mean,
        "metric": whitening @ discount,
        "relevance": relevance,
        "support": process.support,
        "root": process.root,
        "targets": process.targets @ discount,
    }
    return jax.tree.map(np.float32, fitted)


def _covariance(vectors: Array, settings: ConfigDict) -> Float[Array, "seen seen"]:
    noise = settings.ridge * jnp.eye(len(vectors))
    return kernel(vectors, vectors, settings.gaussian) + noise


def _solve(vectors: Vectors, means: Means, settings: ConfigDict) -> _Process:
    if len(vectors) > SUPPORT_CLASSES:
        return _solve_on_some(vectors, means, settings)
    covariance = _covariance(jnp.asarray(vectors), settings)
    root = np.linalg.inv(np.linalg.cholesky(covariance))
    targets = root @ means
    errors = root.T @ targets / (root**2).sum(axis=0)[:, None]
    return _Process(vectors, root, targets, errors)


def _solve_on_some(vectors: Vectors, means: Means, settings: ConfigDict) -> _Process:
    """All classes are fitted, by their kernels with a random few (a projected process).

    The exact fit would hold a matrix of all pairs of classes.
    """
    support = np.random.default_rng(0).permutation(vectors)[:SUPPORT_CLASSES]

    def likeness(some: Vectors) -> np.ndarray:
        pair = jnp.asarray(some), jnp.asarray(support)
        return np.asarray(kernel(*pair, settings.gaussian))

    sizes, axes = np.linalg.eigh(likeness(support))
    is_kept = sizes > 1e-6 * sizes[-1]  # Fainter ones would drown in float32.
    basis = axes[:, is_kept] / np.sqrt(sizes[is_kept])
    parts = np.array_split(np.arange(len(vectors)), len(vectors) // 1000 + 1)

    def coordinates(part: np.ndarray) -> np.ndarray:
        return likeness(vectors[part]) @ basis

    # In these axes it is a ridge regression with independent coordinates.
    squares, axes = np.linalg.eigh(sum(x.T @ x for x in map(coordinates, parts)))
    basis, damped = basis @ axes, squares + settings.ridge
    weights = sum(coordinates(part).T @ means[part] for part in parts) / damped[:, None]
    errors = np.empty_like(means)
    for part, own in zip(parts, map(coordinates, parts), strict=True):
        leverage = (own**2 / damped).sum(axis=1, keepdims=True)
        errors[part] = (means[part] - own @ weights) / (1 - leverage)
    explained = np.sqrt(squares / damped)[:, None]
    return _Process(support, explained * basis.T, weights / explained, errors)


def _discount(
    process: _Process, strength: float
) -> Float[np.ndarray, "channel channel"]:
    """Shrinks the directions in which a class that is left out is predicted badly."""
    _, sizes, axes = np.linalg.svd(process.errors, full_matrices=False)
    factors = (1 + strength * sizes**2 / (np.mean(sizes**2) or 1)) ** -0.5
    return np.eye(axes.shape[1]) + axes.T * (factors - 1) @ axes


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
