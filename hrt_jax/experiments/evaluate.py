"""Scores a run on its test images, and makes what results.json holds."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from hrt_jax.config.base import checked
from hrt_jax.data import Task
from hrt_jax.errors import InputError
from hrt_jax.evaluation.calibration import margins_of, seen_unseen_curve
from hrt_jax.evaluation.metrics import zero_shot_metrics
from hrt_jax.evaluation.probabilities import calibration_error
from hrt_jax.evaluation.tally import FinalTally
from hrt_jax.experiments.inputs import inputs_of_finished_run
from hrt_jax.features.inputs import Features
from hrt_jax.models import BLEND, Params
from hrt_jax.models.blend.blend import Blend
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.runs.sweep_folder import finished_run
from hrt_jax.training.group import Group, stack
from hrt_jax.training.learner import Learner
from hrt_jax.training.loop import Runs

Results = dict[str, Any]


def evaluate(
    workdir: str | Path, config: ConfigDict | None = None, task: Task | None = None
) -> Results:
    """Scores a finished run again, and writes nothing to its folder.

    `config` is the run's own, with the places of files that have moved.
    """
    run = finished_run(workdir)
    config = checked(config or run.config())
    run.check_free_for(config)
    params, vectors = run.tested_weights(), None
    if config.model.name == BLEND:
        blend = Blend.from_tree(params)
        params, vectors = blend.params, blend.class_vectors()
    inputs, supply = inputs_of_finished_run(config, task, run)
    run.check_inputs(inputs.fingerprints)
    features, locating = inputs.regions(supply.centre(), run)
    group = Group([config], inputs.attribute_vectors)
    learner = Learner(group, inputs.task, vectors)
    tallies = score_test_images(learner, features, {0: run}, stack([params]))
    if group.faults:
        raise InputError(group.faults[0])
    return results_of(run, tallies[0]) | locating


def score_test_images(
    learner: Learner, features: Features, runs: Runs, params: Params
) -> dict[int, FinalTally]:
    """Each run's tally on the test images, from all features and stacked weights."""
    task, are_logits = learner.task, learner.group.model.gives_logits

    def start(number: int) -> FinalTally:
        known = task.labels[task.test], task.is_unseen, runs[number].calibration()
        return FinalTally(*known, are_logits=are_logits)

    return learner.scorer(features.take(task.test), runs, start)(params)


def results_of(run: RunFolder, tally: FinalTally) -> Results:
    """The contents of results.json, from the tally of the run's test images."""
    leaders, labels, gamma = tally.leaders, tally.labels, tally.calibration.gamma
    metrics = zero_shot_metrics(leaders, labels, tally.is_unseen, gamma)
    curve = seen_unseen_curve(margins_of(leaders, labels, tally.is_unseen))
    is_right = leaders.prediction(gamma) == labels
    images, seconds = (sum(x[key] for x in run.log()) for key in ("images", "seconds"))
    return {
        **metrics._asdict(),
        "ausuc": curve and curve.area(),
        "calibration_error": calibration_error(tally.confidences, is_right),
        "retrieval_map_50": tally.ranks.mean_precision(0.5),
        "retrieval_map_100": tally.ranks.mean_precision(1.0),
        "gamma": gamma,
        "epochs": run.epochs(),
        **run.validation(),
        "scored_on": "validation" if run.config().data.validation_fold else "test",
        "train_seconds": seconds,
        "train_images_per_second": images / seconds if seconds else None,
    }
