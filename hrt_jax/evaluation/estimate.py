"""T1 on the unseen classes, from trials that held out other classes, often fewer.

A class is harder the more rivals lie near it. The trials show by how much, and the
unseen classes' own vectors how crowded they are.
"""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float
from scipy.special import expit, logit

CONFIDENCE = 0.9
_POWER = 4  # By which a rival counts less with its distance.
_USUAL_SLOPE, _SLOPE_PENALTY = 3.5, 0.1
_MAX_ROWS = 1000
_NEVER = 0.002  # No trial proves an accuracy nearer to 0 or 1.

PerClass = Float[np.ndarray, " tried"]


class Estimate(NamedTuple):
    """In percent."""

    top1: float
    low: float
    high: float


def crowding(vectors: Float[np.ndarray, "cls width"]) -> Float[np.ndarray, " _"]:
    """About -log(distance to the nearest rivals), for each class or for a sample."""
    rows = np.sort(np.random.default_rng(0).permutation(len(vectors))[:_MAX_ROWS])
    vectors = vectors - vectors.mean(axis=0)
    lengths = (vectors**2).sum(axis=1)
    squares = lengths[rows, None] + lengths[None] - 2 * vectors[rows] @ vectors.T
    squares = np.maximum(squares, 1e-4 * lengths.mean() + 1e-12).astype(float)
    squares[np.arange(len(rows)), rows] = np.inf
    return np.log((squares ** (-_POWER / 2)).sum(axis=1)) / _POWER


def log_odds_shift(accuracies: PerClass, tried: PerClass, wanted: np.ndarray) -> float:
    """How much easier classes of the crowding `wanted` are than those `tried`."""
    tried, wanted = tried - tried.mean(), wanted - tried.mean()
    accuracies = accuracies.clip(_NEVER, 1 - _NEVER)

    def cost(line: np.ndarray) -> float:
        odds = line[0] - line[1] * tried
        misfit = np.sum(np.logaddexp(0, odds) - accuracies * odds)
        return misfit + _SLOPE_PENALTY * (line[1] - _USUAL_SLOPE) ** 2

    level, slope = scipy.optimize.minimize(
        cost, [0, _USUAL_SLOPE], bounds=[(None, None), (0, None)]
    ).x
    before, after = (expit(level - slope * x).mean() for x in (tried, wanted))
    return float(logit(after) - logit(before))


def estimate_top1(accuracies: PerClass, shift: float, count: int) -> Estimate:
    """The interval is for `count` new classes of the same kind as those tried."""
    # Classes differ, both those that were tried and those that will come. One that
    # always fails is added to the spread, since a few easy classes prove little.
    spread = np.append(accuracies, 0).std(ddof=1)
    error = spread * np.sqrt(1 / len(accuracies) + 1 / count)
    margin = scipy.special.stdtrit(len(accuracies), (1 + CONFIDENCE) / 2) * error
    figures = accuracies.mean() + np.array([0, -margin, margin])
    shifted = expit(logit(figures.clip(_NEVER, 1 - _NEVER)) + shift)
    return Estimate(*(100 * shifted).tolist())
