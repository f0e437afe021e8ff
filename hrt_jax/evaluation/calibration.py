"""The gamma that best balances seen and unseen classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Margins(NamedTuple):
    """All that decides each image's prediction at any gamma."""

    margin: Float[np.ndarray, " image"]
    """Above this gamma, an unseen class is predicted."""
    is_unseen: Bool[np.ndarray, " image"]
    credit: Float[np.ndarray, " image"]
    """What it adds to U or S if its own side is predicted: 0 if it is still wrong."""


def margins_of(
    scores: Float[np.ndarray, "image cls"],
    labels: Int[np.ndarray, " image"],
    is_unseen: Bool[np.ndarray, " cls"],
) -> Margins:
    best_seen, best_unseen = (
        np.where(side, scores, -np.inf).argmax(axis=1)
        for side in (~is_unseen, is_unseen)
    )
    images, new = np.arange(len(labels)), is_unseen[labels]
    counts = np.bincount(labels, minlength=len(is_unseen))
    seen_classes, unseen_classes = (
        np.sum(counts[x] > 0) for x in (~is_unseen, is_unseen)
    )
    is_right = np.where(new, best_unseen, best_seen) == labels
    return Margins(
        scores[images, best_seen] - scores[images, best_unseen],
        new,
        is_right / counts[labels] / np.where(new, unseen_classes, seen_classes),
    )


def best_gamma(folds: Sequence[Margins]) -> float | None:
    """The middle of the range of gamma with the best H, over all folds together.

    If H is always 0, it best tells seen from unseen. None without images of both.
    """
    if not folds:
        return None
    margin, is_unseen, credit = map(np.concatenate, zip(*folds, strict=True))
    if is_unseen.all() or not is_unseen.any():
        return None
    gamma = _balance(margin, is_unseen, credit)
    if gamma is None:
        sides = np.where(is_unseen, 1 / is_unseen.sum(), 1 / (~is_unseen).sum())
        return _balance(margin, is_unseen, sides)
    return gamma


def _balance(
    margin: np.ndarray, is_unseen: np.ndarray, credit: np.ndarray
) -> float | None:
    # Rounded, as no gamma falls reliably between margins that are all but equal.
    steps, step_of = np.unique(margin.round(4), return_inverse=True)
    # Each holds for a gamma between one step and the next.
    unseen = np.bincount(step_of, credit * is_unseen).cumsum()[:-1]
    seen = np.bincount(step_of, credit * ~is_unseen)[::-1].cumsum()[::-1][1:]
    harmonic = unseen * seen / np.maximum(unseen + seen, 1e-12)
    if not harmonic.any():
        return None
    is_best = np.isclose(harmonic, harmonic.max(), rtol=1e-9)
    first = is_best.argmax()
    end = first + np.append(is_best[first:], False).argmin()
    return float(steps[first] + steps[end]) / 2
