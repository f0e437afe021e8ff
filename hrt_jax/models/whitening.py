"""Evens out the directions in which images of one class differ.

Nearest-prototype prediction takes the features' distances as they are, and most of a
backbone's variance is pose and background.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from hrt_jax.features.inputs import Features
from hrt_jax.models.records import Inputs, Params

_CHUNK = 128


def fit_whitening(features: Features, labels: Int[np.ndarray, " image"]) -> Params:
    """Centres each region. Images' mean regions get a mean squared length of 1."""

    def chunks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for part in np.array_split(np.arange(len(labels)), len(labels) // _CHUNK + 1):
            inputs = features.inputs(part)
            yield (
                np.asarray(inputs.regions, np.float32),
                np.asarray(inputs.mask, np.float32),
            )

    total, count = np.zeros(()), np.zeros(())
    for regions, mask in chunks():
        total = total + np.einsum("br,brc->rc", mask, regions)
        count = count + mask.sum(axis=0)
    mean = total / np.maximum(count, 1)[:, None]
    fused = np.concatenate(
        [
            (np.einsum("br,brc->bc", mask, regions) - mask @ mean)
            / np.maximum(mask.sum(axis=1, keepdims=True), 1)
            for regions, mask in chunks()
        ]
    )
    matrix = within_class_whitening(fused, labels, shrinkage=1.0)
    matrix /= np.sqrt(((fused @ matrix) ** 2).sum(axis=1).mean()) or 1
    return {"mean": mean.astype(np.float32), "matrix": matrix.astype(np.float32)}


def class_means(
    vectors: Float[np.ndarray, "image channel"], labels: Int[np.ndarray, " image"]
) -> Float[np.ndarray, "cls channel"]:
    sums = np.zeros((labels.max() + 1, vectors.shape[1]))
    np.add.at(sums, labels, vectors)
    return sums / np.maximum(np.bincount(labels), 1)[:, None]


def within_class_whitening(
    vectors: Float[np.ndarray, "image channel"],
    labels: Int[np.ndarray, " image"],
    shrinkage: float,
) -> Float[np.ndarray, "channel channel"]:
    """`shrinkage` times the mean variance is added, so no faint direction blows up."""
    within = vectors - class_means(vectors, labels)[labels]
    variances, axes = np.linalg.eigh(within.T @ within / len(within))
    return axes / np.sqrt(variances + shrinkage * (variances.mean() or 1)) @ axes.T


def whiten(whitening: Params, inputs: Inputs) -> Inputs:
    centred = inputs.regions - whitening["mean"][None]
    return inputs._replace(regions=centred @ whitening["matrix"])
