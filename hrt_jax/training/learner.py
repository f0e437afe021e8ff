"""A config's model, put to work on a task."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hrt_jax.data import Task
from hrt_jax.evaluation.scoring import class_scores
from hrt_jax.features.inputs import Features, stack_inputs
from hrt_jax.models import Classes, Model, Params
from hrt_jax.training.batches import Batches
from hrt_jax.training.loop import fit
from hrt_jax.training.run_folder import RunFolder


@dataclasses.dataclass(frozen=True, eq=False)
class Learner:
    config: ConfigDict
    model: Model
    task: Task

    def fit(self, views: list[Features], run: RunFolder) -> Params:
        """`views` are those of the training images."""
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
        return fit(config, self.model, batches, classes, run)

    def restore(self, features: Features, run: RunFolder) -> Params:
        example = (stack_inputs([features[0]]), self.task.class_vectors)
        shapes = jax.eval_shape(self.model.init, jax.random.key(0), *example)
        return run.checkpoints.restore("params", shapes)

    def test_scores(
        self, params: Params, features: Features
    ) -> Float[np.ndarray, "test_image cls"]:
        """`features` are those of all the task's images."""
        return class_scores(
            self.model,
            params,
            features.take(self.task.test),
            jnp.asarray(self._class_vectors()),
            batch_size=self.config.train.batch_size,
            precision=self.config.compute.matmul_precision,
        )

    def _class_vectors(self) -> np.ndarray:
        vectors = self.task.class_vectors
        if not self.config.semantics.centre:
            return vectors
        seen = vectors[~self.task.is_unseen]
        return (vectors - seen.mean(axis=0)) / (seen.var(axis=0).sum() ** 0.5 or 1)
