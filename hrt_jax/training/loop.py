"""The training loop: epochs, progress, the log and checkpoints."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from hrt_jax.allocator import release_freed_memory
from hrt_jax.compilation import compile_for
from hrt_jax.errors import InputError
from hrt_jax.models import Classes, Model, Params
from hrt_jax.models.records import STATISTICS
from hrt_jax.progress import note, progress_bar
from hrt_jax.training.batches import Batches
from hrt_jax.training.run_folder import RunFolder
from hrt_jax.training.step import Batch, Hyperparameters, State, Trainer


def fit(
    config: ConfigDict,
    model: Model,
    batches: Batches,
    classes: Classes,
    run: RunFolder,
    *,
    epochs: int | None = None,
    watch: Callable[[Params], float] | None = None,
) -> Params:
    """Trains from the run's last checkpoint, or from the start, to the last epoch.

    `epochs` ends the config's schedule early. So does `watch`, a score of the weights,
    once it has not risen for `train.patience` epochs.
    """
    trainer = Trainer(model, config.train, batches.steps_per_epoch)
    hyper = Hyperparameters.from_config(config)
    example = next(batches.epoch(0))
    start = (jax.random.key(config.seed), example, classes, hyper)
    done, epochs = run.checkpoints.last_epoch(), epochs or config.train.epochs
    if done:
        shapes = jax.eval_shape(trainer.init, *start).optimizer
        restore = run.checkpoints.restore
        state = State(restore("params"), restore("optimizer", shapes))
        note(f"Continuing after epoch {done} of {epochs}")
    else:
        state = jax.jit(trainer.init)(*start)
        state.params.update(_statistics(model, batches, classes))

    def is_over(epoch: int) -> bool:
        stale = epoch - best_epoch(run.log()[:epoch]) if watch else 0
        return epoch == epochs or stale >= max(config.train.patience, 1)

    if is_over(done):
        return state.params

    step = compile_for(
        trainer.step,
        *(state, example, classes, hyper),
        precision=config.compute.matmul_precision,
        donate_first=True,
    )
    steps = batches.steps_per_epoch
    with progress_bar(
        "Training", total=epochs * steps, done=done * steps, unit="step"
    ) as bar:
        for epoch in range(done + 1, epochs + 1):
            began = time.perf_counter()
            state, losses = _train_epoch(
                lambda state, batch: step(state, batch, classes, hyper),
                state,
                batches.epoch(epoch),
                bar,
                epoch,
            )
            seconds = time.perf_counter() - began
            if not all(np.isfinite(x).all() for x in jax.tree.leaves(state.params)):
                raise _diverged("weights stopped being finite", epoch)
            entry = {"epoch": epoch, **losses, "images": steps * batches.size}
            entry |= {"seconds": seconds} | (
                {"score": watch(state.params)} if watch else {}
            )
            run.log_epoch(entry)
            release_freed_memory()
            run.checkpoints.save(epoch, state._asdict())
            if is_over(epoch):
                break
    return state.params


def solve(
    model: Model, batches: Batches, classes: Classes, run: RunFolder, *, epochs: int
) -> Params:
    """Fits a model that is all statistics, and stores it as the last epoch."""
    if run.checkpoints.last_epoch():
        return run.checkpoints.restore("params")
    began = time.perf_counter()
    params = _statistics(model, batches, classes)
    seconds = time.perf_counter() - began
    run.log_epoch({"epoch": epochs, "images": len(batches.labels), "seconds": seconds})
    run.checkpoints.save(epochs, {"params": params})
    return params


def _statistics(model: Model, batches: Batches, classes: Classes) -> Params:
    if not model.statistics:
        return {}
    data = batches.views[0], batches.labels, np.asarray(classes.vectors)
    return {STATISTICS: jax.device_put(model.statistics(*data))}


def best_epoch(log: list[dict[str, Any]]) -> int:
    """That of the first entry with the best watched score. 0 before any."""
    return max(log, key=lambda x: x.get("score", 0), default={"epoch": 0})["epoch"]


def _train_epoch(
    step: Callable[[State, Batch], tuple[State, Any]],
    state: State,
    batches: Iterable[Batch],
    bar: tqdm,
    epoch: int,
) -> tuple[State, dict[str, float]]:
    """Returns the new state and each loss term's mean."""
    history = []

    def finish(batch: Batch, losses: dict[str, jax.Array]) -> None:
        history.append({name: float(value) for name, value in losses.items()})
        loss = history[-1]["loss"]
        if not math.isfinite(loss):
            if not np.isfinite(batch.inputs.regions).all():
                raise InputError(
                    "The stored features hold values that are not finite. Delete their "
                    "folder, which the extract command prints, and run this again."
                )
            raise _diverged(f"loss turned {'NaN' if math.isnan(loss) else loss}", epoch)
        bar.set_postfix_str(f"epoch {epoch}, loss {loss:.3f}", refresh=False)
        bar.update()

    running: Any = None
    for batch in batches:
        # Waiting only now lets a step run while the next batch is read.
        if running:
            # The running step holds its memory, so only what is stranded goes.
            release_freed_memory()
            finish(*running)
        state, losses = step(state, batch)
        running = batch, losses
    finish(*running)
    jax.block_until_ready(state)
    return state, {x: float(np.mean([row[x] for row in history])) for x in history[0]}


def _diverged(what: str, epoch: int) -> InputError:
    return InputError(
        f"The {what} in epoch {epoch}, which was not saved. Lower "
        "--config.train.learning_rate, and use a new --workdir."
    )
