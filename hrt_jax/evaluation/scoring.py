"""Runs a trained model over stored features."""

import numpy as np
from jaxtyping import Array, Float

from hrt_jax.compilation import compile_for
from hrt_jax.errors import InputError
from hrt_jax.features.inputs import Features, stack_inputs
from hrt_jax.models import Inputs, Model, Params
from hrt_jax.progress import progress_bar


def class_scores(
    model: Model,
    params: Params,
    features: Features,
    class_vectors: Float[Array, "cls attr"],
    *,
    batch_size: int,
    precision: str = "default",
) -> Float[np.ndarray, "image cls"]:
    """Each image's score for each class, before gamma."""
    count = len(features)
    scores = np.empty((count, len(class_vectors)), np.float32)
    if not count:
        return scores
    batch_size = min(batch_size, count)

    def read(start: int) -> Inputs:
        # A short last batch wraps around, to compile only once.
        indices = range(start, start + batch_size)
        return stack_inputs(features[index % count] for index in indices)

    def forward(params: Params, inputs: Inputs, class_vectors: Array) -> Array:
        return model.apply(params, inputs, class_vectors).class_scores

    score = compile_for(forward, params, read(0), class_vectors, precision=precision)
    with progress_bar("Scoring", total=count, unit="image") as bar:
        for start in range(0, count, batch_size):
            rows = scores[start : start + batch_size]
            rows[:] = np.asarray(score(params, read(start), class_vectors))[: len(rows)]
            bar.update(len(rows))
    if broken := np.count_nonzero(~np.isfinite(scores).all(axis=1)):
        raise InputError(
            f"{broken:,} of {count:,} images got scores that are not finite. Delete "
            "their features if these are damaged, or train at a lower learning rate."
        )
    return scores
