"""Scores labelled images as `predict` reads them, adapted or not."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Int

from hrt_jax.errors import InputError
from hrt_jax.evaluation.metrics import per_class_accuracy
from hrt_jax.evaluation.scoring import NOT_FINITE
from hrt_jax.evaluation.tally import FinalTally
from hrt_jax.experiments.results import Results, results_of
from hrt_jax.features.inputs import Features
from hrt_jax.inference.candidates import Candidates, candidates
from hrt_jax.inference.predict import Prediction, ranked
from hrt_jax.inference.reading import Reading, read_grids
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.progress import progress_bar

_BATCH = 256


def score_labelled(
    run: TrainedRun, grids: Features, labels: Int[np.ndarray, " image"], *, adapt: bool
) -> tuple[Results, list[Prediction]]:
    """The figures of the images whose label is not -1, and the best class of all."""
    among, scored = candidates(run, None), np.flatnonzero(labels >= 0)
    known = labels[scored], among.is_unseen, run.folder.calibration()
    tally = FinalTally(*known, are_logits=run.model.gives_logits)
    pairs = zip(_readings(run, grids, among, adapt), labels, strict=True)
    predictions = []
    while batch := list(itertools.islice(pairs, _BATCH)):
        predictions += [ranked(run, among, None, x, top=1) for x, _ in batch]
        if scores := [reading.scores for reading, label in batch if label >= 0]:
            tally.add(np.stack(scores))
    results = results_of(run.folder, tally)
    if run.config.features.regions != "grid":  # These images have no marked parts.
        results["locator_accuracy"] = None
    if adapt:
        results["adapted"] = True
        results |= _among_unseen(run, grids.take(scored), labels[scored], among)
    return results, predictions


def _among_unseen(
    run: TrainedRun, grids: Features, labels: np.ndarray, among: Candidates
) -> dict[str, Any]:
    """Adapted T1, as it is published: no image or class that is seen has a say."""
    images = np.flatnonzero(among.is_unseen[labels])
    if not len(images) or (unseen := np.flatnonzero(among.is_unseen)).size < 2:
        return {}
    readings = _readings(run, grids.take(images), among.take(among.is_unseen), True)
    best = unseen[[reading.scores.argmax() for reading in readings]]
    return {"zsl_top1": per_class_accuracy(best, labels[images])}


def _readings(
    run: TrainedRun, grids: Features, among: Candidates, adapt: bool
) -> Iterator[Reading]:
    found = read_grids(run, grids, len(grids), among, adapt=adapt)
    for one in progress_bar("Scoring", found, total=len(grids), unit="image", delay=2):
        if isinstance(one, str):
            raise InputError(NOT_FINITE)
        yield one
