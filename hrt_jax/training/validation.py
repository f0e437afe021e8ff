"""Trials on classes held out of the seen: when to stop, gamma, and an estimate."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from hrt_jax.data.splits import validation_folds, validation_task
from hrt_jax.evaluation.calibration import Margins, best_gamma, margins_of
from hrt_jax.evaluation.metrics import zero_shot_metrics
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
    if not config.gamma.validation_classes:
        return found
    if (gamma := best_gamma([trial.margins for trial in trials])) is None:
        note("Validation has too few classes or images to choose gamma: see gamma.*")
        return found
    return found | {"gamma": gamma, "gamma_chosen_on": "validation"}


class _Trial(NamedTuple):
    margins: Margins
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
    margins = margins_of(scores, labels, task.is_unseen)
    return _Trial(margins, accuracy(scores), best_epoch(run.log()))
