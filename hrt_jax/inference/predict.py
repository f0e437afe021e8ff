"""Classifies images with a trained run."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.evaluation.metrics import add_gamma
from hrt_jax.evaluation.probabilities import probabilities
from hrt_jax.evaluation.scoring import Select, class_scores
from hrt_jax.features.inputs import Row
from hrt_jax.inference import new_classes
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.semantics.names import bare_key


class Prediction(NamedTuple):
    image: Path
    classes: list[str]
    """Best first. Empty for an image that cannot be read."""
    probabilities: list[float]
    fault: str = ""
    """Why it cannot be read."""


class Candidates(NamedTuple):
    """The classes to choose among."""

    names: list[str]
    vectors: Float[np.ndarray, "cls attr"]
    is_unseen: Bool[np.ndarray, " cls"]


def predict(
    run: TrainedRun, images: Images, *, classes: str | Path | None = None, top: int = 5
) -> Iterator[Prediction]:
    """Yields a prediction for each image file, and each image below a folder.

    `classes` is a class table that takes the place of the run's classes. `top=0` keeps
    all of them.
    """
    among, paths = candidates(run, classes), named_images(images)
    outputs = run_model(run, run.stream_grids(paths), len(paths), among, class_scores)
    return (
        Prediction(path, [], [], scores)
        if isinstance(scores, str)
        else ranked(run, among, path, scores, top)
        for path, scores in zip(paths, outputs, strict=True)
    )


def candidates(run: TrainedRun, classes: str | Path | None) -> Candidates:
    """The run's classes, or a table's. A row is seen if a seen class has its name."""
    names, is_unseen = run.class_names, run.semantics["is_unseen"]
    if classes is None:
        return Candidates(names, run.semantics["class_vectors"], is_unseen)
    table, vectors = new_classes.read_classes(run.config, run.semantics, classes)
    seen = set(map(bare_key, itertools.compress(names, ~is_unseen)))
    is_new = np.array([bare_key(name) not in seen for name in table.names])
    for index in np.flatnonzero(is_new).tolist():
        if table.is_unseen[index] is False:
            raise table.fault(
                index,
                f"split is seen, but the run saw no class {table.names[index]}. Spell "
                "it as in training, or write unseen.",
            )
    return Candidates(list(table.names), vectors, is_new)


def run_model(
    run: TrainedRun,
    grids: Iterable[Row | str],
    count: int,
    among: Candidates,
    select: Select,
) -> Iterator[Any]:
    """Yields what `select` keeps for each of `count` images, or its fault."""
    scorer = run.scorer(among.vectors, run.batch_size(count), select)
    grids, ahead = itertools.tee(grids)
    rows = (run.regions(x) for x in ahead if isinstance(x, Row))
    outputs = scorer.images(run.params, rows)
    return (next(outputs) if isinstance(grid, Row) else grid for grid in grids)


def ranked(
    run: TrainedRun,
    among: Candidates,
    image: Path,
    scores: Float[np.ndarray, " cls"],
    top: int,
) -> Prediction:
    """An image's `top` classes and probabilities, from its scores before gamma."""
    if not np.isfinite(scores).all():
        return Prediction(image, [], [], "its scores are not finite")
    lifted = add_gamma(scores, run.gamma, among.is_unseen)
    temperature = (
        run.temperatures.unseen if among.is_unseen.all() else run.temperatures.all
    )
    order = np.argsort(-lifted, kind="stable")[: top or None]
    shares = probabilities(lifted, temperature)[order]
    return Prediction(image, [among.names[x] for x in order], shares.tolist())
