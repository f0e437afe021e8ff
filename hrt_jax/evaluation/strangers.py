"""The odds that an image shows one of the classes, and not a stranger.

Seen and unseen classes each give odds, which add. Their logarithm is linear in two
cues: the best score of that kind, and how like some training photos the image is.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

USUAL_ODDS = 19.0  # Before it is looked at, one image in 20 is taken for a stranger.
_SPREADS = 2.33  # All but 1% of a normal distribution is above its mean less so many.
_NEVER = -1e9

Line = Float[np.ndarray, "kind 3"]
"""For seen and for unseen classes: the weights of both cues, and a constant."""


class Cues(NamedTuple):
    scores: Any
    """(image, class), before gamma."""
    likeness: Any
    """(image, class): the cosine to its mean photo, or -1."""
    familiarity: Any
    """(image,): what stands in for the likeness of an unseen class."""

    def by_kind(self, is_unseen: Bool[np.ndarray, " cls"]) -> Any:
        """(image, kind, cue). It takes JAX's arrays as well as NumPy's."""
        numpy = self.scores.__array_namespace__()
        seen, unseen, likeness = (
            numpy.where(x[None], y, _NEVER).max(axis=1)
            for x, y in (
                (~is_unseen, self.scores),
                (is_unseen, self.scores),
                (~is_unseen, self.likeness),
            )
        )
        cues = numpy.stack([seen, likeness, unseen, self.familiarity], axis=1)
        return cues.reshape(-1, 2, 2)


def known_log_odds(line: Line, cues: Cues, is_unseen: Bool[np.ndarray, " cls"]) -> Any:
    """For each image. It takes JAX's arrays as well as NumPy's."""
    odds = (cues.by_kind(is_unseen) * line[None, :, :2]).sum(axis=2) + line[None, :, 2]
    return odds.__array_namespace__().logaddexp(odds[:, 0], odds[:, 1])


class Tried(NamedTuple):
    """A trial's images. In `is_unseen` are the classes that were held out."""

    cues: Cues
    labels: Int[np.ndarray, " image"]
    is_unseen: Bool[np.ndarray, " cls"]


def fit_line(trials: Sequence[Tried]) -> Line | None:
    """A held-out class's images count twice: with it, and as strangers without it.

    None if there are too few images of seen or of held-out classes.
    """
    examples = [x for trial in trials for x in _examples(trial)]
    if not examples:
        return None
    cues, truths = map(np.concatenate, zip(*examples, strict=True))
    if (counts := np.bincount(truths, minlength=3)).min() < 2:
        return None
    own = [cues[truths == kind, kind].astype(float) for kind in (0, 1)]
    means = np.array([x.mean(axis=0) for x in own])
    # A few images, or near copies, show less spread than there is.
    spreads = np.array([x.std(axis=0, ddof=1) for x in own])
    spreads = np.maximum(spreads, _least_spreads(trials))
    is_present = cues[..., 0] > _NEVER / 2
    standard = np.where(is_present[..., None], (cues - means) / spreads, 0)
    shares = (np.array([0.25, 0.25, 0.5]) / counts)[truths]
    start = np.array([[1.0, 0.5, 0.5]] * 2).ravel()

    def cost(flat: np.ndarray) -> float:
        line = flat.reshape(2, 3)
        odds = (standard * line[:, :2]).sum(axis=2) + line[:, 2]
        odds = np.pad(np.where(is_present, odds, _NEVER), ((0, 0), (0, 1)))
        logs = scipy.special.log_softmax(odds, axis=1)[np.arange(len(odds)), truths]
        return -shares @ logs + ((flat - start) ** 2).sum() / counts.min()

    # Trials hold only near strangers. The floors make far ones lose by every cue.
    floors = [(0.5, None), (0.5, None), (None, None)] * 2
    line = scipy.optimize.minimize(cost, start, bounds=floors).x.reshape(2, 3)
    weights = line[:, :2] / spreads
    lowest = [_SPREADS * (x @ y).std(ddof=1) for x, y in zip(own, weights, strict=True)]
    levels = np.maximum(line[:, 2] + np.log(USUAL_ODDS), lowest)
    return np.column_stack([weights, levels - (weights * means).sum(axis=1)])


def _examples(trial: Tried) -> list[tuple[np.ndarray, np.ndarray]]:
    """Cues, and what the images are: 0 seen, 1 unseen, 2 strangers."""
    cues, labels, is_unseen = trial
    if is_unseen.all() or not len(labels):
        return []
    is_new, scores = is_unseen[labels], cues.scores.copy()
    scores[np.arange(len(labels)), labels] = _NEVER
    without = cues._replace(scores=scores).by_kind(is_unseen)[is_new]
    return [
        (cues.by_kind(is_unseen), is_new.astype(int)),
        (without, np.full(len(without), 2)),
    ]


def _least_spreads(trials: Sequence[Tried]) -> np.ndarray:
    """From how far an image's own class stands out from the other classes."""
    scores = np.concatenate([np.ptp(x.cues.scores, axis=1) for x in trials])
    return np.array([0.1 * scores.mean() + 1e-6, 0.01])
