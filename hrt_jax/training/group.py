"""Runs that differ in numbers alone, and so can share one compiled step."""

import copy
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from ml_collections import ConfigDict

from hrt_jax.compute.chunks import chunk_for, map_chunks, vmap_items
from hrt_jax.config.effective import without_other_models
from hrt_jax.config.fields import all_fields
from hrt_jax.errors import InputError
from hrt_jax.models import MODELS, Inputs, Model, Params, Scores, family_of
from hrt_jax.routing import Capped
from hrt_jax.settings import flatten
from hrt_jax.training.hooks import Hook

Swept = dict[str, ArrayLike]
"""One run's values of the fields that enter the compiled step as arrays."""
T = TypeVar("T")

# These are arrays even for one run, so that its compiled step serves the next.
_ALWAYS_TRACED = ("train.learning_rate", "train.weight_decay", "loss.weights.")
_LIGHT = 100_000  # Features of an image, with which several runs fit in a CPU's cache.


def group_key(config: ConfigDict) -> Hashable:
    """Equal for configs that can be in one group."""
    family, settings = family_of(config), all_fields()
    fields = flatten(config).items()
    fixed = [(x, y) for x, y in fields if x != "seed" and not settings[x].traced]
    return (*fixed, family and family.structure(config))


class Group:
    """Runs that train together, numbered as in `configs`. One run is a group too."""

    def __init__(
        self,
        configs: Sequence[ConfigDict],
        attribute_vectors: Float[np.ndarray, "attr word"],
        on_epoch: Hook | None = None,
    ):
        self.configs = [without_other_models(config) for config in configs]
        self.config = self.configs[0]
        """For the fields that the runs share."""
        self.on_epoch, self._attribute_vectors = on_epoch, attribute_vectors
        self.faults: dict[int, str] = {}
        """Why some runs have stopped. The others go on."""
        self.model = self.build(self.config)

        rows = [flatten(config) for config in self.configs]
        self.swept: dict[str, np.ndarray] = {}
        """The fields that enter the step as arrays, with a value for each run."""
        for field in (x for x, setting in all_fields().items() if setting.traced):
            values = [row[field] for row in rows]
            if field.startswith(_ALWAYS_TRACED) or len(set(values)) > 1:
                is_count = isinstance(values[0], int)
                self.swept[field] = np.array(values, "int32" if is_count else "float32")

    def __len__(self) -> int:
        return len(self.configs)

    def build(self, config: ConfigDict) -> Model:
        return MODELS[config.model.name](config, self._attribute_vectors)

    def sound(self, runs: Mapping[int, T]) -> dict[int, T]:
        """Those of `runs` that have no fault."""
        return {x: run for x, run in runs.items() if x not in self.faults}

    def config_with(self, swept: Swept) -> ConfigDict:
        """A config that holds one run's values, which may be traced."""
        counts = {
            field: Capped(value, int(self.swept[field].max()))
            for field, value in swept.items()
            if self.swept[field].dtype == np.int32
        }
        config = copy.deepcopy(self.config)
        with config.ignore_type():
            config.update_from_flattened_dict({**swept, **counts})
        return config

    def statistics(self, *data: Any) -> Params:
        """Measures the model's statistics, which all runs share."""
        measured = self._measure(self.config, data)
        if self.config.model.name in MODELS.built_in:  # Ours read no traced setting.
            return measured
        fields = [x for x in self.swept if not x.startswith("train.")]
        first = flatten(self.config)
        for config in self.configs:
            differing = [x for x in fields if flatten(config)[x] != first[x]]
            pair = (measured, self._measure(config, data)) if differing else ((), ())
            if not jax.tree.all(jax.tree.map(np.array_equal, *pair)):
                raise InputError(
                    f"The model's statistics depend on {', '.join(differing)}. Declare "
                    "a setting that they read without traced=True."
                )
        return measured

    def _measure(self, config: ConfigDict, data: Sequence[Any]) -> Params:
        measure = self.build(config).statistics
        return measure(*data) if measure else {}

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
        """All runs as one model, whose scores are (image, run, class).

        In place of weights, it takes the stacked weights and `swept`.
        """

        def embed(runs: tuple[Params, Swept], class_vectors: Array) -> Any:
            def one(params: Params, swept: Swept) -> Any:
                model = self.build(self.config_with(swept))
                return model.embed(params, class_vectors)

            return vmap_items(one)(*runs)

        def apply(runs: tuple[Params, Swept], inputs: Inputs, embedded: Any) -> Any:
            def one(params: Params, swept: Swept, classes: Any) -> Array:
                model = self.build(self.config_with(swept))
                return model.apply(params, inputs, classes).class_scores

            scores = self.map_chunks(vmap_items(one), inputs, *runs, embedded)
            return Scores(scores.swapaxes(0, 1))

        return self.model._replace(embed=embed, apply=apply)


def stack(trees: Sequence[Any]) -> Any:
    """Joins the runs' trees of arrays into one, whose first axis is the run."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def member(stacked: Any, number: int) -> Any:
    """One run's tree out of a stacked one."""
    return jax.tree.map(lambda leaf: leaf[number, ...], stacked)
