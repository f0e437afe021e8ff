"""The blend's trials. In each, some seen classes play the unseen."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hrt_jax.data import Task
from hrt_jax.data.splits import hold_out, members_of, validation_folds, without_copies
from hrt_jax.evaluation.likeness import MeanPhotos
from hrt_jax.evaluation.strangers import Tried
from hrt_jax.models.blend.channels import Evidence
from hrt_jax.models.blend.views import Photos, Views

# A sample of this size settles a dozen weights, and keeps larger sets' cost linear.
MAX_CLASSES, MAX_PHOTOS, MAX_SCORED = 400, 12_000, 1500

Key = tuple[str, str]


def trial_tasks(task: Task, *, seed: int) -> Iterator[Task]:
    """For each fold, `task` with some of its training images as the test images."""
    rng = np.random.default_rng(seed)
    task = _sample(task, rng)
    seen, labels = np.flatnonzero(~task.is_unseen), task.labels[task.train]
    groups = None if task.groups is None else task.groups[task.train]
    folds = validation_folds(task, seed=seed)
    for number, fold in enumerate(seen[:, None] if len(seen) == 2 else folds):
        is_unseen = task.is_unseen | np.isin(np.arange(len(task.is_unseen)), fold)
        train, test = hold_out(
            labels, is_unseen, groups, seed=seed + number, at_least=1
        )
        trial = without_copies(
            dataclasses.replace(
                task,
                train=task.train[train],
                test=task.train[test],
                is_unseen=is_unseen,
            )
        )
        yield dataclasses.replace(
            trial, test=np.sort(rng.permutation(trial.test)[:MAX_SCORED])
        )


def _sample(task: Task, rng: np.random.Generator) -> Task:
    seen = np.flatnonzero(~task.is_unseen)
    if len(seen) > MAX_CLASSES:
        seen = rng.permutation(seen)[:MAX_CLASSES]
        is_unseen = ~np.isin(np.arange(len(task.is_unseen)), seen)
        task = dataclasses.replace(task, is_unseen=is_unseen, validation_folds=())
    members = members_of(task.labels[task.train], len(task.is_unseen))
    most = MAX_PHOTOS // len(seen)
    kept = np.concatenate([rng.permutation(members[x])[:most] for x in seen])
    return dataclasses.replace(task, train=task.train[np.sort(kept)])


class Scored(NamedTuple):
    """Held-out images, as each channel scores them."""

    channels: Float[np.ndarray, "image cls channel"]
    labels: Int[np.ndarray, " image"]
    is_unseen: Bool[np.ndarray, " cls"]

    def among(self, classes: Bool[np.ndarray, " cls"]) -> "Scored":
        """Only these classes, and their images."""
        rows, kept = classes[self.labels], np.flatnonzero(classes)
        labels = np.searchsorted(kept, self.labels[rows])
        return Scored(self.channels[rows][:, kept], labels, self.is_unseen[kept])


@dataclasses.dataclass(eq=False)
class Trial:
    task: Task
    evidence: Evidence
    """With the photos of the trial's training images."""
    views: Views
    """Of its test images."""
    attributes: np.ndarray | None = None
    """Their attribute scores, where the attention was trained."""

    @property
    def held_out(self) -> np.ndarray:
        """The classes that play the unseen."""
        return self._classes[self.task.is_unseen[self._classes]]

    def score(self, keys: list[Key]) -> Scored:
        """Scores by these channels. One that the trial lacks gives 0."""
        classes, views = self._classes, self.views._asdict()
        views["attributes"] = self.attributes
        scores = np.zeros((len(self.task.test), len(classes), len(keys)), np.float32)
        for channel in self.evidence.channels(self.evidence.own_classes.take(classes)):
            if (key := (channel.source, channel.name)) in keys:
                own = channel.offsets
                if channel.keys is not None:
                    own = views[channel.view] @ channel.keys.T + own
                scores[..., keys.index(key)] = channel.gate * own
        labels = np.searchsorted(classes, self.task.labels[self.task.test])
        return Scored(scores, labels, self.task.is_unseen[classes])

    def tried(self, scored: Scored, weights: np.ndarray) -> Tried:
        """For telling strangers, from what `score` gave."""
        means, _, counts = self.evidence.photos
        cues = MeanPhotos.of(means, counts).cues(
            scored.channels @ weights,
            self.views.whitened,
            self._classes,
            reads_text=bool(self.evidence.matched),
        )
        return Tried(cues, scored.labels, scored.is_unseen)

    def with_one_photo(self) -> "Trial":
        """Each held-out class gets one of its images, whose group is not tested."""
        task, labels = self.task, self.task.labels[self.task.test]
        groups = task.test if task.groups is None else task.groups[task.test]
        classes, firsts = np.unique(labels, return_index=True)
        classes, firsts = (x[task.is_unseen[classes]] for x in (classes, firsts))
        photos = Photos(*map(np.copy, self.evidence.photos))
        photos.whitened[classes], photos.joint[classes] = (
            x[firsts] for x in self.views
        )
        photos.counts[classes] = 1
        given = np.zeros(len(task.is_unseen), groups.dtype)
        given[classes] = groups[firsts]
        rest = ~task.is_unseen[labels] | (groups != given[labels])
        return Trial(
            dataclasses.replace(task, test=task.test[rest]),
            dataclasses.replace(self.evidence, photos=photos),
            Views(*(x[rest] for x in self.views)),
            None if self.attributes is None else self.attributes[rest],
        )

    @functools.cached_property
    def _classes(self) -> np.ndarray:
        labels = self.task.labels
        return np.union1d(labels[self.task.train], labels[self.task.test])
