"""Runs a trained model over images' features."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hrt_jax.compute import devices
from hrt_jax.compute.compilation import compile_for
from hrt_jax.compute.threads import map_ahead
from hrt_jax.features.inputs import Features, Row, stack_inputs
from hrt_jax.io.progress import progress_bar
from hrt_jax.models import Inputs, Model, Params

NOT_FINITE = (
    "Some images got scores that are not finite. Delete their features if these are "
    "damaged, or train at a lower learning rate."
)


def runner(
    config: ConfigDict,
    model: Model,
    class_vectors: Float[np.ndarray, "cls attr"],
    pick: Callable[[Any, Any], Any],
    batch_size: int,
) -> Callable[[Params, Iterable[Row]], Iterator[Any]]:
    """From weights and images to each image's `pick(outputs, embedded classes)`."""
    compiled, embed = None, jax.jit(model.embed)

    def forward(params: Params, inputs: Inputs, classes: Any) -> Any:
        return pick(model.apply(params, inputs, classes), classes)

    def run(params: Params, rows: Iterable[Row]) -> Iterator[Any]:
        nonlocal compiled
        rows, classes = iter(rows), embed(params, class_vectors)
        while batch := list(itertools.islice(rows, batch_size)):
            arguments = params, stack_inputs(batch, batch_size), classes
            compiled = compiled or compile_for(
                forward, *arguments, precision=config.compute.matmul_precision
            )
            arrays, record = jax.tree.flatten(jax.device_get(compiled(*arguments)))
            for index in range(len(batch)):
                yield jax.tree.unflatten(record, [array[index] for array in arrays])

    return run


def scorer(
    config: ConfigDict,
    model: Model,
    features: Features,
    class_vectors: Float[np.ndarray, "cls attr"],
) -> Callable[[Params], Iterator[Float[np.ndarray, "batch *run cls"]]]:
    """From weights to each batch's class scores, before gamma. It uses all devices."""
    count, compiled, embed = len(features), None, jax.jit(model.embed)
    batch_size = min(config.train.batch_size, count)

    def forward(params: Params, inputs: Inputs, classes: Any) -> Any:
        return model.apply(params, inputs, classes).class_scores

    def read(start: int) -> Inputs:
        # A short last batch is filled with repeats, to keep its shape.
        rows = np.arange(start, start + batch_size).clip(max=count - 1)
        return devices.place_share(features.inputs, rows)

    def score(params: Params) -> Iterator[np.ndarray]:
        nonlocal compiled
        if not count:
            return
        params, classes = devices.place((params, embed(params, class_vectors)))
        starts = range(0, count, batch_size)
        with progress_bar("Scoring", total=count, unit="image", delay=2) as bar:
            for start, inputs in zip(
                starts, map_ahead(read, starts, at_once=1), strict=True
            ):
                compiled = compiled or compile_for(
                    forward,
                    *(params, inputs, classes),
                    precision=config.compute.matmul_precision,
                    results=devices.sharding(split=False),
                )
                size = min(batch_size, count - start)
                yield np.asarray(compiled(params, inputs, classes), np.float32)[:size]
                bar.update(size)

    return score
