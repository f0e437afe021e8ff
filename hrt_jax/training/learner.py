"""A config's model, put to work on a task."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from hrt_jax.data import Task
from hrt_jax.evaluation.scoring import scorer
from hrt_jax.features.inputs import Features
from hrt_jax.models import Classes, Model, Params
from hrt_jax.semantics.normalization import normalize
from hrt_jax.training.batches import Batches
from hrt_jax.training.loop import fit, solve
from hrt_jax.training.run_folder import RunFolder


@dataclasses.dataclass(frozen=True, eq=False)
class Learner:
    config: ConfigDict
    model: Model
    task: Task

    def fit(
        self,
        views: list[Features],
        run: RunFolder,
        *,
        epochs: int | None = None,
        watch: Callable[[Params], float] | None = None,
    ) -> Params:
        """`views` are those of the training images. The options are `loop.fit`'s."""
        config, task = self.config, self.task
        gamma = np.where(task.is_unseen, config.gamma.unseen, config.gamma.seen)
        kept = np.flatnonzero(~task.is_unseen | (config.loss.classes == "all"))
        columns = (self._class_vectors(), task.is_unseen, gamma)
        batches = Batches(
            views,
            np.searchsorted(kept, task.labels[task.train]),
            config.train.batch_size,
            config.data.seed,
            config.train.images_per_class,
            config.train.min_epoch_steps,
        )
        classes = Classes(*(jnp.asarray(column[kept]) for column in columns))
        if not self.model.losses:
            epochs = epochs or config.train.epochs
            return solve(self.model, batches, classes, run, epochs=epochs)
        return fit(
            config, self.model, batches, classes, run, epochs=epochs, watch=watch
        )

    def scorer(self, features: Features) -> Callable[[Params], np.ndarray]:
        return scorer(self.config, self.model, features, self._class_vectors())

    def _class_vectors(self) -> np.ndarray:
        vectors = self.task.class_vectors
        seen = vectors[~self.task.is_unseen]
        return normalize(vectors, seen, self.config.semantics)
