"""Trains HRT+'s attention as one of the blend's sources."""

import copy
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hrt_jax.data import Task
from hrt_jax.errors import InputError
from hrt_jax.evaluation.scoring import Scorer
from hrt_jax.features.inputs import Features
from hrt_jax.models import Params
from hrt_jax.models.hrt_plus.attention import lift
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.training.group import Group, member
from hrt_jax.training.hooks import Hook
from hrt_jax.training.learner import Learner


class Diverged(InputError):
    pass


class Attention(NamedTuple):
    group: Group
    attributes: Float[np.ndarray, "cls attr"]
    features: Features
    """Of all images."""
    scorer: Scorer

    @classmethod
    def of(
        cls,
        config: ConfigDict,
        attributes: np.ndarray,
        features: Features,
        on_epoch: Hook | None,
    ) -> "Attention":
        config = copy.deepcopy(config)
        config.model.name, config.loss.classes = "attention", "seen"
        group = Group([config], np.empty((attributes.shape[1], 0)), on_epoch)
        scorer = Scorer(
            group.model,
            attributes[:1],
            config.train.batch_size,
            config.compute.matmul_precision,
            lambda outputs, _: lift(outputs.attribute_scores),
        )
        return cls(group, attributes, features, scorer)

    def train(self, task: Task, folder: RunFolder) -> Params:
        """Its weights after the task's training images. It continues in `folder`."""
        learner = Learner(self.group, task, self.attributes)
        params = learner.fit(
            [self.features.take(task.train)],
            {0: folder},
            epochs={0: self.group.config.train.epochs},
        )
        if self.group.faults:
            raise Diverged(self.group.faults[0])
        return member(params, 0)

    def scores(self, task: Task, folder: RunFolder) -> Float[np.ndarray, "image _"]:
        """Trains it, and returns the attribute scores of the task's test images."""
        batches = self.scorer.batches(
            self.train(task, folder), self.features.take(task.test)
        )
        return np.concatenate(list(batches))
