"""A whole experiment: data, features, training and scores."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from ml_collections import ConfigDict

from hrt_jax.backbones import Backbone, load_backbone
from hrt_jax.backbones.images import find_images
from hrt_jax.config import checked, require_choice
from hrt_jax.data import Task, data_root, load_task
from hrt_jax.data.attribute_vectors import GLOVE, load_attribute_vectors
from hrt_jax.errors import InputError
from hrt_jax.evaluation.metrics import zero_shot_metrics
from hrt_jax.evaluation.scoring import class_scores
from hrt_jax.features.extraction import default_folder, extract_features
from hrt_jax.features.inputs import read_inputs
from hrt_jax.features.store import Features, ImageFile, identify
from hrt_jax.models import MODELS, Classes, Model, Params
from hrt_jax.storage import cache_dir
from hrt_jax.training.batches import Batches
from hrt_jax.training.loop import fit
from hrt_jax.training.run_folder import RunFolder

Results = dict[str, Any]


def train(config: ConfigDict, workdir: Path) -> Results:
    """Does whatever `workdir` still lacks, and returns what its results.json holds."""
    config = checked(config)
    require_choice("model.name", config.model.name, MODELS)
    run = RunFolder(workdir)
    run.check_free_for(config)
    for folder in (config.features.dir, config.data.root, cache_dir()):
        if folder and Path(folder).resolve().is_relative_to(workdir.resolve()):
            raise InputError(
                f"{folder} lies in the run folder, which holds the run alone. "
                "Name another --workdir."
            )

    source = config.semantics.attribute_vectors
    task = load_task(config.data, also_fetch=[GLOVE] if source == "glove" else [])
    vectors = load_attribute_vectors(
        source, task.attribute_phrases, data_root(config.data)
    )
    backbone = load_backbone(**config.backbone)
    images = identify(task.images)
    inputs = _fingerprints(task, images, backbone)
    inputs["attribute_vectors"] = _hash(vectors)
    semantics = {
        "class_names": task.class_names,
        "class_vectors": task.class_vectors,
        "is_unseen": task.is_unseen,
        "attribute_names": task.attribute_names,
        "attribute_vectors": vectors,
    }

    run.check_inputs(inputs)
    if results := run.results():
        return results

    features, views = _views(config, images, task.train, backbone)
    del backbone
    with run.claim(config, inputs, semantics):
        model = MODELS[config.model.name](config, vectors)
        batches = Batches(
            views, task.labels[task.train], config.train.batch_size, config.data.seed
        )
        params = fit(config, model, batches, _classes(config, task), run)
        results = _score(config, task, features, model, params, run)
        run.write_results(results)
        return results


def evaluate(workdir: Path, config: ConfigDict | None = None) -> Results:
    """Scores a finished run again, and writes nothing to its folder.

    `config` is the run's own, with the places of files that have moved.
    """
    run = RunFolder(workdir)
    config = checked(config or run.config())
    run.check_free_for(config)
    if (done := run.checkpoints.last_epoch()) < config.train.epochs:
        raise InputError(
            f"Checkpoints in {workdir} reach epoch {done} of {config.train.epochs}. "
            "Delete its results.json, if any, and run its train command again."
        )
    task, backbone = load_task(config.data), load_backbone(**config.backbone)
    images = identify(task.images)
    run.check_inputs(_fingerprints(task, images, backbone))
    features = _features(config, images, backbone)

    model = MODELS[config.model.name](config, run.semantics()["attribute_vectors"])
    example = (jax.random.key(0), read_inputs([(features, 0)]), task.class_vectors)
    params = run.checkpoints.restore("params", jax.eval_shape(model.init, *example))
    return _score(config, task, features, model, params, run)


def extract(config: ConfigDict, image_folder: Path | None = None) -> Path:
    """Stores the features of the config's task or of a folder, and says where."""
    config = checked(config)
    if image_folder is None:
        task = load_task(config.data)
        images, training = task.images, task.train
    else:
        images = find_images(image_folder)
        training = np.arange(len(images))
    backbone = load_backbone(**config.backbone)
    _views(config, identify(images), training, backbone)
    return Path(config.features.dir or default_folder(backbone))


def _features(
    config: ConfigDict,
    images: Sequence[ImageFile],
    backbone: Backbone,
    *,
    augmented: bool = False,
) -> Features:
    return extract_features(
        images,
        backbone,
        folder=Path(config.features.dir) if config.features.dir else None,
        augmented=augmented,
        batch_size=config.compute.extraction_batch_size,
    )


def _views(
    config: ConfigDict,
    images: Sequence[ImageFile],
    training: np.ndarray,
    backbone: Backbone,
) -> tuple[Features, list[Features]]:
    """Returns the features of all images, and each view of the training images."""
    features = _features(config, images, backbone)
    views = [features.take(training)]
    if config.features.second_view:
        images = [images[index] for index in training]
        views.append(_features(config, images, backbone, augmented=True))
    return features, views


def _classes(config: ConfigDict, task: Task) -> Classes:
    gamma = np.where(task.is_unseen, config.gamma.unseen, config.gamma.seen)
    return Classes(*map(jnp.asarray, (task.class_vectors, task.is_unseen, gamma)))


def _score(
    config: ConfigDict,
    task: Task,
    features: Features,
    model: Model,
    params: Params,
    run: RunFolder,
) -> Results:
    classes = _classes(config, task)
    scores = class_scores(
        model,
        params,
        features.take(task.test),
        classes.vectors,
        batch_size=config.train.batch_size,
        precision=config.compute.matmul_precision,
    )
    metrics = zero_shot_metrics(
        scores, task.labels[task.test], task.is_unseen, np.asarray(classes.gamma)
    )
    images, seconds = (sum(x[key] for x in run.log()) for key in ("images", "seconds"))
    return {
        **metrics._asdict(),
        "gamma": config.gamma.unseen - config.gamma.seen,
        "scored_on": "validation" if config.data.validation_fold else "test",
        "epochs": config.train.epochs,
        "train_seconds": seconds,
        "train_images_per_second": images / seconds if seconds else None,
    }


def _fingerprints(
    task: Task, images: Sequence[ImageFile], backbone: Backbone
) -> dict[str, Any]:
    """What a run is made from, apart from where the files lie."""
    return {
        "backbone": backbone.recipe,
        "images": _hash([image.sha256 for image in images]),
        "splits": _hash(task.labels, task.train, task.test),
        "class_vectors": _hash(task.class_vectors),
    }


def _hash(*arrays: npt.ArrayLike) -> str:
    content = b"/".join(np.asarray(array).tobytes() for array in arrays)
    return hashlib.sha256(content).hexdigest()
