"""A group of runs, from features to scores, against the same runs in turn.

The runs in turn share one process and its compilation cache, as a script's would.
"""

import functools
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from benchmarks.timing import Row, Stopwatch
from hrt_jax import api
from hrt_jax.experiments.grids import points_of
from hrt_jax.experiments.train import train_together

# The config, its features as (image, region, channel), attributes, and steps an epoch.
CASES = {
    "HRT, demo": ("demo", (600, 36, 256), 12, 30, (2, 8)),
    "HRT+": ("custom:hrt_plus", (800, 256, 384), 312, 20, (2, 8)),
    "S2GA": ("cub_s2ga", (2000, 7, 384), 312, 50, (2, 8)),
    "HRT, CUB": ("cub", (300, 196, 2048), 312, 4, (3,)),
}


def rows() -> Iterator[Row]:
    for title, (*case, counts) in CASES.items():
        for count in counts:
            together, in_turn = (
                functools.partial(_time, *case, count, x) for x in (True, False)
            )
            yield Row(
                f"sweep, {title}",
                f"{count}runs",
                together,
                [in_turn],
                needs_torch=False,
            )


def _time(
    name: str,
    shape: tuple[int, ...],
    attributes: int,
    steps: int,
    count: int,
    together: bool,
    folder: Path,
) -> Stopwatch:
    jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    rng = np.random.default_rng(0)
    features, vectors = rng.random(shape, np.float32), rng.random((40, attributes))
    labels = np.arange(len(features)) % 40
    task = api.task_from_arrays(features, labels, vectors, unseen=range(36, 40))
    config = api.load_config(name, {"semantics.attribute_vectors": "random"})
    config.features.regions, config.gamma.validation_classes = "grid", 0
    config.train.update(epochs=2, min_epoch_steps=steps, patience=0)
    rates = config.train.learning_rate * np.geomspace(0.3, 1, count)
    points = points_of(config, {"train.learning_rate": rates})
    runs = [(point.config, folder / point.name) for point in points]

    def seconds() -> float:
        start = time.perf_counter()
        for some in [runs] if together else [[run] for run in runs]:
            train_together(some, task, report=False)
        return time.perf_counter() - start

    return seconds
