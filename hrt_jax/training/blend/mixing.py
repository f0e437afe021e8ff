"""The channels' weights under which the trials' labels are most likely."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float

from hrt_jax.models.blend.channels import BIAS, FEW, Channel
from hrt_jax.models.blend.sources import PHOTOS
from hrt_jax.training.blend.trials import Key, Scored, Trial

MAX_STEPS = 80
MAX_ODDS = 3.0  # Of an unseen class over a seen one, before the image is looked at.


class Prior(NamedTuple):
    """The channels to weigh, and their weights before any trial."""

    keys: list[Key]
    weights: Float[np.ndarray, " channel"]
    spreads: Float[np.ndarray, " channel"]
    num_classes: int
    """The fewer the seen classes, the less their trials may move the weights."""

    @classmethod
    def of(cls, channels: Iterable[Channel], num_classes: int) -> "Prior":
        rows = [((x.source, x.name), x.prior, x.usual_spread) for x in channels]
        keys, weights, spreads = zip(*rows, strict=True)
        return cls(list(keys), np.array(weights), np.array(spreads), num_classes)

    def take(self, chosen: Bool[np.ndarray, " channel"]) -> "Prior":
        keys = list(itertools.compress(self.keys, chosen))
        return Prior(keys, self.weights[chosen], self.spreads[chosen], self.num_classes)


def gamma_for(is_unseen: Bool[np.ndarray, " cls"], limit: float = MAX_ODDS) -> float:
    """Makes the seen and the unseen classes equally likely, as H weighs them."""
    if np.sum(~is_unseen) < 2:  # One class must not get half of all images.
        return 0.0
    odds = (~is_unseen).sum() / is_unseen.sum() if is_unseen.any() else MAX_ODDS
    return float(np.log(min(odds, limit)))


def fit_weights(trials: Sequence[Scored], prior: Prior) -> tuple[np.ndarray, float]:
    """Returns the weights, and the cross-entropy at them."""
    trials = [x for x in map(_comparable, trials) if len(x.labels)]
    if not trials:
        return prior.weights, 0.0
    # In units of each channel's spread, so that one penalty suits all.
    scales = np.mean([x.channels.var(axis=1).mean(axis=0) for x in trials], axis=0)
    scales = np.maximum(np.sqrt(scales), prior.spreads)
    start, images = prior.weights * scales, sum(len(x.labels) for x in trials)
    strength = 2 / (prior.num_classes**2 + 16) + 5 / images**2

    def cost(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = (scaled / scales).astype(np.float32)
        losses, gradients = zip(*(_loss(x, weights) for x in trials), strict=True)
        moved = scaled - start
        return (
            np.mean(losses) + strength * moved @ moved,
            np.mean(gradients, axis=0) / scales + 2 * strength * moved,
        )

    found = scipy.optimize.minimize(
        cost,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(None if name == BIAS else 0, None) for _, name in prior.keys],
        options={"maxiter": MAX_STEPS, "ftol": 1e-6},
    )
    return found.x / scales, float(found.fun)


def few_photos_weights(trials: Sequence[Trial], fitted: Prior) -> dict[Key, float]:
    """Those of the channels `FEW`, from trials `with_one_photo`. The others stay."""
    few, scored = [(PHOTOS, name) for name in FEW], []
    for trial in trials:
        channels, labels, is_unseen = trial.score(fitted.keys + few)
        rest, own = np.split(channels, [len(fitted.keys)], axis=-1)
        rest = rest @ fitted.weights[:, None].astype(np.float32)
        scored.append(Scored(np.concatenate([rest, own], axis=-1), labels, is_unseen))
    # The sum of the others gets a factor, as a temperature. The rest have any sign.
    keys, start = [("", "")] + [("", BIAS)] * len(few), np.array([1, *FEW.values()])
    prior = Prior(keys, start, np.full(len(keys), 0.1), fitted.num_classes)
    factor, *weights = fit_weights(scored, prior)[0].tolist()
    return {key: x / max(factor, 0.5) for key, x in zip(few, weights, strict=True)}


def _comparable(trial: Scored) -> Scored:
    """Without images of seen classes, a trial would teach never to predict them."""
    return (
        trial.among(trial.is_unseen) if trial.is_unseen[trial.labels].all() else trial
    )


def _loss(trial: Scored, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The cross-entropy and its gradient. Both kinds count alike, as do classes."""
    channels, labels, is_unseen = trial
    shares = 1 / np.bincount(labels)[labels]
    kinds = is_unseen[labels].astype(int)
    shares = (shares / np.bincount(kinds, shares)[kinds] / 2).astype(np.float32)
    flat, own = channels.reshape(-1, len(weights)), (np.arange(len(labels)), labels)
    scores = (flat @ weights).reshape(len(labels), -1)
    scores[:, is_unseen] += gamma_for(is_unseen, limit=np.inf)
    logs = scipy.special.log_softmax(scores, axis=1)
    errors = np.exp(logs.clip(min=-40))  # Smaller numbers would be slow denormals.
    errors[own] -= 1
    return -float(shares @ logs[own]), (shares[:, None] * errors).ravel() @ flat
