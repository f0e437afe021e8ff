"""How gamma trades seen for unseen accuracy, and the gamma that balances them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hrt_jax.evaluation.metrics import Leaders


class Margins(NamedTuple):
    """For each image, the numbers that give its prediction at any gamma."""

    margin: Float[np.ndarray, " image"]
    """Above this gamma, an unseen class is predicted."""
    is_unseen: Bool[np.ndarray, " image"]
    credit: Float[np.ndarray, " image"]
    """What it adds to U or S if its own side is predicted: 0 if it is still wrong."""


def margins_of(
    leaders: Leaders,
    labels: Int[np.ndarray, " image"],
    is_unseen: Bool[np.ndarray, " cls"],
) -> Margins:
    (best_seen, best_unseen), new = leaders.classes.T, is_unseen[labels]
    counts = np.bincount(labels, minlength=len(is_unseen))
    seen_classes, unseen_classes = (
        np.sum(counts[x] > 0) for x in (~is_unseen, is_unseen)
    )
    is_right = np.where(new, best_unseen, best_seen) == labels
    return Margins(
        np.subtract(*leaders.scores.T),
        new,
        is_right / counts[labels] / np.where(new, unseen_classes, seen_classes),
    )


class Curve(NamedTuple):
    """U and S as fractions: below the first step of gamma, then above each."""

    steps: Float[np.ndarray, " step"]
    unseen: Float[np.ndarray, " step+1"]
    seen: Float[np.ndarray, " step+1"]

    def area(self) -> float:
        """AUSUC (Chao et al., 2016), in percent."""
        return float(100 * np.trapezoid(self.seen, self.unseen))


def seen_unseen_curve(margins: Margins) -> Curve | None:
    """U against S as gamma varies. None unless both kinds of class have images."""
    margin, is_unseen, credit = margins
    if is_unseen.all() or not is_unseen.any():
        return None
    # Rounded, as no gamma falls reliably between margins that are all but equal.
    steps, step_of = np.unique(margin.round(4), return_inverse=True)
    unseen = np.bincount(step_of, credit * is_unseen).cumsum()
    seen = np.bincount(step_of, credit * ~is_unseen)[::-1].cumsum()[::-1]
    return Curve(steps, np.append(0, unseen), np.append(seen, 0))


def best_gamma(folds: Sequence[Margins]) -> float | None:
    """The middle of the range of gamma with the best H, over all folds together.

    If H is always 0, it best tells seen from unseen. None without images of both.
    """
    if not folds:
        return None
    margins = Margins(*map(np.concatenate, zip(*folds, strict=True)))
    if (gamma := _balance(margins)) is not None:
        return gamma
    side = margins.is_unseen.astype(int)
    return _balance(margins._replace(credit=1 / np.bincount(side)[side]))


def _balance(margins: Margins) -> float | None:
    if not (curve := seen_unseen_curve(margins)):
        return None
    steps, unseen, seen = curve
    harmonic = unseen * seen / np.maximum(unseen + seen, 1e-12)
    if not harmonic.any():
        return None
    # H is 0 at both ends, so the best range has a step on either side.
    is_best = np.isclose(harmonic, harmonic.max(), rtol=1e-9)
    first = is_best.argmax()
    return float(steps[first - 1] + steps[first - 1 + is_best[first:].argmin()]) / 2
