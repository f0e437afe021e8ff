"""Chooses gamma, and estimates zero-shot accuracy, on classes held out of the seen."""

import dataclasses
from typing import Any

import numpy as np

from hrt_jax.data.splits import validation_folds, validation_task
from hrt_jax.evaluation.calibration import Margins, best_gamma, margins_of
from hrt_jax.evaluation.metrics import zero_shot_metrics
from hrt_jax.features.inputs import Features
from hrt_jax.progress import note
from hrt_jax.training.learner import Learner
from hrt_jax.training.run_folder import RunFolder


def validate(learner: Learner, views: list[Features], run: RunFolder) -> dict[str, Any]:
    """Trains without each of some folds. `views` are those of the training images.

    Returns what it could find out, by the keys of results.json.
    """
    config, seed = learner.config, learner.config.data.seed
    sizes = [len(fold) for fold in validation_folds(learner.task, seed=seed)]
    sizes = sizes[
        : np.searchsorted(np.cumsum(sizes), config.gamma.validation_classes) + 1
    ]
    margins: list[Margins] = []
    accuracies = []
    for fold, size in enumerate(sizes, 1):
        note(f"Validation {fold} of {len(sizes)}: {size} seen classes play the unseen")
        task = validation_task(learner.task, fold, seed=seed)
        trial = dataclasses.replace(learner, task=task)
        params = trial.fit([x.take(task.train) for x in views], run.trial(fold))
        scores, labels = trial.test_scores(params, views[0]), task.labels[task.test]
        margins.append(margins_of(scores, labels, task.is_unseen))
        accuracies.append(zero_shot_metrics(scores, labels, task.is_unseen, 0).zsl_top1)

    found: dict[str, Any] = {}
    if sizes and min(sizes) > 1:
        found["zsl_top1_estimate"] = float(
            np.average(np.array(accuracies), weights=sizes)
        )
        found["estimate_classes"] = float(np.mean(sizes))
    else:
        note("An estimate of the zero-shot accuracy needs four seen classes")
    if (gamma := best_gamma(margins)) is not None:
        found |= {"gamma": gamma, "gamma_chosen_on": "validation"}
    else:
        note("Validation has too few classes or images to choose gamma: see gamma.*")
    return found
