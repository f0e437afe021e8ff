"""From a grid of settings to the config of each of its runs."""

import copy
import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.config.base import checked, with_changes
from hrt_jax.data.sources import draws_test_set
from hrt_jax.errors import InputError
from hrt_jax.settings import flatten

MAX_RUNS = 4096
_DRAWS = ("seed", "data.seed", "data.validation_fold")  # Chance, and no choice.
_OTHER_TASKS = tuple(
    f"data.{x}"
    for x in (
        "name",
        "split",
        "root",
        "tfds",
        "features",
        "test_seed",
        "table",
        "images",
        "labels",
        "classes",
    )
)
Grid = Mapping[str, Iterable[Any]]


class Point(NamedTuple):
    settings: dict[str, Any]
    config: ConfigDict
    """Scores on validation classes."""

    @property
    def name(self) -> str:
        """The run's folder name, a hash of its settings, so that a grid can grow."""
        text = json.dumps(self.settings, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:10]

    @property
    def choice(self) -> tuple[Any, ...]:
        """Equal for runs that try the same settings with other seeds or folds."""
        return tuple(y for x, y in self.settings.items() if x not in _DRAWS)


def points_of(config: ConfigDict, grid: Grid) -> list[Point]:
    """Every combination, with the last field changing fastest."""
    axes = {field: _values(field, values) for field, values in grid.items()}
    if not axes:
        raise InputError("The grid is empty. Name a field and its values.")
    if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(f"The grid has {count:,} runs. The limit is {MAX_RUNS:,}.")
    if 0 in axes.get("data.validation_fold", ()):
        raise InputError("Fold 0 is the test set, on which a sweep never ranks.")
    if others := [x for x in _OTHER_TASKS if len(axes.get(x, ())) > 1]:
        raise InputError(
            f"Runs that differ in {others[0]} cannot be ranked against each other. "
            "Give each value a sweep of its own."
        )
    config = copy.deepcopy(config)
    config.data.validation_fold = config.data.validation_fold or 1
    if (
        "data.seed" in axes
        and draws_test_set(config.data)
        and config.data.test_seed < 0
    ):
        # Or one run would be ranked on images that another holds out for testing.
        config.data.test_seed = config.data.seed
    points = []
    for values in itertools.product(*axes.values()):
        own = with_changes(config, dict(zip(axes, values, strict=True)))
        fields = flatten(own)  # As the config holds them: a rate of 1 is 1.0.
        points.append(Point({field: fields[field] for field in axes}, checked(own)))
    return list({point.name: point for point in points}.values())


def _values(field: str, values: Iterable[Any]) -> list[Any]:
    is_list = isinstance(values, Iterable) and getattr(values, "shape", None) != ()
    listed = list(values) if is_list and not isinstance(values, str) else []
    if not listed or any(np.ndim(value) for value in listed):
        raise InputError(
            f"The grid takes a list of values for {field}, not {values!r}."
        )
    return list(dict.fromkeys(np.asarray(value).item() for value in listed))
