"""Which training images make each batch."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Int

from hrt_jax.features.inputs import read_inputs
from hrt_jax.features.store import Features
from hrt_jax.training.step import Batch


@dataclasses.dataclass(frozen=True)
class Batches:
    """Shuffled batches. Each takes an equal part of its images from each view."""

    views: Sequence[Features]
    labels: Int[np.ndarray, " image"]
    batch_size: int
    seed: int

    @property
    def size(self) -> int:
        return min(self.batch_size, len(self.labels))

    @property
    def steps_per_epoch(self) -> int:
        return len(self.labels) // self.size

    def epoch(self, number: int) -> Iterator[Batch]:
        """Depends on the seed and `number` alone, so a resumed run gets the same."""
        order = np.random.default_rng([self.seed, number]).permutation(len(self.labels))
        order = order[: self.steps_per_epoch * self.size]
        view_of = np.arange(len(order)) % len(self.views)
        for start in range(0, len(order), self.size):
            part = slice(start, start + self.size)
            views = (self.views[view] for view in view_of[part])
            inputs = read_inputs(zip(views, order[part], strict=True))
            yield Batch(inputs, self.labels[order[part]].astype(np.int32))
