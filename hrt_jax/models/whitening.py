"""Evens out the directions in which images of one class differ.

Nearest-prototype prediction takes the features' distances as they are, and most of a
backbone's variance is pose and background.
"""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from hrt_jax.features.inputs import Features, stack_inputs
from hrt_jax.models.records import Inputs, Params

_CHUNK = 128


def fit_whitening(features: Features, labels: Int[np.ndarray, " image"]) -> Params:
    """Centres each region. Images' mean regions get a mean squared length of 1."""

    def chunks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for part in np.array_split(np.arange(len(labels)), len(labels) // _CHUNK + 1):
            inputs = stack_inputs(features[index] for index in part)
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
    centres = np.zeros((labels.max() + 1, fused.shape[1]))
    np.add.at(centres, labels, fused)
    within = fused - centres[labels] / np.bincount(labels)[labels, None]
    variances, axes = np.linalg.eigh(within.T @ within / len(within))
    # Shrunk towards the mean variance, so that no faint direction is blown up.
    matrix = axes / np.sqrt(variances + (variances.mean() or 1)) @ axes.T
    matrix /= np.sqrt(((fused @ matrix) ** 2).sum(axis=1).mean()) or 1
    return {"mean": mean.astype(np.float32), "matrix": matrix.astype(np.float32)}


def no_whitening(inputs: Inputs) -> Params:
    _, regions, channels = inputs.regions.shape
    return {"mean": jnp.zeros((regions, channels)), "matrix": jnp.eye(channels)}


def whiten(whitening: Params, inputs: Inputs) -> Inputs:
    centred = inputs.regions - whitening["mean"][None]
    return inputs._replace(regions=centred @ whitening["matrix"])
