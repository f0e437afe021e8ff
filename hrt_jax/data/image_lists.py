"""A task from a list of image files and their labels."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hrt_jax.data.arrays import task_from_arrays
from hrt_jax.data.task import Task
from hrt_jax.errors import InputError


def task_from_images(
    images: Sequence[str | Path],
    labels: ArrayLike,
    class_vectors: ArrayLike,
    **options: Any,
) -> Task:
    """As `task_from_arrays`, and with its options, for files that a backbone reads."""
    if not len(images):
        raise InputError("The list of images is empty. Check their folder.")
    placeholders = np.zeros((len(images), 1))
    task = task_from_arrays(placeholders, labels, class_vectors, **options)
    paths = tuple(Path(image).expanduser().absolute() for image in images)
    return dataclasses.replace(task, images=paths, features=None)
