"""Trials on classes held out of the seen: stopping, calibration, an estimate."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from hrt_jax.data.splits import validation_folds, validation_task
from hrt_jax.evaluation.calibration import best_gamma, margins_of
from hrt_jax.evaluation.metrics import zero_shot_metrics
from hrt_jax.evaluation.probabilities import best_temperature
from hrt_jax.features.inputs import Features
from hrt_jax.models import Params
from hrt_jax.progress import note
from hrt_jax.training.learner import Learner
from hrt_jax.training.loop import best_epoch
from hrt_jax.training.run_folder import RunFolder


def validate(learner: Learner, views: list[Features], run: RunFolder) -> dict[str, Any]:
    """Trains without each of some folds. `views` are those of the training images.

    Returns what it could find out, by the keys of results.json.
    """
    config, seed = learner.config, learner.config.data.seed
    sizes = [len(fold) for fold in validation_folds(learner.task, seed=seed)]
    enough = np.searchsorted(np.cumsum(sizes), config.gamma.validation_classes) + 1
    sizes, trials = sizes[:enough], []
    for fold, size in enumerate(sizes, 1):
        note(f"Validation {fold} of {len(sizes)}: {size} seen classes play the unseen")
        task = validation_task(learner.task, fold, seed=seed)
        trials.append(
            _try(dataclasses.replace(learner, task=task), views, run.trial(fold))
        )

    found: dict[str, Any] = {}
    if sizes and min(sizes) > 1:
        accuracy = np.average([trial.accuracy for trial in trials], weights=sizes)
        found["zsl_top1_estimate"] = float(accuracy)
        found["estimate_classes"] = float(np.mean(sizes))
        if config.train.patience:
            found["epochs"] = round(np.mean([trial.best_epoch for trial in trials]))
    else:
        note("An estimate of the zero-shot accuracy needs four seen classes")
    gamma = config.gamma.unseen - config.gamma.seen
    if not config.gamma.validation_classes:
        return found | _temperatures(trials, gamma)
    if (best := best_gamma([margins_of(*trial[:3]) for trial in trials])) is None:
        note("Validation has too few classes or images to choose gamma: see gamma.*")
        return found | _temperatures(trials, gamma)
    # A trial on a handful of classes says little of the model that trains on all.
    evidence = np.mean([np.sum(~trial.is_unseen) for trial in trials]) ** 2
    gamma += float(
        (best - gamma) * evidence / (evidence + config.gamma.prior_classes**2)
    )
    found |= {"gamma": gamma, "gamma_chosen_on": "validation"}
    return found | _temperatures(trials, best)


def _temperatures(trials: list["_Trial"], gamma: float) -> dict[str, float]:
    among_all, among_unseen = [], []
    for scores, labels, is_unseen, *_ in trials:
        among_all.append((scores + gamma * is_unseen, labels))
        new, columns = is_unseen[labels], np.flatnonzero(is_unseen)
        among_unseen.append(
            (scores[new][:, columns], np.searchsorted(columns, labels[new]))
        )
    if not (usual := best_temperature(among_all)):
        return {}
    return {
        "temperature": usual,
        "temperature_unseen": best_temperature(among_unseen) or usual,
    }


class _Trial(NamedTuple):
    scores: np.ndarray
    labels: np.ndarray
    is_unseen: np.ndarray
    accuracy: float
    """At the last epoch, as that of the best would flatter."""
    best_epoch: int


def _try(learner: Learner, views: list[Features], run: RunFolder) -> _Trial:
    task, score = learner.task, learner.scorer(views[0].take(learner.task.test))
    labels = task.labels[task.test]

    def accuracy(scores: np.ndarray) -> float:
        return zero_shot_metrics(scores, labels, task.is_unseen, 0).zsl_top1 or 0.0

    def watch(params: Params) -> float:
        return accuracy(score(params))

    # Among one class, every epoch would be right.
    can_stop = learner.config.train.patience and task.is_unseen.sum() > 1
    training = [view.take(task.train) for view in views]
    scores = score(learner.fit(training, run, watch=watch if can_stop else None))
    # Of epochs that tie, as they do on few images, the last has the best fit.
    epoch = best_epoch(run.log()[::-1])
    return _Trial(scores, labels, task.is_unseen, accuracy(scores), epoch)
