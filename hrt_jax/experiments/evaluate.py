"""Scores a finished run: on its own test images, or on a folder."""

import os
from pathlib import Path

from ml_collections import ConfigDict

from hrt_jax.config.base import checked
from hrt_jax.config.fields import is_local
from hrt_jax.data import Task
from hrt_jax.errors import InputError
from hrt_jax.evaluation.tally import FinalTally
from hrt_jax.experiments.evaluate_folder import evaluate_folder
from hrt_jax.experiments.inputs import inputs_of_finished_run
from hrt_jax.experiments.labelled import score_labelled
from hrt_jax.experiments.readable import OnFault, name_fault
from hrt_jax.experiments.results import Results, results_of
from hrt_jax.features.inputs import Features
from hrt_jax.inference.adaptation import require_adaptable
from hrt_jax.inference.candidates import candidates
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.models import BLEND, Params
from hrt_jax.models.blend.blend import Blend
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.runs.sweep_folder import finished_run
from hrt_jax.settings import flatten
from hrt_jax.training.group import Group, stack
from hrt_jax.training.learner import Learner
from hrt_jax.training.loop import Runs


def evaluate(
    workdir: str | Path,
    config: ConfigDict | str | Path | None = None,
    task: Task | None = None,
    *,
    folder: str | Path | None = None,
    adapt: bool = False,
    report: str | Path | None = None,
    on_fault: OnFault = name_fault,
) -> Results:
    """Scores a finished run on its test images again, or on FOLDER/CLASS/*.jpg.

    Args:
        config: The run's own, with the places of files that have moved. A path in
            its place is taken as `folder`.
        adapt: Whether the classes first move towards the images, without their labels.
        report: The folder's page, by default in the run's `evaluations/`. Nothing
            else is written there.
        on_fault: Gets each of the folder's unreadable images, and the cause.
    """
    if isinstance(config, str | os.PathLike):
        if folder is not None:
            raise InputError(f"Both {config} and {folder} are given. Name one folder.")
        config, folder = None, config
    run = finished_run(workdir)
    own = checked(config or run.config())
    run.check_free_for(own)
    if folder is not None:
        if task:
            raise InputError("Give a task or a folder to score, and not both.")
        path = Path(os.path.expanduser(folder))
        return evaluate_folder(
            _opened(run, own), path, adapt=adapt, report=report, on_fault=on_fault
        )
    if report:
        raise InputError(f"--report is for a FOLDER. The run's own is {run.report}.")
    if run.additions():
        raise InputError(
            f"The run in {run.path} was made by add, so it has no test images. Name a "
            "folder of labelled ones, as FOLDER/CLASS/*.jpg."
        )
    return _adapted(run, own, task) if adapt else _again(run, own, task)


def score_test_images(
    learner: Learner, features: Features, runs: Runs, params: Params
) -> dict[int, FinalTally]:
    """Each run's tally on the test images, from all features and stacked weights."""
    task, are_logits = learner.task, learner.group.model.gives_logits

    def start(number: int) -> FinalTally:
        known = task.labels[task.test], task.is_unseen, runs[number].calibration()
        return FinalTally(*known, are_logits=are_logits)

    return learner.scorer(features.take(task.test), runs, start)(params)


def _again(run: RunFolder, config: ConfigDict, task: Task | None) -> Results:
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


def _adapted(run: RunFolder, config: ConfigDict, task: Task | None) -> Results:
    trained = _opened(run, config, tested=True)
    inputs, supply = inputs_of_finished_run(config, task, run)
    run.check_inputs(inputs.fingerprints)
    if not len(test := inputs.task.test):
        raise InputError("The run has no test images to adapt to. Name a FOLDER.")
    require_adaptable(trained, len(test), candidates(trained, None))
    grids, labels = supply.centre().take(test), inputs.task.labels[test]
    return score_labelled(trained, grids, labels, adapt=True)[0]


def _opened(run: RunFolder, config: ConfigDict, *, tested: bool = False) -> TrainedRun:
    changes = {x: y for x, y in flatten(config).items() if is_local(x)}
    return TrainedRun(run.path, changes, tested=tested)
