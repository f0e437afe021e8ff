"""What a run makes of each image: its scores, and whether it fits any class."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hrt_jax.features.inputs import Row
from hrt_jax.inference.candidates import Candidates
from hrt_jax.inference.trained_run import TrainedRun


class Reading(NamedTuple):
    scores: Float[np.ndarray, " cls"]
    """Before gamma."""
    unknown: float | None = None
    """The probability that it shows none of the classes, if the run can tell."""
    change: Float[np.ndarray, " cls"] | None = None
    """The part of the scores that comes from adapting."""


def read_grids(
    run: TrainedRun,
    grids: Iterable[Row | str],
    count: int,
    among: Candidates,
    *,
    adapt: bool = False,
) -> Iterator[Reading | str]:
    """Yields the reading of each of `count` images, or its fault."""
    scorer = run.scorer(among.vectors, run.batch_size(count))
    grids, ahead = itertools.tee(grids)
    rows = (run.regions(x) for x in ahead if isinstance(x, Row))
    outputs = scorer.images(run.params, rows)

    def read(grid: Row | str) -> Reading | str:
        if isinstance(grid, str):
            return grid
        scores = next(outputs)
        return (
            Reading(scores)
            if np.isfinite(scores).all()
            else "its scores are not finite"
        )

    return map(read, grids)
