"""HRT+ as a config describes it: attribute attention, added to the closed form."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hrt_jax.features.inputs import Features
from hrt_jax.models.closed_form.family import build_closed_form, prototype_settings
from hrt_jax.models.closed_form.prototypes import Prototypes
from hrt_jax.models.family import Family
from hrt_jax.models.hrt_plus import attention_family
from hrt_jax.models.records import Inputs, Model, Params, Reasons
from hrt_jax.settings import Settings, nonnegative


class HrtPlusOutputs(NamedTuple):
    class_scores: Float[Array, "batch cls"]
    prototype_scores: Float[Array, "batch cls"]
    """The closed form's part of the class scores."""
    attribute_scores: Float[Array, "batch attr"]
    attention: Float[Array, "batch attr patch"]


def build_hrt_plus(config: ConfigDict, attribute_vectors: np.ndarray) -> Model:
    closed_form = build_closed_form(config, attribute_vectors)
    attention = attention_family.build_attention(config, attribute_vectors)
    share = config.model.plus.attention_scale / attention_family.COSINE_SCALE

    def statistics(
        features: Features, labels: np.ndarray, vectors: np.ndarray
    ) -> Params:
        assert closed_form.statistics
        assert attention.statistics
        data = features, labels, vectors
        return closed_form.statistics(*data) | attention.statistics(*data)

    def embed(params: Params, class_vectors: Array) -> tuple[Array, Prototypes]:
        return class_vectors, closed_form.embed(params, class_vectors)

    def apply(
        params: Params, inputs: Inputs, classes: tuple[Array, Prototypes]
    ) -> HrtPlusOutputs:
        vectors, prototypes = classes
        whole = closed_form.apply(params, inputs, prototypes).class_scores
        scores, attribute_scores, maps = attention.apply(params, inputs, vectors)
        return HrtPlusOutputs(whole + share * scores, whole, attribute_scores, maps)

    def explain(
        outputs: HrtPlusOutputs, classes: tuple[Array, Prototypes], chosen: Array
    ) -> Reasons:
        own = attention.explain(outputs, classes[0], chosen)
        whole = jnp.take_along_axis(outputs.prototype_scores, chosen, axis=1)
        rest = whole + share * own.whole_image
        return Reasons(share * own.terms, rest, own.attention)

    def locate(params: Params, summaries: Any, classes: tuple[Array, Any]) -> Any:
        assert closed_form.locate
        return closed_form.locate(params, summaries, classes[1])

    # The attention learns alone: the closed form already fits these images.
    return Model(
        attention.init,
        apply,
        attention.losses,
        statistics,
        embed,
        explain,
        with_photos=closed_form.with_photos,
        locate=locate,
    )


def _settings() -> Settings:
    return {
        **prototype_settings(),
        "model.plus.attention_scale": nonnegative(10.0, traced=True),
        **attention_family.settings(),
    }


HRT_PLUS_FAMILY = Family(
    build_hrt_plus,
    _settings,
    unused=attention_family.unused,
    structure=attention_family.routes,
)
