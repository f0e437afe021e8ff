"""What the blend's trials say: the accuracy to expect, and each source's part in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hrt_jax.evaluation.estimate import Estimate, estimate_top1
from hrt_jax.evaluation.metrics import add_gamma, per_class_accuracy
from hrt_jax.evaluation.probabilities import best_temperature
from hrt_jax.models.blend.sources import PHOTOS
from hrt_jax.training.blend.mixing import Prior, fit_weights, gamma_for
from hrt_jax.training.blend.trials import Key, Scored, Trial


def findings_of(
    trials: Sequence[Trial],
    keys: list[Key],
    weights: np.ndarray,
    prior: Prior,
    *,
    num_unseen: int,
    learns: bool,
) -> dict[str, Any]:
    """By the keys of results.json."""
    scored = [trial.score(keys) for trial in trials]
    unseen = [x.among(x.is_unseen) for x in scored]
    found = _temperatures(scored, unseen, weights, learns=learns)
    if (top1 := _seen_top1(scored, weights)) is not None:
        found["seen_top1_estimate"] = top1
    count = num_unseen if num_unseen > 1 else min(len(x.is_unseen) for x in unseen)

    def estimate(some: Sequence[Scored], weights: np.ndarray) -> Estimate | None:
        return estimate_top1([(x.channels @ weights, x.labels) for x in some], count)

    def top1_by(chosen: np.ndarray) -> float | None:
        """With these channels alone, weighed anew."""
        some = [x._replace(channels=x.channels[..., chosen]) for x in unseen]
        own = Prior(weights[chosen], prior.is_signed[chosen], prior.num_classes)
        found = estimate(some, fit_weights(some, own)[0]) if chosen.any() else None
        return found and found.top1

    if not (whole := estimate(unseen, weights)):
        return found
    found |= {
        "zsl_top1_estimate": whole.top1,
        "zsl_top1_interval": [whole.low, whole.high],
        "estimate_classes": count,
    }
    if not learns:
        return found
    sources = np.array([source for source, _ in keys])
    found["zsl_top1_by_source"] = {
        source: {
            "alone": top1_by(sources == source),
            "without": top1_by(~np.isin(sources, [source, PHOTOS])),
        }
        for source in dict.fromkeys(sources.tolist())
        if source != PHOTOS
    }
    if PHOTOS in sources:
        shown = [trial.with_one_photo().score(keys) for trial in trials]
        if better := estimate([x.among(x.is_unseen) for x in shown], weights):
            found["one_photo_top1_estimate"] = better.top1
    return found


def _seen_top1(scored: Sequence[Scored], weights: np.ndarray) -> float | None:
    """On held-out photos of the classes that have photos, among those."""
    seen = [x.among(~x.is_unseen) for x in scored if np.sum(~x.is_unseen) > 1]
    figures = [
        per_class_accuracy((x.channels @ weights).argmax(axis=1), x.labels)
        for x in seen
        if len(x.labels)
    ]
    return float(np.mean(np.array(figures))) if figures else None


def _temperatures(
    scored: Sequence[Scored],
    unseen: Sequence[Scored],
    weights: np.ndarray,
    *,
    learns: bool,
) -> dict[str, Any]:
    def fitted(some: Sequence[Scored]) -> float | None:
        return best_temperature(
            [
                (add_gamma(x @ weights, learns * gamma_for(new), new), labels)
                for x, labels, new in some
            ]
        )

    usual = fitted([x for x in scored if not x.is_unseen[x.labels].all()])
    if not (among_unseen := fitted(unseen) or usual):
        return {}
    return {"temperature": usual or 1.0, "temperature_unseen": among_unseen}
