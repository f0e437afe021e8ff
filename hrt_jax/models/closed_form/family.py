"""The closed-form baseline: an image's cosine to each predicted prototype."""

import functools
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from hrt_jax.models.closed_form.fit import fit_prototypes
from hrt_jax.models.closed_form.growth import with_photos
from hrt_jax.models.closed_form.prototypes import (
    Prototypes,
    image_vectors,
    predict_prototypes,
    prototype_scores,
)
from hrt_jax.models.family import Family
from hrt_jax.models.records import STATISTICS, Inputs, Model, Params, Scores
from hrt_jax.settings import Setting, Settings, Unused, nonnegative, positive


def build_closed_form(config: ConfigDict, attribute_vectors: np.ndarray) -> Model:
    del attribute_vectors  # Its attributes are columns without names.
    own = config.model.prototypes

    def embed(params: Params, class_vectors: Array) -> Prototypes:
        return predict_prototypes(params[STATISTICS], class_vectors, own.gaussian)

    def apply(params: Params, inputs: Inputs, prototypes: Prototypes) -> Scores:
        summaries = jnp.asarray(inputs.summary)
        scores = prototype_scores(
            params[STATISTICS], summaries, prototypes, own.novelty
        )
        return Scores(own.scale * scores)

    def locate(params: Params, summaries: Any, prototypes: Prototypes) -> Any:
        return image_vectors(params[STATISTICS], summaries), prototypes.directions

    return Model(
        init=lambda *_: {},
        apply=apply,
        losses=None,
        statistics=functools.partial(fit_prototypes, own),
        embed=embed,
        with_photos=functools.partial(with_photos, own),
        locate=locate,
    )


def prototype_settings() -> Settings:
    return {
        "model.prototypes.shrinkage": positive(1.0),
        "model.prototypes.ridge": positive(0.1),
        "model.prototypes.gaussian": nonnegative(0.0),
        "model.prototypes.relevance": Setting(False),
        "model.prototypes.discount": nonnegative(0.0),
        "model.prototypes.novelty": nonnegative(0.0, traced=True),
        "model.prototypes.scale": nonnegative(30.0, traced=True),
    }


def _unused(config: ConfigDict) -> Iterator[Unused]:
    steps = ("images_per_class", "min_epoch_steps", "patience", "optimizer")
    rates = ("learning_rate", "weight_decay", "schedule", "cut_after_epoch")
    fields = ("loss.classes", *(f"train.{x}" for x in steps + rates))
    yield Unused(fields, "closed_form is not trained")


CLOSED_FORM_FAMILY = Family(build_closed_form, prototype_settings, unused=_unused)
