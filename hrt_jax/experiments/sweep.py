"""A sweep: a grid's runs on validation classes, and then its winner on all."""

import collections
import copy
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.compute import processes
from hrt_jax.compute.devices import TooManyRuns
from hrt_jax.config.base import as_recipe
from hrt_jax.data import Task
from hrt_jax.errors import InputError
from hrt_jax.evaluation.metrics import RANKINGS
from hrt_jax.experiments.grids import Grid, Point, points_of
from hrt_jax.experiments.ignored_settings import require_used
from hrt_jax.experiments.train import Outcome, prepared, train, train_together
from hrt_jax.io.progress import note
from hrt_jax.report.plots import write_sweep_plot
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.runs.sweep_folder import Entry, SweepFolder
from hrt_jax.settings import require_choice
from hrt_jax.training.group import group_key
from hrt_jax.training.hooks import Hook

MAX_TOGETHER = 128  # Each holds a lock, which is an open file.


def sweep(
    config: ConfigDict,
    workdir: str | Path,
    grid: Grid,
    task: Task | None = None,
    *,
    rank_by: str = "zsl_top1",
    on_epoch: Hook | None = None,
) -> list[Entry]:
    """Trains every combination of the values that `grid` lists for dotted fields.

    Each run is scored on a validation fold. The best by `rank_by` is trained again on
    all seen classes, and `workdir` then opens as that run. Returns what sweep.json
    holds, best first. A second call continues, also with further values. `on_epoch` is
    called for each run, as by `train`.
    """
    require_choice("rank_by", rank_by, RANKINGS)
    points = points_of(prepared(config, task), grid)
    points = [x._replace(config=prepared(x.config, task)) for x in points]
    swept = [x for x in grid if len({point.settings[x] for point in points}) > 1]
    require_used([point.config for point in points], task, swept)
    folder = SweepFolder(Path(workdir).expanduser())
    groups = collections.defaultdict(list)
    for point in points:
        RunFolder(folder.path / _place(point)).check_free_for(point.config)
        groups[group_key(point.config)].append(point)

    with folder.claim():
        outcomes: dict[str, Outcome] = {}
        for number, members in enumerate(groups.values(), 1):
            note(f"Group {number} of {len(groups)}, of size {len(members)}")
            outcomes |= _train(members, folder.path, task, on_epoch)
        entries = _ranked(points, outcomes, rank_by)
        if "fault" in entries[0]:
            raise InputError(f"No run of the sweep finished. {entries[0]['fault']}")
        if not folder.winner():  # An earlier one serves until the next is trained.
            folder.write(entries)

        winner = next(x for x in points if _place(x) == entries[0]["workdir"])
        final = as_recipe(copy.deepcopy(winner.config))  # The grid was checked whole.
        final.data.validation_fold = 0
        note("Training the winner on all seen classes")
        entries[0]["final"] = f"final/{winner.name}"
        train(final, folder.path / entries[0]["final"], task, on_epoch=on_epoch)
        processes.on_first(write_sweep_plot)(folder.plot, entries, rank_by)
        folder.write(entries)
        return entries


def _place(point: Point) -> str:
    return f"runs/{point.name}"


def _train(
    points: Sequence[Point], folder: Path, task: Task | None, on_epoch: Hook | None
) -> dict[str, Outcome]:
    """Trains a group, in equal chunks if need be. Returns outcomes by run name."""
    outcomes: dict[str, Outcome] = {}
    at_once = MAX_TOGETHER
    while rest := points[len(outcomes) :]:
        chunk = rest[: math.ceil(len(rest) / math.ceil(len(rest) / at_once))]
        runs = [(x.config, RunFolder(folder / _place(x))) for x in chunk]
        try:
            found = train_together(runs, task, on_epoch=on_epoch, report=False)
        except TooManyRuns as error:
            note(f"{error} They go in chunks.")
            at_once = error.fitting
        else:
            outcomes |= {x.name: y for x, y in zip(chunk, found, strict=True)}
    return outcomes


def _ranked(
    points: Sequence[Point], outcomes: dict[str, Outcome], rank_by: str
) -> list[Entry]:
    """Ranks the runs by their setting's mean over seeds and folds, then grid order.

    So the winner has the first seed that finished, and not the luckiest.
    """
    draws = collections.defaultdict(list)
    for point in points:
        results, fault = outcomes[point.name]
        entry: Entry = {"settings": point.settings, "workdir": _place(point)}
        draws[point.choice].append(entry | (results or {"fault": fault}))

    def means(same: list[Entry]) -> list[float]:
        # The other figures break ties, which are common on few images.
        keys = (rank_by, *RANKINGS)
        return [float(np.mean([x.get(key) or 0 for x in same])) for key in keys]

    entries: list[Entry] = []
    for same in sorted(draws.values(), key=means, reverse=True):
        mean = {"mean": means(same)[0]} if len(draws) < len(points) else {}
        entries += [entry | mean for entry in same]
    finished = (entry for entry in entries if "fault" not in entry)
    ranked = [{"rank": rank} | entry for rank, entry in enumerate(finished, 1)]
    return ranked + [entry for entry in entries if "fault" in entry]
