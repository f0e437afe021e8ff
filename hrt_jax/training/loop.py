"""The training loop: epochs, progress, the log and checkpoints."""

import collections
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from hrt_jax.compute import devices, processes
from hrt_jax.compute.allocator import release_freed_memory
from hrt_jax.errors import InputError
from hrt_jax.io.progress import note, progress_bar
from hrt_jax.models import Classes, Params
from hrt_jax.models.records import STATISTICS
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.training.batches import Batches
from hrt_jax.training.dispatch import Dispatcher, Losses
from hrt_jax.training.feed import Feed
from hrt_jax.training.group import Group, member, stack
from hrt_jax.training.hooks import Epoch
from hrt_jax.training.step import State

Runs = Mapping[int, RunFolder]
"""Some of a group's runs, by their numbers."""
Watch = Callable[[Params], Mapping[int, float]]


def fit(
    group: Group,
    batches: Batches,
    classes: Classes,
    runs: Runs,
    *,
    epochs: Mapping[int, int],
    watch: Watch | None = None,
) -> Params:
    """Trains each run from its last checkpoint, or from the start, for its `epochs`.

    `watch` scores the stacked weights, and a run ends once its score has not risen for
    `train.patience` epochs. Returns the stacked weights of the whole group.
    """
    steps = batches.steps_per_epoch
    done = {number: run.checkpoints.last_epoch() for number, run in runs.items()}

    def goes_on(number: int) -> bool:
        epoch = done[number]
        stale = epoch - best_epoch(runs[number].log()[:epoch]) if watch else 0
        is_patient = stale < max(group.config.train.patience, 1)
        return epoch < epochs[number] and is_patient and number not in group.faults

    dispatcher = Dispatcher(group, classes, steps)
    starts = _starts(group, dispatcher, batches, classes, runs, done)
    if not (going := list(filter(goes_on, runs))):
        return stack([state.params for state in _for_all(group, dict(starts))])
    first, last = min(done[x] for x in going), max(epochs[x] for x in going)
    if first:
        note(f"Continuing after epoch {first} of {last}")

    feed, (number, state) = Feed(batches, len(group)), next(starts)
    dispatcher.compile(state, feed.example())
    dispatcher.start(_for_all(group, {number: state} | dict(starts)))
    title = "Training" if len(going) == 1 else f"Training {len(going)} runs"
    with progress_bar(
        title, total=last * steps, done=first * steps, unit="step"
    ) as bar:
        while going := list(filter(goes_on, runs)):
            # After an interruption, some runs may be an epoch ahead.
            epoch = min(done[number] for number in going) + 1
            active = [number for number in going if done[number] < epoch]
            began = time.perf_counter()
            losses = _train_epoch(group, dispatcher, feed, batches, active, epoch, bar)
            seconds = (time.perf_counter() - began) / len(active)
            entry = {"epoch": epoch, "images": steps * batches.size, "seconds": seconds}
            trained = {number: runs[number] for number in active}
            _save_epoch(group, dispatcher.states(), trained, entry, losses, watch)
            done |= dict.fromkeys(active, epoch)
            release_freed_memory()
    return dispatcher.states().params


def solve(
    group: Group, batches: Batches, classes: Classes, runs: Runs, *, epochs: int
) -> Params:
    """Fits a model that is all statistics, and stores it as each run's last epoch."""
    if lacking := [x for x in runs.values() if not x.checkpoints.last_epoch()]:
        began = time.perf_counter()
        params = _statistics(group, batches, classes)
        seconds = time.perf_counter() - began
        for run in lacking:
            run.log_epoch(
                {"epoch": epochs, "images": len(batches.labels), "seconds": seconds}
            )
            run.checkpoints.save(epochs, {"params": params})
    stored = {number: run.checkpoints.restore("params") for number, run in runs.items()}
    return stack(_for_all(group, stored))


def best_epoch(log: list[dict[str, Any]]) -> int:
    """The first epoch in `log` with the best validation score. 0 if it is empty."""
    return max(log, key=lambda x: x.get("score", 0), default={"epoch": 0})["epoch"]


def _starts(
    group: Group,
    dispatcher: Dispatcher,
    batches: Batches,
    classes: Classes,
    runs: Runs,
    done: Mapping[int, int],
) -> Iterator[tuple[int, State]]:
    """Each run's last saved state, or its first."""
    example = batches.example()
    measured = {} if all(done.values()) else _statistics(group, batches, classes)
    for number, run in runs.items():
        if done[number]:
            restore, shapes = run.checkpoints.restore, dispatcher.state_shapes(example)
            yield (
                number,
                State(restore("params"), restore("optimizer", shapes.optimizer)),
            )
        else:
            state = dispatcher.initial_state(number, example)
            yield number, state._replace(params=state.params | measured)


def _for_all(group: Group, some: Mapping[int, Any]) -> list[Any]:
    """A value for each run of the group. Runs that `some` lacks get a placeholder."""
    return [some.get(number, some[min(some)]) for number in range(len(group))]


def _statistics(group: Group, batches: Batches, classes: Classes) -> Params:
    if not group.model.statistics:
        return {}
    data = batches.views[0], batches.labels, np.asarray(classes.vectors)
    return {STATISTICS: processes.from_first(lambda: group.statistics(*data))}


def _train_epoch(
    group: Group,
    dispatcher: Dispatcher,
    feed: Feed,
    batches: Batches,
    active: list[int],
    epoch: int,
    bar: tqdm,
) -> dict[str, np.ndarray]:
    """Returns each loss term's mean for each run, and notes the runs that diverge."""
    totals: Losses = collections.defaultdict(float)
    healthy = list(active)

    def finish(rows: np.ndarray, losses: Losses) -> None:
        for name, sums in devices.fetch(losses).items():
            totals[name] += np.where(np.isfinite(sums), sums, np.nan).astype(float)
        for number in [x for x in healthy if np.isnan(totals["loss"][x])]:
            _require_finite_features(batches, rows)
            group.faults[number] = _diverged("loss turned NaN", epoch)
            healthy.remove(number)
        if healthy:
            loss = np.min(np.asarray(losses["loss"])[healthy]) / len(rows)
            bar.set_postfix_str(f"epoch {epoch}, loss {loss:.3f}", refresh=False)
        bar.update(len(rows))

    running = None
    for rows, block in feed.epoch(epoch):
        # Waiting only now lets a block run while the next is prepared.
        if running:
            finish(*running)
        if not healthy:
            return {}
        running = rows, dispatcher.advance(healthy, block)
    assert running
    finish(*running)
    return {name: total / batches.steps_per_epoch for name, total in totals.items()}


def _save_epoch(
    group: Group,
    states: State,
    runs: Runs,
    entry: dict[str, Any],
    losses: Losses,
    watch: Watch | None,
) -> None:
    """Logs and checkpoints those of `runs` that are still sound."""
    for number in group.sound(runs):
        weights = jax.tree.leaves(member(states.params, number))
        if not all(np.isfinite(x).all() for x in weights):
            what = "weights stopped being finite"
            group.faults[number] = _diverged(what, entry["epoch"])
    scores = watch(states.params) if watch else {}
    for number, run in group.sound(runs).items():
        own = {name: float(means[number]) for name, means in losses.items()}
        own |= {"score": scores[number]} if watch else {}
        state = member(states, number)
        run.log_epoch(entry | own)
        run.checkpoints.save(entry["epoch"], state._asdict())
        if group.on_epoch and processes.is_first():
            params = jax.tree.map(
                np.array, state.params
            )  # The hook may change its copy.
            group.on_epoch(Epoch(run.workdir, run.fold, entry["epoch"], own, params))


def _require_finite_features(batches: Batches, rows: np.ndarray) -> None:
    if not all(np.isfinite(x.regions).all() for x in batches.pool.take(rows.ravel())):
        raise InputError(
            "The stored features hold values that are not finite. Delete their "
            "folder, which the extract command prints, and run this again."
        )


def _diverged(what: str, epoch: int) -> str:
    return (
        f"The {what} in epoch {epoch}, which was not saved. Lower "
        "--config.train.learning_rate, and use a new --workdir."
    )
