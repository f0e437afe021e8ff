"""A whole experiment: data, features, training and scores."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hrt_jax.compute.processes import on_first
from hrt_jax.config import ARRAYS, checked, require_choice
from hrt_jax.data import Task, data_root, load_task
from hrt_jax.data.image_folders import find_images
from hrt_jax.errors import InputError
from hrt_jax.evaluation.tally import FinalTally
from hrt_jax.experiments.ignored_settings import require_used
from hrt_jax.experiments.results import Results, results_of
from hrt_jax.features.inputs import Features
from hrt_jax.features.supply import from_images, supply_for, views_of
from hrt_jax.inference.new_classes import read_classes
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.progress import note
from hrt_jax.io.storage import sha256_of_arrays
from hrt_jax.models import MODELS, NEED_ATTRIBUTE_VECTORS, Params
from hrt_jax.report.run_report import write_report
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.runs.sweep_folder import finished_run
from hrt_jax.semantics.attribute_vectors import load_attribute_vectors
from hrt_jax.training.group import Group, member, stack
from hrt_jax.training.learner import Learner
from hrt_jax.training.loop import Runs
from hrt_jax.training.parts.regions import PartRegions, part_regions
from hrt_jax.training.validation import validate


class Outcome(NamedTuple):
    results: Results | None
    fault: str | None = None
    """Why there are no results, as after divergence."""


def train(config: ConfigDict, workdir: str | Path, task: Task | None = None) -> Results:
    """Does whatever `workdir` still lacks, and returns what its results.json holds.

    A `task` takes the place of the data that the config names.
    """
    config, run = prepared(config, task), RunFolder(Path(workdir).expanduser())
    if not run.has_started():  # One that has keeps the config that it began with.
        require_used([config], task)
    [(results, fault)] = train_together([(config, run.path)], task)
    if results is None:
        raise InputError(fault)
    return results


def prepared(config: ConfigDict, task: Task | None) -> ConfigDict:
    """A checked copy, as a run records it."""
    config = checked(config)
    require_choice("model.name", config.model.name, MODELS)
    if task:
        config.data.name = ARRAYS
    return config


def train_together(
    experiments: Sequence[tuple[ConfigDict, Path]],
    task: Task | None = None,
    *,
    report: bool = True,
) -> list[Outcome]:
    """`train` for configs of one `group_key`. One that diverges stops no other."""
    configs = [prepared(config, task) for config, _ in experiments]
    folders = [RunFolder(workdir) for _, workdir in experiments]
    for config, run in zip(configs, folders, strict=True):
        run.check_free_for(config)
        run.check_apart_from(config)
        _check_attributes_were_frozen(run, config)

    config, oldest = configs[0], max(folders, key=RunFolder.has_started)
    needs_words = config.model.name in NEED_ATTRIBUTE_VECTORS
    task = _as_started(load_task(config, task, fetch_words=needs_words), oldest)
    vectors = np.empty((len(task.attributes.names), 0), np.float32)
    if needs_words:
        source, root = config.semantics.attribute_vectors, data_root(config.data)
        vectors = load_attribute_vectors(source, task.attributes, root)
        vectors = oldest.as_started("attribute_vectors", vectors)
    supply = supply_for(config, task, oldest.backbone_recipe())
    parts = part_regions(config, task, supply.fingerprints)
    inputs = supply.fingerprints | _fingerprints(task, parts)
    inputs["attribute_vectors"] = sha256_of_arrays(vectors)
    semantics = _semantics(task, vectors)
    for run in folders:
        run.check_inputs(inputs)
        run.check_semantics(semantics)
    if not (places := [x for x, run in enumerate(folders) if not run.results()]):
        return [Outcome(run.results()) for run in folders]

    note(_summary(task))
    grids, views = views_of(config, supply, task.train)
    del supply  # And with it the backbone.
    group = _group([configs[place] for place in places], vectors)
    runs = dict(enumerate(folders[place] for place in places))
    with contextlib.ExitStack() as claims:
        for number, run in runs.items():
            claims.enter_context(run.claim(group.configs[number], inputs, semantics))
            if parts and not run.has_locator():
                run.write_locator(parts.fit_locator(grids))
        features, locating = _regions(parts, grids, runs[0])
        views = [features.take(task.train)] if parts else views
        learner = Learner(group, task)
        for number, tally in _learn(learner, features, views, runs).items():
            run = runs[number]
            results = results_of(run, tally) | locating
            if report:
                on_first(write_report)(
                    TrainedRun(run.path), task, grids, tally.leaders, results
                )
            run.write_results(results)
    faults = {places[number]: fault for number, fault in group.faults.items()}
    return [Outcome(run.results(), faults.get(x)) for x, run in enumerate(folders)]


def evaluate(
    workdir: str | Path, config: ConfigDict | None = None, task: Task | None = None
) -> Results:
    """Scores a finished run again, and writes nothing to its folder.

    `config` is the run's own, with the places of files that have moved.
    """
    run = finished_run(workdir)
    config = checked(config or run.config())
    run.check_free_for(config)
    params = stack([run.weights()])
    is_old = run.predates_format_3()
    task = _as_started(load_task(config, task, as_in_format_2=is_old), run)
    if is_old and task.attributes.transform.vocabulary:
        # Those releases took the components of very many descriptions in another way.
        task = dataclasses.replace(task, class_vectors=run.semantics()["class_vectors"])
    supply = supply_for(config, task, run.backbone_recipe())
    parts = part_regions(config, task, supply.fingerprints)
    run.check_inputs(supply.fingerprints | _fingerprints(task, parts))
    features, locating = _regions(parts, supply.centre(), run)
    group = _group([config], run.semantics()["attribute_vectors"])
    tallies = _test(Learner(group, task), features, {0: run}, params)
    if group.faults:
        raise InputError(group.faults[0])
    return results_of(run, tallies[0]) | locating


def extract(config: ConfigDict, image_folder: Path | None = None) -> Path:
    """Stores the features of the config's task or of a folder, and says where."""
    config = checked(config)
    require_used([config], None)
    if image_folder is None:
        task = load_task(config)
        supply, training = supply_for(config, task), task.train
    else:
        images = find_images(image_folder)
        supply, training = from_images(config, images), np.arange(len(images))
    if supply.folder is None:
        raise InputError(f"{config.data.features} is used as it is: run train.")
    views_of(config, supply, training)
    return supply.folder


def embed_classes(
    workdir: str | Path, table: str | Path
) -> dict[str, Float[np.ndarray, " attr"]]:
    """Each class of a table as a vector, by the transform that the run has fitted."""
    run = finished_run(workdir)
    classes, vectors = read_classes(run.config(), run.semantics(), table)
    return dict(zip(classes.names, vectors, strict=True))


def _group(configs: Sequence[ConfigDict], attribute_vectors: np.ndarray) -> Group:
    build = MODELS[configs[0].model.name]
    return Group(configs, lambda config: build(config, attribute_vectors))


def _learn(
    learner: Learner, features: Features, views: list[Features], runs: Runs
) -> dict[int, FinalTally]:
    """Validates, trains and stores the runs. Returns their test images' tallies."""
    group = learner.group
    lacking = {number: run for number, run in runs.items() if not run.has_validation()}
    if lacking and _validates(group.config):
        for number, findings in validate(learner, views, lacking).items():
            runs[number].write_validation(findings)
    if not (runs := {x: run for x, run in runs.items() if x not in group.faults}):
        return {}
    params = learner.fit(views, runs, epochs={x: y.epochs() for x, y in runs.items()})
    for number, run in runs.items():
        if number not in group.faults:
            run.write_weights(member(params, number))
    return _test(learner, features, runs, params)


def _test(
    learner: Learner, features: Features, runs: Runs, params: Params
) -> dict[int, FinalTally]:
    task, are_logits = learner.task, learner.group.model.gives_logits

    def start(number: int) -> FinalTally:
        known = task.labels[task.test], task.is_unseen, runs[number].calibration()
        return FinalTally(*known, are_logits=are_logits)

    return learner.scorer(features.take(task.test), runs, start)(params)


def _check_attributes_were_frozen(run: RunFolder, config: ConfigDict) -> None:
    model = config.model
    is_frozen = model.name in NEED_ATTRIBUTE_VECTORS and not model.train_attributes
    decays = is_frozen and config.train.weight_decay
    if decays and run.has_started() and run.predates_format_3():
        raise InputError(
            f"The release that began the run in {run.path} let weight decay shrink its "
            "frozen attribute vectors. Train again in another --workdir."
        )


def _validates(config: ConfigDict) -> bool:
    # A run that is itself a trial of settings needs no probabilities.
    calibrates = config.train.calibrate and not config.data.validation_fold
    return bool(config.gamma.validation_classes or config.train.patience or calibrates)


def _regions(
    parts: PartRegions | None, grids: Features, run: RunFolder
) -> tuple[Features, Results]:
    """What the model takes of each image, and how well any parts are located."""
    if not parts:
        return grids, {}
    locator = run.locator()
    accuracy = parts.accuracy(grids, locator)
    return parts.features(grids, locator), {"locator_accuracy": accuracy}


def _as_started(task: Task, run: RunFolder) -> Task:
    vectors = run.as_started("class_vectors", task.class_vectors)
    return dataclasses.replace(task, class_vectors=vectors)


def _fingerprints(task: Task, parts: PartRegions | None) -> dict[str, str]:
    groups = [] if task.groups is None else [task.groups]
    return {
        "splits": sha256_of_arrays(task.labels, task.train, task.test, *groups),
        "class_vectors": sha256_of_arrays(task.class_vectors),
    } | ({"parts": parts.fingerprint} if parts else {})


def _semantics(task: Task, attribute_vectors: np.ndarray) -> dict[str, Any]:
    return {
        "class_names": task.class_names,
        "class_vectors": task.class_vectors,
        "is_unseen": task.is_unseen,
        "attribute_names": task.attributes.names,
        "attribute_vectors": attribute_vectors,
        **task.attributes.transform.to_arrays(),
    }


def _summary(task: Task) -> str:
    unseen, new = task.is_unseen.sum(), task.is_unseen[task.labels[task.test]].sum()
    return (
        f"{len(task.is_unseen) - unseen:,} seen and {unseen:,} unseen classes, "
        f"{len(task.attributes.names):,} attributes. {len(task.train):,} images train; "
        f"{len(task.test) - new:,} seen and {new:,} unseen test"
    )
