"""A sweep: a grid's runs on validation classes, and then its winner on all."""

import collections
import copy
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.compute import processes
from hrt_jax.compute.devices import TooManyRuns
from hrt_jax.config import ARRAYS, require_choice
from hrt_jax.data import Task
from hrt_jax.errors import InputError
from hrt_jax.evaluation.metrics import RANKINGS
from hrt_jax.experiment import train, train_together
from hrt_jax.grids import Grid, Point, points_of
from hrt_jax.models import MODELS
from hrt_jax.progress import note
from hrt_jax.report.plots import write_sweep_plot
from hrt_jax.training.group import group_key
from hrt_jax.training.run_folder import RunFolder
from hrt_jax.training.sweep_folder import Entry, SweepFolder

MAX_TOGETHER = 128  # Each holds a lock, which is an open file.


def sweep(
    config: ConfigDict,
    workdir: str | Path,
    grid: Grid,
    task: Task | None = None,
    *,
    rank_by: str = "zsl_top1",
) -> list[Entry]:
    """Trains every combination of the values that `grid` lists for dotted fields.

    Each run is scored on a validation fold. The best by `rank_by` is trained again on
    all seen classes, and `workdir` then opens as that run. Returns what sweep.json
    holds, best first. A second call continues, also with further values.
    """
    require_choice("rank_by", rank_by, RANKINGS)
    points, folder = points_of(config, grid), SweepFolder(Path(workdir).expanduser())
    groups = collections.defaultdict(list)
    for point in points:
        require_choice("model.name", point.config.model.name, MODELS)
        if task:
            point.config.data.name = ARRAYS
        RunFolder(folder.path / _place(point)).check_free_for(point.config)
        groups[group_key(point.config)].append(point)

    with folder.claim():
        # A run that diverged would do so again.
        faults = {x["workdir"]: x["fault"] for x in folder.entries() if "fault" in x}
        outcomes = {x.name: faults[_place(x)] for x in points if _place(x) in faults}
        for number, members in enumerate(groups.values(), 1):
            if members := [x for x in members if x.name not in outcomes]:
                note(f"Group {number} of {len(groups)}, of size {len(members)}")
                outcomes |= _train(members, folder.path, task, MAX_TOGETHER)
            folder.write(_ranked(points, outcomes, rank_by))
        entries = folder.entries()
        if "fault" in entries[0]:
            raise InputError(f"No run of the sweep finished. {entries[0]['fault']}")
        processes.on_first(write_sweep_plot)(folder.plot, entries, rank_by)

        winner = next(x for x in points if _place(x) == entries[0]["workdir"])
        final = copy.deepcopy(winner.config)
        final.data.validation_fold = 0
        note("Training the winner on all seen classes")
        entries[0]["final"] = f"final/{winner.name}"
        train(final, folder.path / entries[0]["final"], task)
        folder.write(entries)
        return entries


def _place(point: Point) -> str:
    return f"runs/{point.name}"


def _train(
    points: Sequence[Point], folder: Path, task: Task | None, at_once: int
) -> dict[str, Any]:
    """Each run's results or fault, by its name. Even chunks share a compiled step."""
    outcomes: dict[str, Any] = {}
    for chunk in np.array_split(range(len(points)), math.ceil(len(points) / at_once)):
        some = [points[index] for index in chunk]
        runs = [(x.config, folder / _place(x)) for x in some]
        try:
            found = train_together(runs, task, report=False)
        except TooManyRuns as error:
            note(f"{error} The rest go in chunks.")
            return outcomes | _train(points[chunk[0] :], folder, task, error.fitting)
        outcomes |= {x.name: y for x, y in zip(some, found, strict=True)}
    return outcomes


def _ranked(
    points: Sequence[Point], outcomes: dict[str, Any], rank_by: str
) -> list[Entry]:
    finished: list[Entry] = []
    others: list[Entry] = []
    for point in points:
        entry = {"settings": point.settings, "workdir": _place(point)}
        if isinstance(outcome := outcomes.get(point.name), dict):
            finished.append(entry | outcome)
        else:
            others.append(entry | ({"fault": outcome} if outcome else {}))
    # The other figures break ties, which are common on few images.
    finished.sort(key=lambda x: [-(x[key] or 0) for key in (rank_by, *RANKINGS)])
    return [{"rank": rank} | x for rank, x in enumerate(finished, 1)] + others
