"""The train/test split of a user's image folder."""

import dataclasses
import functools
import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from hrt_jax.data.copies import file_digests, joined, photo_numbers
from hrt_jax.data.splits import hold_out, without_copies
from hrt_jax.data.task import Task
from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note

_HELD_OUT = (
    "test|tests|testing|val|valid|validation|dev|eval|evaluation|unseen|"
    "hold ?out|held ?out"
)
_TRAINING = "train|training|trainval"
# Words that may be joined to those, as in `testset` and `Training images`.
FILLER = "set|split|data|dataset|images?|imgs?|photos?|pics|pictures"


class Placed(NamedTuple):
    path: Path
    below: tuple[str, ...]
    """The parts of its path below its class's folder."""
    in_test_part: bool = False
    """Whether it is in a test set that the user gave for all classes."""

    @property
    def is_held_out(self) -> bool:
        return self.in_test_part or any(map(holds_out, self.below[:-1]))

    @property
    def burst(self) -> str:
        """Its group in a split: the subfolder that it is in, or else its own name."""
        depth = [*map(_names_a_split, self.below[:-1]), False].index(False)
        return "/" * self.in_test_part + "/".join(self.below[: depth + 1])


@functools.lru_cache(maxsize=1 << 12)
def holds_out(folder_name: str) -> bool:
    """Whether a folder's name marks test images, as `crow_test` and `Test June` do."""
    return bool(re.search(rf"\b({_HELD_OUT})({FILLER})?\b", words_of(folder_name)))


def split(task: Task, images: Sequence[Placed], source: str, *, seed: int) -> Task:
    """Tests on held-out images or, without a test part, on a share of other classes."""
    labels = task.labels
    photos = photo_numbers(task.images, labels, source)
    groups = _groups(labels, (image.burst for image in images), photos.tolist())
    is_test = np.array([image.is_held_out for image in images])
    folders = dict.fromkeys(x for image in images for x in image.below[:-1])
    if held_out := listing(filter(holds_out, folders)):
        note(f"Testing, and not training, on the subfolders named {held_out}")
    is_drawn = ~np.isin(labels, labels[is_test])
    is_drawn &= not any(image.in_test_part for image in images)
    drawn = hold_out(labels, task.is_unseen, groups, seed=seed)[1]
    spare = drawn[is_drawn[drawn] & ~task.is_unseen[labels[drawn]]]
    is_test[spare] = True
    is_test |= task.is_unseen[labels]
    train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    task = dataclasses.replace(task, train=train, test=test, spare=spare)
    task = without_copies(dataclasses.replace(task, groups=groups, photos=photos))
    _report(task, photos)
    return task


def split_as_in_format_2(task: Task, images: Sequence[Placed], *, seed: int) -> Task:
    """The split of run format 2, which ignored near copies and subfolders' names."""
    bursts = (image.below[0] for image in images)
    groups = _groups(task.labels, bursts, file_digests(task.images))
    train, test = hold_out(task.labels, task.is_unseen, groups, seed=seed)
    return dataclasses.replace(task, train=train, test=test, groups=groups)


@functools.lru_cache(maxsize=1 << 12)
def _names_a_split(folder_name: str) -> bool:
    """Whether a folder is named for a split: `train` is, `Train station` is not."""
    is_training = re.fullmatch(rf"({_TRAINING}) ?({FILLER})?", words_of(folder_name))
    return bool(is_training) or holds_out(folder_name)


def words_of(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return " ".join(re.findall(r"[^\W\d_]+", spaced))


def _groups(
    labels: Int[np.ndarray, " image"], *keys: Iterable[Hashable]
) -> Int[np.ndarray, " image"]:
    """A group id per image, shared within a class by images equal in any of `keys`."""
    pairs = []
    for own in keys:
        first: dict[Hashable, int] = {}
        places = enumerate(zip(labels.tolist(), own, strict=True))
        pairs += [(index, first.setdefault(place, index)) for index, place in places]
    return joined(np.array(pairs), len(labels))


def _report(task: Task, photos: np.ndarray) -> None:
    """Notes duplicates and untested classes. Raises if a seen class cannot train."""
    labels, names = task.labels, task.class_names
    if len(empty := np.setdiff1d(np.flatnonzero(~task.is_unseen), labels[task.train])):
        raise InputError(
            "Every training image of these classes is a copy of a test image: "
            f"{listing(names[x] for x in empty)}. Delete the copies, or add images."
        )
    firsts = np.unique(photos, return_index=True)[1][photos]
    if len(conflicts := np.flatnonzero(labels != labels[firsts])):
        pairs = (f"{task.images[firsts[x]]} = {task.images[x]}" for x in conflicts)
        note(f"The same image is in two classes: {listing(pairs, len(conflicts))}")
    used = np.union1d(task.train, task.test)
    if len(unused := np.setdiff1d(np.arange(len(labels)), used)):
        paths = listing((str(task.images[x]) for x in unused), len(unused))
        note(f"Leaving out copies, so that no photo both trains and tests: {paths}")
    if len(untested := np.setdiff1d(labels[task.train], labels[task.test])):
        note(
            "No image is tested of classes that a test part lacks, or with under three "
            "different photos, or all in one subfolder: "
            + listing(names[x] for x in untested)
        )
