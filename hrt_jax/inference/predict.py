"""Classifies images with a trained run."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.evaluation.metrics import add_gamma
from hrt_jax.evaluation.probabilities import probabilities
from hrt_jax.evaluation.scoring import Select, class_scores
from hrt_jax.features.inputs import Row
from hrt_jax.inference.candidates import Candidates, candidates
from hrt_jax.inference.trained_run import TrainedRun


class Prediction(NamedTuple):
    image: Path
    classes: list[str]
    """Best first. Empty for an image that cannot be read."""
    probabilities: list[float]
    fault: str = ""
    """Why it cannot be read."""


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
