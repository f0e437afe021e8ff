"""From scores to probabilities that mean what they say."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

Scores = Float[np.ndarray, "image cls"]
Labels = Int[np.ndarray, " image"]

_BINS = 15


class Temperatures(NamedTuple):
    all: float = 1.0
    """Among seen and unseen classes together."""
    unseen: float = 1.0
    """Among unseen classes alone."""

    def among(self, is_unseen: Bool[np.ndarray, " cls"]) -> float:
        return self.unseen if is_unseen.all() else self.all


class Calibration(NamedTuple):
    gamma: float
    """What is added to the unseen classes' scores."""
    temperatures: Temperatures
    """What all scores are then divided by."""


def probabilities(
    scores: Float[np.ndarray, "*image cls"], temperature: float
) -> Float[np.ndarray, "*image cls"]:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    weights = np.exp(shifted.astype(np.float64) / temperature)
    return weights / weights.sum(axis=-1, keepdims=True)


def best_temperature(folds: Sequence[tuple[Scores, Labels]]) -> float | None:
    """The temperature that makes the labels most likely. None for constant scores."""
    folds = [(x, labels) for x, labels in folds if len(labels) and x.shape[1] > 1]
    count = sum(len(labels) for _, labels in folds)
    if not (spread := sum(x.std(axis=1).sum() for x, _ in folds) / max(count, 1)):
        return None
    # As in Platt scaling: getting a few images all right does not prove certainty.
    doubt = 1 / (count + 2)

    def cost(log_temperature: float) -> float:
        total = 0.0
        for scores, labels in folds:
            cooled = scores / (spread * np.exp(log_temperature))
            logs = scipy.special.log_softmax(cooled, axis=1)
            own = logs[np.arange(len(labels)), labels]
            total -= ((1 - doubt) * own + doubt * logs.mean(axis=1)).sum(dtype=float)
        return total

    found = scipy.optimize.minimize_scalar(
        cost, bounds=(-7, 4), options={"xatol": 1e-3}
    )
    return float(spread * np.exp(found.x))


def confidences(scores: Scores, temperature: float) -> Float[np.ndarray, " image"]:
    """The probability of each image's first class."""
    return probabilities(scores, temperature).max(axis=1)


def calibration_error(
    confidence: Float[np.ndarray, " image"], is_right: Bool[np.ndarray, " image"]
) -> float | None:
    """The mean gap between the first class's probability and its accuracy, in percent.

    Images are compared in 15 equal bins of that probability.
    """
    if not len(confidence):
        return None
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    gaps = np.bincount(bins, confidence - is_right)
    return float(100 * np.abs(gaps).sum() / len(confidence))
