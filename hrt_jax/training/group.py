"""Runs that differ in numbers alone, and so can share one compiled step."""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from ml_collections import ConfigDict

from hrt_jax.compute.chunks import chunk_for, map_chunks, vmap_items
from hrt_jax.config import flatten
from hrt_jax.models import Inputs, Model, Params
from hrt_jax.routing import Capped

Settings = dict[str, ArrayLike]

# These are data even for one run, so that its compiled step serves the next.
_ALWAYS_DATA = ("train.learning_rate", "train.weight_decay", "loss.weights.")
_ITERATIONS = ("model.em_iterations", "model.inverted_iterations")
# A model may do arithmetic with these, but must not branch on them.
_DATA = (
    *_ALWAYS_DATA,
    *_ITERATIONS,
    *("train.rate_scales.", "train.decay_scales.", "gamma.seen", "gamma.unseen"),
    *("model.agreement_scale", "model.em_inverse_temperature", "model.s2ga.margin"),
    *("model.plus.attention_scale", "model.prototypes.scale"),
    *("model.prototypes.novelty", "model.init.parent_bias"),
    "model.init.pose_bias_scale",
)
_LIGHT = 100_000  # Features of an image, with which several runs fit in a CPU's cache.


def group_key(config: ConfigDict) -> Hashable:
    """Equal for configs that can be in one group."""
    fields = flatten(config).items()
    fixed = [(x, y) for x, y in fields if x != "seed" and not x.startswith(_DATA)]
    # With a single pass, HRT+ has no weights for routing.
    is_plain = config.model.name == "hrt_plus" and config.model.inverted_iterations == 1
    return (*fixed, is_plain)


class _JointOutputs(NamedTuple):
    class_scores: Float[Array, "batch run cls"]


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """Its runs are known by number. A plain `train` is a group of one."""

    configs: Sequence[ConfigDict]
    build: Callable[[ConfigDict], Model]
    faults: dict[int, str] = dataclasses.field(default_factory=dict)
    """Why some runs have stopped. The others go on."""

    def __len__(self) -> int:
        return len(self.configs)

    @property
    def config(self) -> ConfigDict:
        """For the fields that the runs share."""
        return self.configs[0]

    @functools.cached_property
    def model(self) -> Model:
        """Likewise."""
        return self.build(self.config)

    @functools.cached_property
    def settings(self) -> dict[str, np.ndarray]:
        """The fields that enter as data, with a value for each run."""
        rows = [flatten(config) for config in self.configs]
        columns = {x: [row[x] for row in rows] for x in rows[0] if x.startswith(_DATA)}
        return {
            field: np.array(values, np.int32 if field in _ITERATIONS else np.float32)
            for field, values in columns.items()
            if field.startswith(_ALWAYS_DATA) or len(set(values)) > 1
        }

    def config_with(self, settings: Settings) -> ConfigDict:
        """A config that holds one run's settings, which may be traced."""
        capped = {
            field: Capped(settings[field], int(self.settings[field].max()))
            for field in _ITERATIONS
            if field in settings
        }
        config = copy.deepcopy(self.config)
        with config.ignore_type():
            config.update_from_flattened_dict({**settings, **capped})
        return config

    def map_chunks(
        self, function: Callable[..., Any], inputs: Inputs, *runs: Any
    ) -> Any:
        """`function(*runs)`, for as many at a time as suit the device and `inputs`."""
        # Runs that stop early would go on costing time beside those that do not.
        is_light = (
            math.prod(inputs.regions.shape[1:]) <= _LIGHT
            and not self.config.train.patience
        )
        count = len(jax.tree.leaves(runs)[0])
        on_cpu = max(x for x in (1, 2, 3, 4) if count % x == 0) if is_light else 1
        size = self.config.compute.runs_per_chunk or chunk_for(on_cpu)
        return map_chunks(function, *runs, chunk_size=size)

    def joint_model(self) -> Model:
        """Scores for all runs. Its weights are their stacked weights and `settings`."""

        def embed(runs: tuple[Params, Settings], class_vectors: Array) -> Any:
            def one(params: Params, settings: Settings) -> Any:
                model = self.build(self.config_with(settings))
                return model.embed(params, class_vectors)

            return vmap_items(one)(*runs)

        def apply(runs: tuple[Params, Settings], inputs: Inputs, embedded: Any) -> Any:
            def one(params: Params, settings: Settings, classes: Any) -> Array:
                model = self.build(self.config_with(settings))
                return model.apply(params, inputs, classes).class_scores

            scores = self.map_chunks(vmap_items(one), inputs, *runs, embedded)
            return _JointOutputs(scores.swapaxes(0, 1))

        return self.model._replace(embed=embed, apply=apply)


def stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def member(stacked: Any, number: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[number, ...], stacked)
