"""Which training images make each batch."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Int

from hrt_jax.data.splits import members_of
from hrt_jax.features.inputs import Features
from hrt_jax.training.step import Batch


@dataclasses.dataclass(frozen=True)
class Batches:
    """Random batches. Each takes an equal part of its images from each view."""

    views: Sequence[Features]
    labels: Int[np.ndarray, " image"]
    batch_size: int
    seed: int
    images_per_class: int = 0
    """Above 0, a batch has this many images of each of some classes."""
    min_steps: int = 0

    @functools.cached_property
    def size(self) -> int:
        if not self.images_per_class:
            return min(self.batch_size, len(self.labels))
        classes = min(self.batch_size // self.images_per_class, len(self._members))
        return max(classes, 1) * self.images_per_class

    @property
    def steps_per_epoch(self) -> int:
        return max(len(self.labels) // self.size, self.min_steps, 1)

    @functools.cached_property
    def pool(self) -> Features:
        """The features of all views, one view after the other."""
        count = len(self.labels)
        rows = np.arange(count * len(self.views))
        return Features(lambda row: self.views[row // count][row % count], rows)

    def rows(self, epoch: int) -> Int[np.ndarray, "step batch"]:
        """The pool's rows for each step. Only the seed and `epoch` decide them."""
        rng = np.random.default_rng([self.seed, epoch])
        draws = self._balanced(rng) if self.images_per_class else self._shuffled(rng)
        images = np.stack(list(itertools.islice(draws, self.steps_per_epoch)))
        views = np.arange(images.size).reshape(images.shape) % len(self.views)
        return views * len(self.labels) + images

    def labels_of(self, rows: np.ndarray) -> np.ndarray:
        return self.labels[rows % len(self.labels)].astype(np.int32)

    def read(self, rows: Int[np.ndarray, " batch"]) -> Batch:
        return Batch(self.pool.inputs(rows), self.labels_of(rows))

    def example(self) -> Batch:
        """A batch of one image, from which the weights take their shapes."""
        return self.read(np.zeros(1, int))

    @functools.cached_property
    def _members(self) -> list[np.ndarray]:
        return [members for members in members_of(self.labels) if len(members)]

    def _shuffled(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            order = rng.permutation(len(self.labels))
            yield from order[: len(order) - len(order) % self.size].reshape(
                -1, self.size
            )

    def _balanced(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        each = self.images_per_class
        while True:
            chosen = rng.choice(len(self._members), self.size // each, replace=False)
            classes = (self._members[index] for index in chosen)
            yield np.concatenate([rng.choice(x, each, len(x) < each) for x in classes])
