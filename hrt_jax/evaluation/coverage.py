"""What an accuracy rests on: how many images and classes, and so how sure it is."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import betaincinv

from hrt_jax.evaluation.estimate import CONFIDENCE
from hrt_jax.evaluation.tally import FinalTally


def accuracy_interval(
    hits: Float[np.ndarray, " cls"], counts: Int[np.ndarray, " cls"]
) -> list[float] | None:
    """In percent, for the mean accuracy of all these classes, tested or not.

    It is Clopper and Pearson's, for as many independent images as would be as noisy.
    """
    if not (tested := int(np.count_nonzero(counts))):
        return None
    sizes = counts[counts > 0]
    accuracies = hits[counts > 0] / sizes
    mean = accuracies.mean()
    # The share of the variance that lies between classes. One more class, as unlike
    # the rest as can be, is added: a few that agree prove little.
    between = (tested * accuracies.var() + 1) / (tested * mean * (1 - mean) + 1)
    noise = (1 / sizes).sum() / tested**2 + between * (1 / tested - 1 / len(counts))
    right, wrong, tail = mean / noise, (1 - mean) / noise, (1 - CONFIDENCE) / 2
    low = betaincinv(right, wrong + 1, tail) if right else 0
    high = betaincinv(right + 1, wrong, 1 - tail) if wrong else 1
    return [100 * float(low), 100 * float(high)]


def coverage(tally: FinalTally, names: Sequence[str]) -> dict[str, Any]:
    """Of S and of U, by the keys of results.json."""
    is_right = tally.leaders.prediction(tally.calibration.gamma) == tally.labels
    counts = np.bincount(tally.labels, minlength=len(names))
    hits = np.bincount(tally.labels[is_right], minlength=len(names)).astype(float)
    found: dict[str, Any] = {}
    for kind, own in {"seen": ~tally.is_unseen, "unseen": tally.is_unseen}.items():
        untested = itertools.compress(names, own & (counts == 0))
        found |= {
            f"gzsl_{kind}_interval": accuracy_interval(hits[own], counts[own]),
            f"{kind}_test_images": int(counts[own].sum()),
            f"{kind}_test_classes": int(np.count_nonzero(counts[own])),
            f"untested_{kind}_classes": list(untested),
        }
    return found
