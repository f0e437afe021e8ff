"""Runs a trained model over images' features."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from hrt_jax.compilation import compile_for
from hrt_jax.errors import InputError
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
            # A short last batch is filled with repeats, to keep its shape.
            inputs = stack_inputs(itertools.islice(itertools.cycle(batch), batch_size))
            arguments = params, inputs, classes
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
) -> Callable[[Params], Float[np.ndarray, "image cls"]]:
    """From weights to each image's score for each class, before gamma."""
    count = len(features)
    batch_size = min(config.train.batch_size, count)
    run = runner(config, model, class_vectors, lambda x, _: x.class_scores, batch_size)

    def score(params: Params) -> np.ndarray:
        scores = np.empty((count, len(class_vectors)), np.float32)
        rows = run(params, features)
        with progress_bar("Scoring", rows, total=count, unit="image", delay=2) as bar:
            for index, row in enumerate(bar):
                scores[index] = row
        if broken := np.count_nonzero(~np.isfinite(scores).all(axis=1)):
            raise InputError(
                f"{broken:,} of {count:,} images got scores that are not finite. "
                "Delete their features if these are damaged, or train at a lower "
                "learning rate."
            )
        return scores

    return score


def across_images(
    model: Model,
    scores: Float[np.ndarray, "image cls"],
    is_seen: Bool[np.ndarray, " cls"],
) -> Float[np.ndarray, "image cls"]:
    """Scores that can rank images. Logits are measured from the seen classes' mean."""
    if not model.gives_logits:
        return scores
    return scores - scores.mean(axis=1, keepdims=True, where=is_seen)
