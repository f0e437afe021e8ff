"""Runs a trained model over stored features."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hrt_jax.compilation import compile_for
from hrt_jax.errors import InputError
from hrt_jax.features.inputs import Features, stack_inputs
from hrt_jax.models import Inputs, Model, Params
from hrt_jax.progress import progress_bar


def scorer(
    config: ConfigDict,
    model: Model,
    features: Features,
    class_vectors: Float[np.ndarray, "cls attr"],
) -> Callable[[Params], Float[np.ndarray, "image cls"]]:
    """From weights to each image's score for each class, before gamma."""
    count, compiled = len(features), None
    batch_size = max(min(config.train.batch_size, count), 1)

    def forward(params: Params, inputs: Inputs, class_vectors: Array) -> Array:
        return model.apply(params, inputs, class_vectors).class_scores

    def score(params: Params) -> np.ndarray:
        nonlocal compiled
        scores = np.empty((count, len(class_vectors)), np.float32)
        with progress_bar("Scoring", total=count, unit="image", delay=2) as bar:
            for start in range(0, count, batch_size):
                # A short last batch wraps around, to keep its shape.
                indices = range(start, start + batch_size)
                inputs = stack_inputs(features[index % count] for index in indices)
                arguments = params, inputs, class_vectors
                compiled = compiled or compile_for(
                    forward, *arguments, precision=config.compute.matmul_precision
                )
                rows = scores[start : start + batch_size]
                rows[:] = np.asarray(compiled(*arguments))[: len(rows)]
                bar.update(len(rows))
        if broken := np.count_nonzero(~np.isfinite(scores).all(axis=1)):
            raise InputError(
                f"{broken:,} of {count:,} images got scores that are not finite. "
                "Delete their features if these are damaged, or train at a lower "
                "learning rate."
            )
        return scores

    return score
