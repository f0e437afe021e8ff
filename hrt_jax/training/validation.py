"""Trials on classes held out of the seen: stopping, calibration, an estimate."""

from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.data.splits import by_turns, validation_folds, validation_task
from hrt_jax.evaluation.calibration import Margins, best_gamma, margins_of
from hrt_jax.evaluation.likeness import MeanPhotos
from hrt_jax.evaluation.metrics import add_gamma, zero_shot_metrics
from hrt_jax.evaluation.probabilities import best_temperature
from hrt_jax.evaluation.strangers import Cues, Tried, fit_line
from hrt_jax.evaluation.tally import Sample, TrialTally
from hrt_jax.features.inputs import Features
from hrt_jax.io.progress import note
from hrt_jax.models import Params
from hrt_jax.models.layers import unit
from hrt_jax.runs.known_photos import MAX_SUMMARIES
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.training.learner import Learner
from hrt_jax.training.loop import Runs, best_epoch


def needs_validation(config: ConfigDict) -> bool:
    # A run that is itself a trial of settings needs no probabilities.
    calibrates = config.train.calibrate and not config.data.validation_fold
    return bool(config.gamma.validation_classes or config.train.patience or calibrates)


def validate(
    learner: Learner, views: list[Features], runs: Runs
) -> dict[int, dict[str, Any]]:
    """Trains with each fold's classes held out, on `views` of the training images.

    Returns what it could find out about each run, by the keys of results.json.
    """
    group, config = learner.group, learner.group.config
    sizes = [len(x) for x in validation_folds(learner.task, seed=config.data.seed)]
    enough = np.searchsorted(np.cumsum(sizes), config.gamma.validation_classes) + 1
    sizes, folds = sizes[:enough], []
    for fold, size in enumerate(sizes, 1):
        note(f"Validation {fold} of {len(sizes)}: {size} seen classes play the unseen")
        task = validation_task(learner.task, fold, seed=config.data.seed)
        folders = {number: run.trial(fold) for number, run in runs.items()}
        folds.append(_try(Learner(group, task), views, folders))
    return {
        number: _findings(group.configs[number], [x[number] for x in folds], sizes)
        for number in group.sound(runs)
    }


def _findings(
    config: ConfigDict, trials: list["_Trial"], sizes: list[int]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    tried = [Tried(x.cues, x.sample.labels, x.is_unseen) for x in trials]
    if (line := fit_line(tried)) is not None:
        found["known_line"] = line.tolist()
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
    if (best := best_gamma([trial.margins for trial in trials])) is None:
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
    for (scores, labels), is_unseen, *_ in trials:
        among_all.append((add_gamma(scores, gamma, is_unseen), labels))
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
    sample: Sample
    is_unseen: np.ndarray
    margins: Margins
    accuracy: float
    """At the last epoch, as that of the best would flatter."""
    best_epoch: int
    cues: Cues
    """Of the sample."""


def _try(learner: Learner, views: list[Features], runs: Runs) -> dict[int, _Trial]:
    task, train = learner.task, learner.group.config.train
    known = task.labels[task.test], task.is_unseen
    score = learner.scorer(views[0].take(task.test), runs, lambda _: TrialTally(*known))

    def accuracy(tally: TrialTally) -> float:
        return zero_shot_metrics(tally.leaders, *known, 0).zsl_top1 or 0.0

    def watch(params: Params) -> dict[int, float]:
        return {number: accuracy(tally) for number, tally in score(params).items()}

    def trial(run: RunFolder, tally: TrialTally) -> _Trial:
        # Of epochs that tie, as they do on few images, the last has the best fit.
        epoch, margins = best_epoch(run.log()[::-1]), margins_of(tally.leaders, *known)
        vectors = unit(views[0].take(task.test[tally.sampled]).summaries())
        cues = photos.cues(tally.sample.scores, vectors, classes, reads_text=False)
        return _Trial(
            tally.sample, task.is_unseen, margins, accuracy(tally), epoch, cues
        )

    # Among one class, every epoch would be right.
    can_stop = train.patience and task.is_unseen.sum() > 1
    params = learner.fit(
        [view.take(task.train) for view in views],
        runs,
        epochs=dict.fromkeys(runs, train.epochs),
        watch=watch if can_stop else None,
    )
    some = task.train[by_turns(task.labels[task.train])[:MAX_SUMMARIES]]
    classes = np.arange(len(task.is_unseen))
    photos = MeanPhotos.of_summaries(
        views[0].take(some).summaries(), task.labels[some], len(classes)
    )
    return {x: trial(runs[x], tally) for x, tally in score(params).items()}
