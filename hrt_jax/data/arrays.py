"""A task from plain NumPy arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hrt_jax.data.splits import hold_out
from hrt_jax.data.task import FeatureArrays, Task
from hrt_jax.errors import InputError
from hrt_jax.semantics.attributes import Attributes
from hrt_jax.semantics.names import plain_words


def task_from_arrays(
    features: ArrayLike,
    labels: ArrayLike,
    class_vectors: ArrayLike,
    *,
    unseen: ArrayLike | None = None,
    test: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
    attribute_names: Sequence[str] | None = None,
    seed: int = 0,
) -> Task:
    """A task for `train`. A memory map is read, and never copied whole.

    Args:
        features: (image, channel) or (image, region, channel).
        labels: Each image's row in `class_vectors`.
        class_vectors: (class, attribute), used as they are.
        unseen: Classes, as numbers or a mask. Those without images are unseen too.
        test: The seen classes' test images, as numbers or a mask. By default `seed`
            draws a fifth of each class. Images of unseen classes are always tested on.
        groups: A value for each image. Within a class, equal ones stay on one side of
            every split that is drawn.
    """
    features, labels = np.asarray(features), np.asarray(labels)
    class_vectors = np.asarray(class_vectors, np.float32)
    _require(
        features.ndim in (2, 3) and features.size > 0 and features.dtype.kind in "fiub",
        f"features are {features.dtype} {features.shape}, but must be numbers of shape "
        "(image, channel) or (image, region, channel). Put channels last, and flatten "
        "a grid into regions",
    )
    _require(
        class_vectors.ndim == 2 and class_vectors.size > 0,
        f"class_vectors have shape {class_vectors.shape}, not (class, attribute)",
    )
    count, (num_classes, width) = len(features), class_vectors.shape
    groups = None if groups is None else np.asarray(groups)
    for name, values, length, each in [
        ("labels", labels, count, "image"),
        ("groups", groups, count, "image"),
        ("class_names", class_names, num_classes, "row of class_vectors"),
        ("attribute_names", attribute_names, width, "column of class_vectors"),
    ]:
        shape = np.asarray(values).shape
        _require(
            values is None or shape == (length,),
            f"{name} have shape {shape}, not ({length},): one for each {each}",
        )
    is_unseen = ~_mask("labels", labels, num_classes, allow_mask=False)
    if unseen is not None:
        is_unseen |= _mask("unseen", np.asarray(unseen), num_classes)
    labels = labels.astype(np.int64)
    if groups is not None:
        groups = np.unique(groups.astype(str), return_inverse=True)[1]
    spare = None
    if test is None:
        train, tested = hold_out(labels, is_unseen, groups, seed=seed)
        spare = tested[~is_unseen[labels[tested]]]
    else:
        is_test = is_unseen[labels] | _mask("test", np.asarray(test), count)
        train, tested = np.flatnonzero(~is_test), np.flatnonzero(is_test)
        is_unseen = ~_mask("labels", labels[train], num_classes, allow_mask=False)
    _require(np.sum(~is_unseen) > 1, "Training needs images of two seen classes")

    attributes = Attributes.numbered(width)
    if attribute_names is not None:
        names = tuple(map(str, attribute_names))
        attributes = Attributes(names, tuple(map(plain_words, names)))
    return Task(
        images=tuple(range(count)),
        labels=labels,
        train=train,
        test=tested,
        class_names=tuple(
            map(str, range(num_classes) if class_names is None else class_names)
        ),
        class_vectors=class_vectors,
        is_unseen=is_unseen,
        attributes=attributes,
        groups=groups,
        spare=spare,
        features=FeatureArrays(features[:, None] if features.ndim == 2 else features),
    )


def _mask(
    name: str, values: np.ndarray, count: int, allow_mask: bool = True
) -> np.ndarray:
    if allow_mask and values.shape == (count,) and np.isin(values, (0, 1)).all():
        return values.astype(bool)
    _require(
        not values.size
        or (values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < count),
        f"{name} must be whole numbers from 0 to {count - 1}"
        + (f", or a mask of length {count}" if allow_mask else ""),
    )
    return np.isin(np.arange(count), values)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(f"{message}.")
