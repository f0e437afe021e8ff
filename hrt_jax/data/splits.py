"""Holds out images and classes: for testing, and for validation."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Int

from hrt_jax.data.task import Task
from hrt_jax.errors import InputError

HELD_OUT_SHARE = 0.2  # Of a seen class's images, as in the proposed splits.
NUM_FOLDS = 4


def hold_out(
    labels: Int[np.ndarray, " image"],
    is_unseen: Bool[np.ndarray, " cls"],
    groups: Int[np.ndarray, " image"] | None,
    *,
    seed: int,
    at_least: int = 0,
) -> tuple[Int[np.ndarray, " train_image"], Int[np.ndarray, " test_image"]]:
    """Train and test indices. Test has all unseen images, and a fifth of the seen.

    Groups stay together. The draw does not depend on the unseen classes' images. A
    class gives `at_least` images if it can still train.
    """
    is_test = is_unseen[labels]
    rng = np.random.default_rng(seed)
    for label, members in enumerate(members_of(labels, len(is_unseen))):
        if not is_unseen[label]:
            own = members if groups is None else groups[members]
            _, group_of, sizes = np.unique(own, return_inverse=True, return_counts=True)
            is_test[members] = _pick_groups(sizes, rng, at_least)[group_of]
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def without_copies(task: Task) -> Task:
    """Removes duplicates, so that no photo is in both the training and the test set.

    The training copy is dropped, unless the test copy is of an unseen class. Then that
    one is, since unseen classes must not change the training set.
    """
    if (photos := task.photos) is None:
        return task
    is_new = task.is_unseen[task.labels[task.test]]
    train = task.train[~np.isin(photos[task.train], photos[task.test[~is_new]])]
    test = task.test[~np.isin(photos[task.test], photos[train])]
    return dataclasses.replace(task, train=train, test=test)


def with_spare_images(task: Task) -> Task:
    """A task that also trains on the test images that were drawn, if there are any."""
    if task.spare is None or not len(task.spare):
        return task
    train, test = (
        np.union1d(task.train, task.spare),
        np.setdiff1d(task.test, task.spare),
    )
    return without_copies(dataclasses.replace(task, train=train, test=test, spare=None))


def members_of(labels: Int[np.ndarray, " image"], count: int = 0) -> list[np.ndarray]:
    """For each label, the sorted indices of its images."""
    ends = np.bincount(labels, minlength=count).cumsum()
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


def by_turns(labels: Int[np.ndarray, " image"]) -> Int[np.ndarray, " image"]:
    """An order of the images in which the classes take turns, each drawing by lot."""
    order, turns = (
        np.random.default_rng(0).permutation(len(labels)),
        np.empty_like(labels),
    )
    for members in members_of(labels[order]):
        turns[members] = np.arange(len(members))
    return order[np.argsort(turns, kind="stable")]


def _pick_groups(
    sizes: np.ndarray, rng: np.random.Generator, at_least: int
) -> np.ndarray:
    is_picked = np.zeros(len(sizes), bool)
    room = wanted = max(
        round(HELD_OUT_SHARE * sizes.sum()), min(at_least, sizes.sum() - 1)
    )
    order = rng.permutation(len(sizes))
    for group in order:
        if sizes[group] <= room:
            is_picked[group] = True
            room -= sizes[group]
    if wanted and not is_picked.any() and len(sizes) > 1:
        is_picked[order[sizes[order].argmin()]] = True
    return is_picked


def validation_folds(task: Task, *, seed: int) -> tuple[np.ndarray, ...]:
    """Each fold's class indices: the data set's own, or up to four random folds.

    A fold has two classes or more, except that three seen classes give three of one.
    """
    if task.validation_folds:
        return task.validation_folds
    seen = np.random.default_rng(seed).permutation(np.flatnonzero(~task.is_unseen))
    if len(seen) < 3:
        return ()
    count = min(NUM_FOLDS, len(seen) // 2) if len(seen) > 3 else 3
    return tuple(np.array_split(seen, count))


def validation_task(task: Task, fold: int, *, seed: int) -> Task:
    """A task made of `task`'s training images, in order, and its seen classes alone.

    The classes of `fold`, counted from 1, become unseen. A share of each other class's
    images is held out to measure the seen accuracy.
    """
    folds = validation_folds(task, seed=seed)
    if not 1 <= fold <= len(folds):
        raise InputError(
            f"data.validation_fold is {fold}, but this data set has {len(folds)} "
            "folds. They count from 1; 0 is the test set."
        )
    kept = np.flatnonzero(~task.is_unseen)
    is_unseen = np.isin(kept, folds[fold - 1])
    labels = np.searchsorted(kept, task.labels[task.train])
    groups = None if task.groups is None else task.groups[task.train]
    train, test = hold_out(labels, is_unseen, groups, seed=seed)
    names = tuple(task.class_names[index] for index in kept)
    vectors, attributes = task.class_vectors[kept], task.attributes
    if attributes.refit:
        vectors, transform = attributes.refit(names, ~is_unseen)
        attributes = attributes._replace(transform=transform)
    trial = dataclasses.replace(
        task,
        images=tuple(task.images[index] for index in task.train),
        labels=labels,
        train=train,
        test=test,
        class_names=names,
        class_vectors=vectors,
        attributes=attributes,
        is_unseen=is_unseen,
        validation_folds=(),
        spare=None,
        groups=groups,
        photos=None if task.photos is None else task.photos[task.train],
    )
    return without_copies(trial)
