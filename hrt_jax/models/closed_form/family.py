"""The closed-form baseline: an image's cosine to each predicted prototype."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hrt_jax.models.closed_form.fit import fit_prototypes
from hrt_jax.models.closed_form.prototypes import (
    Prototypes,
    predict_prototypes,
    prototype_scores,
)
from hrt_jax.models.records import STATISTICS, Inputs, Model, Params


class ClosedFormOutputs(NamedTuple):
    class_scores: Float[Array, "batch cls"]


def build_closed_form(config: ConfigDict, attribute_vectors: np.ndarray) -> Model:
    del attribute_vectors  # Its attributes are columns without names.
    own = config.model.prototypes

    def embed(params: Params, class_vectors: Array) -> Prototypes:
        return predict_prototypes(params[STATISTICS], class_vectors, own.gaussian)

    def apply(
        params: Params, inputs: Inputs, prototypes: Prototypes
    ) -> ClosedFormOutputs:
        summaries = jnp.asarray(inputs.summary)
        scores = prototype_scores(
            params[STATISTICS], summaries, prototypes, own.novelty
        )
        return ClosedFormOutputs(own.scale * scores)

    return Model(
        init=lambda *_: {},
        apply=apply,
        losses=None,
        statistics=functools.partial(fit_prototypes, own),
        embed=embed,
    )
