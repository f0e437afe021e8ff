"""Whitens features by their within-class covariance.

Nearest-prototype prediction takes the features' distances as they are, and most of a
backbone's variance is pose and background.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from hrt_jax.features.inputs import Features
from hrt_jax.models.records import Inputs, Params

_CHUNK_NUMBERS = 1 << 21

Vectors = Float[np.ndarray, "image channel"]


class ClassSpread(NamedTuple):
    means: Float[np.ndarray, "cls channel"]
    within: Float[np.ndarray, "channel channel"]
    """The covariance of the images around their classes' means."""

    def whitening(self, shrinkage: float) -> Float[np.ndarray, "channel channel"]:
        """The inverse root of `within` + `shrinkage` * its mean eigenvalue * I."""
        variances, axes = np.linalg.eigh(self.within)
        return axes / np.sqrt(variances + shrinkage * (variances.mean() or 1)) @ axes.T


def class_spread(
    read: Callable[[np.ndarray], Vectors], labels: Int[np.ndarray, " image"], size: int
) -> ClassSpread:
    """Class means and within-class covariance of the features `read(indices)`.

    It reads in chunks, sized by `size`: the count of numbers loaded for each image.
    """
    counts = np.bincount(labels)
    width = read(np.zeros(1, int)).shape[1]
    means, within = np.zeros((len(counts), width)), np.zeros((width, width))
    for images in _chunks(len(labels), size):
        classes, class_indices = np.unique(labels[images], return_inverse=True)
        members = scipy.sparse.eye_array(len(classes), format="csc")[:, class_indices]
        means[classes] += members @ read(images)
    means /= np.maximum(counts, 1)[:, None]
    for images in _chunks(len(labels), size):
        offsets = read(images) - means[labels[images]]
        within += offsets.T @ offsets
    return ClassSpread(means, within / len(labels))


def fit_whitening(features: Features, labels: Int[np.ndarray, " image"]) -> Params:
    """The `mean` and `matrix` for `whiten`; pooled features get mean squared norm 1."""

    def read(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        regions, mask, _ = features.inputs(images)
        return np.asarray(mask, np.float32), np.asarray(regions, np.float32)

    size, total, count = features[0].regions.size, np.zeros(()), np.zeros(())
    for mask, regions in map(read, _chunks(len(labels), size)):
        total = total + np.einsum("br,brc->rc", mask, regions)
        count = count + mask.sum(axis=0)
    mean = total / np.maximum(count, 1)[:, None]

    def fused(images: np.ndarray) -> Vectors:
        mask, regions = read(images)
        sums = np.einsum("br,brc->bc", mask, regions) - mask @ mean
        return sums / np.maximum(mask.sum(axis=1, keepdims=True), 1)

    spread = class_spread(fused, labels, size)
    matrix = spread.whitening(shrinkage=1.0)
    between = np.average(
        ((spread.means @ matrix) ** 2).sum(axis=1), weights=np.bincount(labels)
    )
    matrix /= np.sqrt(between + (spread.within @ matrix * matrix).sum()) or 1
    return {"mean": mean.astype(np.float32), "matrix": matrix.astype(np.float32)}


def _chunks(count: int, size: int) -> Iterator[np.ndarray]:
    step = max(_CHUNK_NUMBERS // size, 1)
    return (np.arange(x, min(x + step, count)) for x in range(0, count, step))


def whiten(whitening: Params, inputs: Inputs) -> Inputs:
    centred = inputs.regions - whitening["mean"][None]
    return inputs._replace(regions=centred @ whitening["matrix"])
