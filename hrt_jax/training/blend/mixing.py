"""The channels' weights under which the trials' labels are most likely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float

from hrt_jax.training.blend.trials import Scored

MAX_STEPS = 80
MAX_ODDS = 3.0  # Of an unseen class over a seen one, before the image is looked at.


class Prior(NamedTuple):
    weights: Float[np.ndarray, " channel"]
    is_signed: Bool[np.ndarray, " channel"]
    num_classes: int
    """The fewer the seen classes, the less their trials may move the weights."""


def gamma_for(is_unseen: Bool[np.ndarray, " cls"], limit: float = MAX_ODDS) -> float:
    """Makes the seen and the unseen classes equally likely, as H weighs them."""
    if is_unseen.all():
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
    scales = np.sqrt(scales, dtype=float) + 1e-6
    start, strength = prior.weights * scales, 2 / (prior.num_classes**2 + 16)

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
        bounds=[(None if signed else 0, None) for signed in prior.is_signed],
        options={"maxiter": MAX_STEPS, "ftol": 1e-6},
    )
    return found.x / scales, float(found.fun)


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
