"""The blend as a config describes it. training/blend/ fits it."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hrt_jax.models.blend.sources import ATTENTION, listed_sources
from hrt_jax.models.blend.views import views_of
from hrt_jax.models.family import Family
from hrt_jax.models.hrt_plus import attention_family
from hrt_jax.models.hrt_plus.attention import lift
from hrt_jax.models.records import Inputs, Model, Params, Reasons
from hrt_jax.settings import Setting, Settings, Unused, flatten

BLEND = "blend"


class BlendOutputs(NamedTuple):
    class_scores: Float[Array, "batch cls"]
    image_vectors: Float[Array, "batch width"]
    attention: Float[Array, "batch attr patch"] | None


def build_blend(config: ConfigDict, attribute_vectors: np.ndarray) -> Model:
    """Its class vectors are those of `Blend.class_vectors`."""
    attend = attention_family.build_attention(config, attribute_vectors).apply

    def apply(params: Params, inputs: Inputs, class_vectors: Array) -> BlendOutputs:
        summaries, maps = jnp.asarray(inputs.summary, jnp.float32), None
        # Scores are small differences of large cosines.
        with jax.default_matmul_precision("float32"):
            parts = list(views_of(params["whitening"], summaries))
        if own := params.get(ATTENTION):
            no_classes = jnp.zeros((0, len(own["decoder"])))
            _, scores, maps = attend(own, inputs, no_classes)
            parts.append(lift(scores))
        vectors = jnp.hstack([*parts, jnp.ones((len(summaries), 1))])
        scores = jnp.matmul(vectors, class_vectors.T, precision="float32")
        return BlendOutputs(scores, vectors, maps)

    def explain(outputs: BlendOutputs, class_vectors: Array, chosen: Array) -> Reasons:
        scores, vectors, maps = outputs
        count = 0 if maps is None else maps.shape[1]
        # After the attributes come the entry that `lift` adds, and the 1.
        terms = (vectors[:, None] * class_vectors[chosen])[..., -2 - count : -2]
        rest = jnp.take_along_axis(scores, chosen, axis=1) - terms.sum(axis=-1)
        return Reasons(terms, rest, maps, image_vectors=vectors)

    return Model(lambda *_: {}, apply, None, explain=explain)


def _settings() -> Settings:
    return {
        **attention_family.settings(),
        "image_text.name": Setting(""),
        "model.blend.subject": Setting("auto"),
        "model.blend.sources": Setting(
            "names+descriptions+attributes+attention+photos"
        ),
        "model.blend.learn": Setting(True),
    }


def _unused(config: ConfigDict) -> Iterator[Unused]:
    trials = ("gamma.", "train.calibrate", "train.patience", "loss.classes")
    yield Unused(trials, "the blend runs trials of its own, unlike custom.py:hrt_plus")
    views = ("features.second_view", "features.regions")
    yield Unused(views, "the blend takes one view of the whole image")
    if not config.image_text.name:
        yield Unused(("model.blend.subject",), "image_text.name is empty")
    if not config.backbone.name:
        sizes = ("backbone.image_size", "backbone.crop", "backbone.last_stride")
        yield Unused(sizes, "backbone.name is empty")
    own = config.model.blend
    if own.learn and ATTENTION in listed_sources(own.sources):
        yield from attention_family.unused(config)
    else:
        fields = ("seed", "train.", *attention_family.settings())
        yield Unused(fields, "this blend trains no attention")


def _structure(config: ConfigDict) -> Hashable:
    """Each run has its own class vectors, so no two train together."""
    return tuple(flatten(config).items())


BLEND_FAMILY = Family(build_blend, _settings, unused=_unused, structure=_structure)
