"""Fits and scores a group's models on one task."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TypeVar

import jax.numpy as jnp
import numpy as np

from hrt_jax.compute import devices
from hrt_jax.data import Task
from hrt_jax.evaluation.scoring import NOT_FINITE, Scorer
from hrt_jax.evaluation.tally import Tally, TrialTally
from hrt_jax.features.inputs import Features
from hrt_jax.models import Classes, Params
from hrt_jax.semantics.normalization import normalize
from hrt_jax.training.batches import Batches
from hrt_jax.training.group import Group
from hrt_jax.training.loop import Runs, Watch, fit, solve

AnyTally = TypeVar("AnyTally", bound=Tally)
_SCORE_BYTES = 2 << 30  # Of all runs together.


@dataclasses.dataclass(frozen=True, eq=False)
class Learner:
    group: Group
    task: Task
    class_vectors: np.ndarray | None = None
    """In place of the task's, and used as they are."""

    def fit(
        self,
        views: list[Features],
        runs: Runs,
        *,
        epochs: Mapping[int, int],
        watch: Watch | None = None,
    ) -> Params:
        """Trains on `views` of the training images, and returns the stacked weights."""
        group, config, task = self.group, self.group.config, self.task
        kept_bytes = TrialTally.bytes_for(len(task.test), len(task.class_names))
        devices.require_room(len(group), len(group) * kept_bytes, _SCORE_BYTES)
        kept = np.flatnonzero(~task.is_unseen | (config.loss.classes == "all"))
        batches = Batches(
            views,
            np.searchsorted(kept, task.labels[task.train]),
            config.train.batch_size,
            config.data.seed,
            config.train.images_per_class,
            config.train.min_epoch_steps,
        )
        classes = Classes(
            *(jnp.asarray(x[kept]) for x in (self._class_vectors(), task.is_unseen))
        )
        if not group.model.losses:
            return solve(group, batches, classes, runs, epochs=max(epochs.values()))
        return fit(group, batches, classes, runs, epochs=epochs, watch=watch)

    def scorer(
        self, features: Features, runs: Runs, start: Callable[[int], AnyTally]
    ) -> Callable[[Params], dict[int, AnyTally]]:
        """Returns a function from stacked weights to each sound run's tally of scores.

        `start` makes a run's empty tally.
        """
        group = self.group
        joint = Scorer(
            group.joint_model(),
            self._class_vectors(),
            group.config.train.batch_size,
            group.config.compute.matmul_precision,
        )

        def score(params: Params) -> dict[int, AnyTally]:
            tallies = {number: start(number) for number in group.sound(runs)}
            batches = joint.batches((params, group.swept), features)
            for scores in batches if tallies else ():
                for number in list(tallies):
                    if np.isfinite(scores[:, number]).all():
                        tallies[number].add(scores[:, number])
                    else:
                        group.faults[number] = NOT_FINITE
                        del tallies[number]
            return tallies

        return score

    def _class_vectors(self) -> np.ndarray:
        if self.class_vectors is not None:
            return self.class_vectors
        vectors = self.task.class_vectors
        seen = vectors[~self.task.is_unseen]
        return normalize(vectors, seen, self.group.config.semantics)
