"""The one record that every data source becomes."""

import dataclasses
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from hrt_jax.errors import InputError

HELD_OUT_SHARE = 0.2  # Of a seen class's images, as in the proposed splits.


@dataclasses.dataclass(frozen=True)
class Task:
    """Images, classes, and which images train and which test.

    `train` and `test` are positions in `images`. Unseen classes occur only in `test`.
    """

    images: tuple[Path, ...]
    labels: Int[np.ndarray, " image"]
    train: Int[np.ndarray, " train_image"]
    test: Int[np.ndarray, " test_image"]
    class_names: tuple[str, ...]
    class_vectors: Float[np.ndarray, "cls attr"]
    is_unseen: Bool[np.ndarray, " cls"]
    attribute_names: tuple[str, ...]
    attribute_phrases: tuple[str, ...]
    """The attributes in plain words, for looking up word vectors."""
    validation_folds: tuple[Int[np.ndarray, " _"], ...] = ()
    """Sets of seen classes, each of which can stand in for the unseen ones."""


def validation_task(task: Task, fold: int, *, seed: int) -> Task:
    """A task made of `task`'s training images and seen classes alone.

    The classes of `fold`, counted from 1, become unseen. A share of each other class's
    images is held out to measure the seen accuracy.
    """
    if not 1 <= fold <= len(task.validation_folds):
        raise InputError(
            f"data.validation_fold is {fold}, but this data set has "
            f"{len(task.validation_folds)} folds. They count from 1; 0 is the test set."
        )
    kept = np.flatnonzero(~task.is_unseen)
    is_unseen = np.isin(kept, task.validation_folds[fold - 1])
    labels = np.searchsorted(kept, task.labels[task.train])
    is_test = is_unseen[labels]
    rng = np.random.default_rng(seed)
    for label in np.flatnonzero(~is_unseen):
        members = rng.permutation(np.flatnonzero(labels == label))
        is_test[members[: round(HELD_OUT_SHARE * len(members))]] = True
    return dataclasses.replace(
        task,
        images=tuple(task.images[index] for index in task.train),
        labels=labels,
        train=np.flatnonzero(~is_test),
        test=np.flatnonzero(is_test),
        class_names=tuple(task.class_names[index] for index in kept),
        class_vectors=task.class_vectors[kept],
        is_unseen=is_unseen,
        validation_folds=(),
    )
