"""What the blend's trials say: the accuracy to expect, and each source's part in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hrt_jax.evaluation.estimate import crowding, estimate_top1, log_odds_shift
from hrt_jax.evaluation.metrics import add_gamma
from hrt_jax.evaluation.probabilities import best_temperature
from hrt_jax.evaluation.strangers import fit_line
from hrt_jax.models.blend.blend import Blend
from hrt_jax.models.blend.sources import ATTENTION, PHOTOS
from hrt_jax.training.blend.mixing import Prior, fit_weights, gamma_for
from hrt_jax.training.blend.trials import Scored, Trial

_FEW_CLASSES = 6
_NEEDING = {"attributes": [ATTENTION]}


def findings_of(
    blend: Blend, trials: Sequence[Trial], prior: Prior, *, learns: bool
) -> dict[str, Any]:
    """By the keys of results.json."""
    weights = np.array([blend.weights[key] for key in prior.keys], np.float32)
    scored = [trial.score(prior.keys) for trial in trials]
    found = _temperatures(scored, weights, prior.num_classes, learns=learns)
    tried = [x.tried(y, weights) for x, y in zip(trials, scored, strict=True)]
    if (line := fit_line(tried)) is not None:
        found["known_line"] = line.tolist()
    seen = [x.among(~x.is_unseen) for x in scored if np.sum(~x.is_unseen) > 1]
    if len(accuracies := _accuracies(seen, weights)):
        found["seen_top1_estimate"] = float(100 * accuracies.mean())
    if min(len(trial.held_out) for trial in trials) < 2:
        return found

    unseen = [x.among(x.is_unseen) for x in scored]
    accuracies = _accuracies(unseen, weights)
    count, shift = _unseen_against_tried(blend, trials, accuracies)
    whole = estimate_top1(accuracies, shift, count)
    found |= {
        "zsl_top1_estimate": whole.top1,
        "zsl_top1_interval": [whole.low, whole.high],
        "estimate_classes": count,
    }
    if not learns:
        return found

    def top1_by(chosen: np.ndarray) -> float | None:
        """With these channels alone, weighed anew."""
        if not chosen.any():
            return None
        some = [x._replace(channels=x.channels[..., chosen]) for x in unseen]
        own = fit_weights(some, prior._replace(weights=weights).take(chosen))[0]
        return estimate_top1(_accuracies(some, own), shift, count).top1

    sources = np.array([source for source, _ in prior.keys])
    found["zsl_top1_by_source"] = {
        x: {
            "alone": top1_by(sources == x),
            "without": top1_by(~np.isin(sources, [x, PHOTOS, *_NEEDING.get(x, ())])),
        }
        for x in dict.fromkeys(sources.tolist())
        if x != PHOTOS
    }
    shown = [trial.with_one_photo().score(prior.keys) for trial in trials]
    better = _accuracies([x.among(x.is_unseen) for x in shown], weights)
    if PHOTOS in sources and len(better):
        found["one_photo_top1_estimate"] = estimate_top1(better, shift, count).top1
    return found


def _unseen_against_tried(
    blend: Blend, trials: Sequence[Trial], accuracies: np.ndarray
) -> tuple[int, float]:
    """The number of unseen classes, and how much easier they are than the trials'."""

    def crowding_of(model: Blend, classes: np.ndarray) -> np.ndarray:
        query = model.evidence.own_classes.take(classes)
        return crowding(model.class_vectors(query)[:, :-1])

    if len(unseen := np.flatnonzero(blend.evidence.photos.counts == 0)) < 2:
        return min(len(trial.held_out) for trial in trials), 0.0
    tried = [
        crowding_of(blend._replace(evidence=x.evidence), x.held_out) for x in trials
    ]
    wanted = crowding_of(blend, unseen)
    return len(unseen), log_odds_shift(accuracies, np.concatenate(tried), wanted)


def _accuracies(trials: Sequence[Scored], weights: np.ndarray) -> np.ndarray:
    """Of each class that has images, trial by trial. A tie is won by lot."""
    found = [np.empty(0)]
    for channels, labels, _ in (x for x in trials if len(x.labels)):
        scores, counts = channels @ weights, np.bincount(labels)
        is_best = scores == scores.max(axis=1, keepdims=True)
        credit = is_best[np.arange(len(labels)), labels] / is_best.sum(axis=1)
        found.append(np.bincount(labels, credit)[counts > 0] / counts[counts > 0])
    return np.concatenate(found)


def _temperatures(
    scored: Sequence[Scored], weights: np.ndarray, num_classes: int, *, learns: bool
) -> dict[str, Any]:
    def fitted(trials: Sequence[Scored]) -> float | None:
        return best_temperature(
            [
                (add_gamma(x @ weights, learns * gamma_for(new), new), labels)
                for x, labels, new in trials
            ]
        )

    usual = fitted([x for x in scored if not x.is_unseen[x.labels].all()])
    if not (among_unseen := fitted([x.among(x.is_unseen) for x in scored]) or usual):
        return {}
    # A few photos of a few classes would leave every answer in doubt.
    trust = num_classes**2 / (num_classes**2 + _FEW_CLASSES**2)
    return {
        "temperature": (usual or 1.0) ** trust,
        "temperature_unseen": among_unseen**trust,
    }
