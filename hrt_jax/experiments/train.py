"""Trains one run, or several together: from the data to results.json."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from hrt_jax.compute.processes import on_first
from hrt_jax.config.base import checked
from hrt_jax.data import Task
from hrt_jax.data.sources import ARRAYS
from hrt_jax.data.splits import with_spare_images
from hrt_jax.errors import InputError
from hrt_jax.experiments.blend import learn_blend
from hrt_jax.experiments.evaluate import score_test_images
from hrt_jax.experiments.ignored_settings import require_used
from hrt_jax.experiments.inputs import RunInputs, inputs_for_training
from hrt_jax.experiments.results import Results, results_of
from hrt_jax.features.inputs import Features
from hrt_jax.features.supply import Views, views_of
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.progress import note
from hrt_jax.models import BLEND, Params
from hrt_jax.report.run_report import write_report
from hrt_jax.runs.known_photos import KnownPhotos
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.training.blend.attention import Diverged
from hrt_jax.training.group import Group, member, stack
from hrt_jax.training.hooks import Hook
from hrt_jax.training.learner import Learner
from hrt_jax.training.loop import Runs
from hrt_jax.training.validation import needs_validation, validate


class Outcome(NamedTuple):
    results: Results | None
    fault: str | None = None
    """Why there are no results, as after divergence."""


def train(
    config: ConfigDict,
    workdir: str | Path,
    task: Task | None = None,
    *,
    on_epoch: Hook | None = None,
) -> Results:
    """Does whatever `workdir` still lacks, and returns what its results.json holds.

    A `task` takes the place of the data that the config names. `on_epoch` is called
    with an `Epoch` after each epoch is saved.
    """
    config, run = prepared(config, task), RunFolder(Path(workdir).expanduser())
    if not run.has_started():  # One that has keeps the config that it began with.
        require_used([config], task)
    [(results, fault)] = train_together([(config, run)], task, on_epoch=on_epoch)
    if results is None:
        raise InputError(fault)
    return results


def prepared(config: ConfigDict, task: Task | None) -> ConfigDict:
    """A checked and complete copy of `config`, which notes that `task` was given."""
    config = checked(config)
    if task:
        config.data.name = ARRAYS
    return config


def train_together(
    experiments: Sequence[tuple[ConfigDict, RunFolder]],
    task: Task | None,
    *,
    on_epoch: Hook | None = None,
    report: bool = True,
) -> list[Outcome]:
    """`train` for prepared configs of one `group_key`. A divergence stops no other."""
    for config, run in experiments:
        run.check_trainable(config)
    config, folders = experiments[0][0], [run for _, run in experiments]
    oldest = max(folders, key=RunFolder.has_started)
    inputs, supply = inputs_for_training(config, task, oldest)
    for run in folders:
        run.check_inputs(inputs.fingerprints)
        run.check_semantics(inputs.semantics)

    faults = {}
    if unfinished := [(x, run) for x, run in experiments if not run.results()]:
        note(_summary(inputs.task))
        views = views_of(
            supply, inputs.task.train, second_view=config.features.second_view
        )
        del supply  # And with it the backbone.
        configs = [config for config, _ in unfinished]
        group = Group(configs, inputs.attribute_vectors, on_epoch)
        runs = dict(enumerate(run for _, run in unfinished))
        with contextlib.ExitStack() as claims:
            for own, run in unfinished:
                claim = run.claim(own, inputs.fingerprints, inputs.semantics)
                claims.enter_context(claim)
            _finish(Learner(group, inputs.task), inputs, views, runs, report=report)
        faults = {runs[number]: fault for number, fault in group.faults.items()}
    return [Outcome(run.results(), faults.get(run)) for run in folders]


def _finish(
    learner: Learner, inputs: RunInputs, views: Views, runs: Runs, *, report: bool
) -> None:
    """Takes runs whose folders are claimed through to their results."""
    grids, task = views.centre, inputs.task
    for run in runs.values():
        if inputs.parts and not run.has_locator():
            run.write_locator(inputs.parts.fit_locator(grids))
    features, locating = inputs.regions(grids, runs[0])
    training = [features.take(task.train)] if inputs.parts else views.training
    group, learned = learner.group, task.train
    if group.config.model.name == BLEND:
        learned = with_spare_images(task).train
        try:
            blend = learn_blend(
                group.config, task, features, inputs.image_text, runs[0], group.on_epoch
            )
        except Diverged as error:
            group.faults[0] = str(error)
            return
        learner = Learner(group, task, blend.class_vectors())
        params = stack([blend.params])
        del blend
    elif (params := _learn(learner, training, runs)) is None:
        return
    for number, tally in score_test_images(learner, features, runs, params).items():
        run = runs[number]
        results = results_of(run, tally) | locating
        if report and inputs.files:
            run.write_photos(KnownPhotos.of(inputs.files, task.labels, grids, learned))
        if report:
            trained = TrainedRun(run.path)
            on_first(write_report)(
                trained, task, grids, tally.leaders, results, inputs.notes
            )
        run.write_results(results)


def _learn(learner: Learner, views: list[Features], runs: Runs) -> Params | None:
    """Validates and trains. Returns the stacked weights, or None if all runs failed."""
    group = learner.group
    lacking = {number: run for number, run in runs.items() if not run.has_validation()}
    if lacking and needs_validation(group.config):
        for number, findings in validate(learner, views, lacking).items():
            runs[number].write_validation(findings)
    if not (runs := group.sound(runs)):
        return None
    params = learner.fit(views, runs, epochs={x: y.epochs() for x, y in runs.items()})
    for number, run in group.sound(runs).items():
        run.write_weights(member(params, number))
    return params


def _summary(task: Task) -> str:
    unseen, new = task.is_unseen.sum(), task.is_unseen[task.labels[task.test]].sum()
    return (
        f"{len(task.is_unseen) - unseen:,} seen and {unseen:,} unseen classes, "
        f"{len(task.attributes.names):,} attributes. {len(task.train):,} images train; "
        f"{len(task.test) - new:,} seen and {new:,} unseen test"
    )
