"""A whole experiment: data, features, training and scores."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hrt_jax.config import ARRAYS, checked, require_choice
from hrt_jax.data import Task, data_root, load_task
from hrt_jax.data.image_folders import find_images
from hrt_jax.errors import InputError
from hrt_jax.evaluation.calibration import margins_of, seen_unseen_curve
from hrt_jax.evaluation.metrics import retrieval_map, zero_shot_metrics
from hrt_jax.evaluation.probabilities import calibration_error
from hrt_jax.evaluation.scoring import across_images
from hrt_jax.features.inputs import Features
from hrt_jax.features.supply import from_images, supply_for, views_of
from hrt_jax.models import MODELS, NEED_ATTRIBUTE_VECTORS
from hrt_jax.parts.regions import PartRegions, part_regions
from hrt_jax.progress import note
from hrt_jax.queries import read_classes
from hrt_jax.report.run_report import write_report
from hrt_jax.semantics.attribute_vectors import load_attribute_vectors
from hrt_jax.storage import sha256_of_arrays
from hrt_jax.trained import TrainedRun
from hrt_jax.training.learner import Learner
from hrt_jax.training.run_folder import RunFolder
from hrt_jax.training.validation import validate

Results = dict[str, Any]


def train(config: ConfigDict, workdir: str | Path, task: Task | None = None) -> Results:
    """Does whatever `workdir` still lacks, and returns what its results.json holds.

    A `task` takes the place of the data that the config names.
    """
    config, run = checked(config), RunFolder(Path(workdir).expanduser())
    require_choice("model.name", config.model.name, MODELS)
    if task:
        config.data.name = ARRAYS
    run.check_free_for(config)
    run.check_apart_from(config)

    needs_words = config.model.name in NEED_ATTRIBUTE_VECTORS
    task = _as_started(load_task(config, task, fetch_words=needs_words), run)
    vectors = np.empty((len(task.attributes.names), 0), np.float32)
    if needs_words:
        source, root = config.semantics.attribute_vectors, data_root(config.data)
        vectors = load_attribute_vectors(source, task.attributes, root)
        vectors = run.as_started("attribute_vectors", vectors)
    supply = supply_for(config, task)
    parts = part_regions(config, task, supply.fingerprints)
    inputs = supply.fingerprints | _fingerprints(task, parts)
    inputs["attribute_vectors"] = sha256_of_arrays(vectors)
    run.check_inputs(inputs)
    if results := run.results():
        return results

    note(_summary(task))
    grids, views = views_of(config, supply, task.train)
    del supply  # And with it the backbone.
    with run.claim(config, inputs, _semantics(task, vectors)):
        if parts and not run.has_locator():
            run.write_locator(parts.fit_locator(grids))
        features = parts.features(grids, run.locator()) if parts else grids
        views = [features.take(task.train)] if parts else views
        learner = Learner(config, MODELS[config.model.name](config, vectors), task)
        if _validates(config) and not run.has_validation():
            run.write_validation(validate(learner, views, run))
        params = learner.fit(views, run, epochs=run.epochs())
        run.write_weights(params)
        scores = learner.scorer(features.take(task.test))(params)
        results = _results(learner, scores, run) | _locating(parts, grids, run)
        write_report(TrainedRun(run.path), task, grids, scores, results)
        run.write_results(results)
        return results


def evaluate(
    workdir: str | Path, config: ConfigDict | None = None, task: Task | None = None
) -> Results:
    """Scores a finished run again, and writes nothing to its folder.

    `config` is the run's own, with the places of files that have moved.
    """
    run = RunFolder(Path(workdir).expanduser())
    config = checked(config or run.config())
    run.check_free_for(config)
    params = jax.device_put(run.weights())
    task = _as_started(load_task(config, task), run)
    supply = supply_for(config, task)
    parts = part_regions(config, task, supply.fingerprints)
    run.check_inputs(supply.fingerprints | _fingerprints(task, parts))
    grids = supply.centre()
    features = parts.features(grids, run.locator()) if parts else grids
    model = MODELS[config.model.name](config, run.semantics()["attribute_vectors"])
    learner = Learner(config, model, task)
    scores = learner.scorer(features.take(task.test))(params)
    return _results(learner, scores, run) | _locating(parts, grids, run)


def extract(config: ConfigDict, image_folder: Path | None = None) -> Path:
    """Stores the features of the config's task or of a folder, and says where."""
    config = checked(config)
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
    run = RunFolder(Path(workdir).expanduser())
    classes, vectors = read_classes(run.config(), run.semantics(), table)
    return dict(zip(classes.names, vectors, strict=True))


def _results(learner: Learner, scores: np.ndarray, run: RunFolder) -> Results:
    config, task = learner.config, learner.task
    (gamma, temperatures), labels = run.calibration(), task.labels[task.test]
    metrics = zero_shot_metrics(scores, labels, task.is_unseen, gamma)
    lifted = scores + (gamma * task.is_unseen).astype(scores.dtype)
    ranking = across_images(learner.model, scores, ~task.is_unseen)
    curve = seen_unseen_curve(margins_of(scores, labels, task.is_unseen))
    images, seconds = (sum(x[key] for x in run.log()) for key in ("images", "seconds"))
    return {
        **metrics._asdict(),
        "ausuc": curve and curve.area(),
        "calibration_error": calibration_error(lifted, labels, temperatures.all),
        "retrieval_map_50": retrieval_map(ranking, labels, task.is_unseen, 0.5),
        "retrieval_map_100": retrieval_map(ranking, labels, task.is_unseen, 1.0),
        "gamma": gamma,
        "epochs": run.epochs(),
        **run.validation(),
        "scored_on": "validation" if config.data.validation_fold else "test",
        "train_seconds": seconds,
        "train_images_per_second": images / seconds if seconds else None,
    }


def _validates(config: ConfigDict) -> bool:
    # A run that is itself a trial of settings needs no probabilities.
    calibrates = config.train.calibrate and not config.data.validation_fold
    return bool(config.gamma.validation_classes or config.train.patience or calibrates)


def _locating(parts: PartRegions | None, grids: Features, run: RunFolder) -> Results:
    return {"locator_accuracy": parts.accuracy(grids, run.locator())} if parts else {}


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
