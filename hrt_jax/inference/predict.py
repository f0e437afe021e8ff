"""Classifies images with a trained run."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hrt_jax.backbones.pictures import Picture
from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.evaluation.metrics import add_gamma
from hrt_jax.evaluation.probabilities import probabilities
from hrt_jax.inference.candidates import Candidates, candidates
from hrt_jax.inference.reading import Reading, read_grids
from hrt_jax.inference.trained_run import TrainedRun


class Prediction(NamedTuple):
    image: Picture
    """A file's `Path`, or the image or array that was given."""
    classes: list[str]
    """Best first. Empty for an image that cannot be read."""
    probabilities: list[float]
    """Given that it shows one of the classes, so those of all classes sum to 1."""
    fault: str = ""
    """Why it cannot be read."""
    unknown: float | None = None
    """The probability that it shows none of the classes, if the run can tell."""
    adapted: bool = False
    """Whether the other images had a say."""

    @property
    def is_stranger(self) -> bool:
        """Whether it more likely shows none of the classes than one of them."""
        return (self.unknown or 0) >= 0.5


def predict(
    run: TrainedRun,
    images: Images,
    *,
    classes: str | Path | None = None,
    top: int = 5,
    adapt: bool = False,
) -> Iterator[Prediction]:
    """Yields a prediction for each image, and for each one below a folder.

    `classes` is a class table that takes the place of the run's classes. `top=0` keeps
    all of them. With `adapt`, the classes first move towards these images, so each
    answer depends on the other images.
    """
    among, pictures = candidates(run, classes), named_images(images)
    grids = run.stream_grids(pictures)
    readings = read_grids(run, grids, len(pictures), among, adapt=adapt)
    return (
        ranked(run, among, picture, reading, top)
        for picture, reading in zip(pictures, readings, strict=True)
    )


def ranked(
    run: TrainedRun, among: Candidates, image: Picture, reading: Reading | str, top: int
) -> Prediction:
    """An image's `top` classes and their probabilities."""
    if isinstance(reading, str):
        return Prediction(image, [], [], reading)
    lifted = add_gamma(reading.scores, run.gamma, among.is_unseen)
    order = np.argsort(-lifted, kind="stable")[: top or None]
    shares = probabilities(lifted, run.temperatures.among(among.is_unseen))[order]
    return Prediction(
        image,
        [among.names[x] for x in order],
        shares.tolist(),
        unknown=reading.unknown,
        adapted=reading.change is not None,
    )
