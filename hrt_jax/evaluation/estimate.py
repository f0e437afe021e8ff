"""T1 among any number of classes, from trials that each held out some other number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

CONFIDENCE = 0.9
# How -log(accuracy) grows with the number of rivals, where trials are too small to say.
_USUAL_EXPONENT, _EXPONENTS = 0.65, (0.3, 1.0)


class Estimate(NamedTuple):
    """In percent."""

    top1: float
    low: float
    high: float


def estimate_top1(
    trials: Sequence[tuple[Float[np.ndarray, "_ _"], Int[np.ndarray, " _"]]], count: int
) -> Estimate | None:
    """From each trial's (image, class) scores and labels, T1 among `count` classes.

    The interval is for `count` new classes of the same kind as the trials'.
    """
    if not (trials := [x for x in trials if x[0].shape[1] > 1 and len(x[1])]):
        return None
    size = min(scores.shape[1] for scores, _ in trials)

    def accuracies(among: int) -> np.ndarray:
        return np.concatenate([_class_accuracies(*trial, among) for trial in trials])

    own = accuracies(min(size, count))
    if count > size:
        exponent, fewer = _USUAL_EXPONENT, size // 2
        if fewer > 2 and 0 < own.mean() < (easier := accuracies(fewer).mean()) < 1:
            growth = np.log(own.mean()) / np.log(easier)
            exponent = np.log(growth) / np.log((size - 1) / (fewer - 1))
        power = ((count - 1) / (size - 1)) ** np.clip(exponent, *_EXPONENTS)
    else:
        power = 1.0
    # Classes differ, both those that were tried and those that will come. One that
    # always fails is added to the spread, since a few easy classes prove little.
    error = np.append(own, 0).std(ddof=1) * np.sqrt(1 / len(own) + 1 / count)
    margin = scipy.stats.t.ppf((1 + CONFIDENCE) / 2, len(own)) * error
    figures = own.mean() + np.array([0, -margin, margin])
    return Estimate(*(100 * figures.clip(0, 1) ** power).tolist())


def _class_accuracies(scores: np.ndarray, labels: np.ndarray, among: int) -> np.ndarray:
    """The chance that none of `among` - 1 rivals, drawn at random, wins an image."""
    own = scores[np.arange(len(labels)), labels, None]
    rivals = scores.shape[1] - 1
    # A tie is broken by lot.
    ties = np.random.default_rng(0).integers((scores == own).sum(axis=1))
    ahead = (scores > own).sum(axis=1) + ties
    chances = scipy.stats.hypergeom.pmf(0, rivals, np.arange(rivals + 1), among - 1)
    counts = np.bincount(labels)
    return np.bincount(labels, chances[ahead])[counts > 0] / counts[counts > 0]
