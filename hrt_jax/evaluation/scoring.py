"""Runs a trained model over images' features."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from hrt_jax.compute import devices
from hrt_jax.compute.compilation import compile_for
from hrt_jax.compute.threads import map_ahead
from hrt_jax.features.inputs import Features, Row, stack_inputs
from hrt_jax.models import Inputs, Model, Params
from hrt_jax.progress import progress_bar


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
    runs: tuple[int, ...] = (),
) -> Callable[[Params], Float[np.ndarray, "image *run cls"]]:
    """From weights to each image's class scores, before gamma. It uses all devices.

    `runs` is the shape of the axes that a joint model's scores have before the classes.
    """
    count, compiled, embed = len(features), None, jax.jit(model.embed)
    batch_size = min(config.train.batch_size, count)

    def forward(params: Params, inputs: Inputs, classes: Any) -> Any:
        return model.apply(params, inputs, classes).class_scores

    def read(start: int) -> Inputs:
        # A short last batch is filled with repeats, to keep its shape.
        rows = np.arange(start, start + batch_size).clip(max=count - 1)
        return devices.place_share(features.inputs, rows)

    def score(params: Params) -> np.ndarray:
        nonlocal compiled
        if not count:
            return np.empty((0, *runs, len(class_vectors)), np.float32)
        params, classes = devices.place((params, embed(params, class_vectors)))
        scores = np.empty((count, *runs, len(class_vectors)), np.float32)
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
                part = scores[start : start + batch_size]
                part[:] = np.asarray(compiled(params, inputs, classes))[: len(part)]
                bar.update(len(part))
        return scores

    return score


def fault_in(scores: Float[np.ndarray, "image cls"]) -> str | None:
    if not (broken := np.count_nonzero(~np.isfinite(scores).all(axis=1))):
        return None
    return (
        f"{broken:,} of {len(scores):,} images got scores that are not finite. Delete "
        "their features if these are damaged, or train at a lower learning rate."
    )


def across_images(
    model: Model,
    scores: Float[np.ndarray, "image cls"],
    is_seen: Bool[np.ndarray, " cls"],
) -> Float[np.ndarray, "image cls"]:
    """Scores that can rank images. Logits are measured from the seen classes' mean."""
    if not model.gives_logits:
        return scores
    return scores - scores.mean(axis=1, keepdims=True, where=is_seen)
