"""What a run makes of each image: its scores, and whether it fits any class."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from hrt_jax.features.inputs import Row
from hrt_jax.inference.adaptation import adapted_change, require_adaptable
from hrt_jax.inference.candidates import Candidates
from hrt_jax.inference.strangers import known_odds
from hrt_jax.inference.trained_run import TrainedRun


class Reading(NamedTuple):
    scores: Float[np.ndarray, " cls"]
    """Before gamma."""
    summary: Float[np.ndarray, " summary"]
    known: float | None
    """The log odds that it shows one of the classes, if the run can tell."""
    change: Float[np.ndarray, " cls"] | None = None
    """The part of the scores that comes from adapting."""

    @property
    def unknown(self) -> float | None:
        return None if self.known is None else float(expit(-self.known))


def read_grids(
    run: TrainedRun,
    grids: Iterable[Row | str],
    count: int,
    among: Candidates,
    *,
    adapt: bool = False,
) -> Iterator[Reading | str]:
    """Yields the reading of each of `count` images, or its fault."""
    if adapt:
        require_adaptable(run, count, among)
    scorer = run.scorer(among.vectors, run.batch_size(count))
    grids, ahead = itertools.tee(grids)
    rows = (run.regions(x) for x in ahead if isinstance(x, Row))
    outputs, odds = scorer.images(run.params, rows), known_odds(run, among)

    def read(grid: Row | str) -> Reading | str:
        if isinstance(grid, str):
            return grid
        if not np.isfinite(scores := next(outputs)).all():
            return "its scores are not finite"
        summary = grid.summary.astype(np.float32)
        known = odds(scores[None], summary[None]).item() if odds else None
        return Reading(scores, summary, known)

    readings = map(read, grids)
    return _adapted(run, among, readings) if adapt else readings


def _adapted(
    run: TrainedRun, among: Candidates, readings: Iterable[Reading | str]
) -> Iterator[Reading | str]:
    readings = list(readings)
    if sound := [x for x in readings if isinstance(x, Reading)]:
        scores, summaries, known, _ = map(np.array, zip(*sound, strict=True))
        odds = None if sound[0].known is None else known
        changes = iter(adapted_change(run, among, scores, summaries, odds))
    for reading in readings:
        if isinstance(reading, Reading):
            change = next(changes)
            reading = reading._replace(scores=reading.scores + change, change=change)
        yield reading
