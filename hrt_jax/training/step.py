"""One gradient step, for any model."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Int
from ml_collections import ConfigDict

from hrt_jax.models import Classes, Inputs, Model, Params
from hrt_jax.models.records import STATISTICS
from hrt_jax.training.optimizers import build_optimizer


class State(NamedTuple):
    params: Params
    optimizer: Any

    def trained(self) -> "State":
        """This state without the statistics, which get no gradient."""
        weights = {x: y for x, y in self.params.items() if x != STATISTICS}
        return self._replace(params=weights)


class Batch(NamedTuple):
    inputs: Inputs
    labels: Int[ArrayLike, " batch"]


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """Pure functions that start and advance training. The config may hold tracers."""

    model: Model
    config: ConfigDict
    steps_per_epoch: int

    def init(self, key: Array, batch: Batch, classes: Classes) -> State:
        """The initial weights and optimiser state. The caller adds any statistics."""
        params = self.model.init(key, batch.inputs, classes.vectors)
        return State(params, self._optimizer.init(params))

    def loss(
        self, params: Params, batch: Batch, classes: Classes
    ) -> tuple[Array, dict[str, Array]]:
        """Returns the weighted total, and the terms with that total as `loss`."""
        assert self.model.losses
        embedded = self.model.embed(params, classes.vectors)
        outputs = self.model.apply(params, batch.inputs, embedded)
        terms = self.model.losses(outputs, jnp.asarray(batch.labels), classes)
        total: Any = sum(self.config.loss.weights[x] * y for x, y in terms.items())
        return total, {"loss": total, **terms}

    def step(
        self, state: State, batch: Batch, classes: Classes
    ) -> tuple[State, dict[str, Array]]:
        trained = state.trained().params
        grads, losses = jax.grad(
            lambda x: self.loss(state.params | x, batch, classes), has_aux=True
        )(trained)
        updates, optimizer = self._optimizer.update(grads, state.optimizer, trained)
        moved = optax.apply_updates(trained, updates).items()
        params = state.params | {x: y for x, y in moved if x not in self.model.frozen}
        return State(params, optimizer), losses

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        return build_optimizer(self.config.train, self.steps_per_epoch)
