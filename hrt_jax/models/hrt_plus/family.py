"""HRT+ as a config describes it: attribute attention, added to the closed form."""

from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hrt_jax.features.inputs import Features
from hrt_jax.models import losses
from hrt_jax.models.closed_form.family import build_closed_form, prototype_settings
from hrt_jax.models.closed_form.fit import fit_prototypes
from hrt_jax.models.closed_form.prototypes import Prototypes
from hrt_jax.models.family import Family, group_scales, loss_weights
from hrt_jax.models.hrt_plus.attention import AttributeAttention, Refinement
from hrt_jax.models.layers import unit_length
from hrt_jax.models.records import STATISTICS, Classes, Inputs, Model, Params, Reasons
from hrt_jax.settings import Settings, Unused, nonnegative, positive

COSINE_SCALE = 10.0  # In the attention's own cross-entropy.
MEAN_IMAGES = 512  # Enough for the mean patch.


class HrtPlusOutputs(NamedTuple):
    class_scores: Float[Array, "batch cls"]
    prototype_scores: Float[Array, "batch cls"]
    """The closed form's part of the class scores."""
    attribute_scores: Float[Array, "batch attr"]
    attention: Float[Array, "batch attr patch"]


def build_hrt_plus(config: ConfigDict, attribute_vectors: np.ndarray) -> Model:
    own, closed_form = config.model.plus, build_closed_form(config, attribute_vectors)
    module = AttributeAttention(
        Refinement(config.model.inverted_iterations, own.capsule_dim),
        config.compute.chunk_size,
    )

    def init(key: Array, inputs: Inputs, class_vectors: Array) -> Params:
        patch_mean = jnp.zeros(inputs.regions.shape[-1])
        return module.init(key, inputs, patch_mean, class_vectors.shape[1])["params"]

    def statistics(
        features: Features, labels: np.ndarray, vectors: np.ndarray
    ) -> Params:
        fitted = fit_prototypes(config.model.prototypes, features, labels, vectors)
        return fitted | {"patch_mean": _mean_unit_patch(features)}

    def embed(params: Params, class_vectors: Array) -> tuple[Array, Prototypes]:
        return class_vectors, closed_form.embed(params, class_vectors)

    def apply(
        params: Params, inputs: Inputs, classes: tuple[Array, Prototypes]
    ) -> HrtPlusOutputs:
        vectors, prototypes = classes
        whole = closed_form.apply(params, inputs, prototypes).class_scores
        patch_mean = params[STATISTICS]["patch_mean"]
        scores, attention = module.apply(
            {"params": params}, inputs, patch_mean, vectors.shape[1]
        )
        total = whole + own.attention_scale * _lift(scores) @ _lift(vectors).T
        return HrtPlusOutputs(total, whole, scores, attention)  # type: ignore[arg-type]

    def terms(
        outputs: HrtPlusOutputs, labels: Array, classes: Classes
    ) -> dict[str, Array]:
        # The attention learns alone: the closed form already fits these images.
        scores = outputs.attribute_scores
        cosines = _lift(scores) @ _lift(classes.vectors).T
        return {
            "cross_entropy": losses.cross_entropy(COSINE_SCALE * cosines, labels),
            "regression": losses.regression_loss(
                scores, classes.vectors[labels], summed=True
            ),
        }

    def explain(
        outputs: HrtPlusOutputs, classes: tuple[Array, Prototypes], chosen: Array
    ) -> Reasons:
        products = _lift(outputs.attribute_scores)[:, None] * _lift(classes[0])[chosen]
        shares = own.attention_scale * products
        whole = jnp.take_along_axis(outputs.prototype_scores, chosen, axis=1)
        return Reasons(shares[..., :-1], whole + shares[..., -1], outputs.attention)

    return Model(init, apply, terms, statistics, embed, explain)


def _lift(vectors: Float[Array, "any attr"]) -> Float[Array, "any attr+1"]:
    """Unit length after one constant entry, so that `large` differs from `larger`."""
    return unit_length(jnp.pad(vectors, ((0, 0), (0, 1)), constant_values=0.5))


def _mean_unit_patch(features: Features) -> Float[np.ndarray, " channel"]:
    some = np.random.default_rng(0).permutation(len(features))[:MEAN_IMAGES]
    means = []
    for row in features.take(some):
        patches = row.regions.astype(np.float32)
        lengths = np.maximum(np.linalg.norm(patches, axis=1, keepdims=True), 1e-12)
        means.append((patches / lengths).mean(axis=0))
    return np.mean(means, axis=0)


def _settings() -> Settings:
    return {
        **prototype_settings(),
        "model.plus.capsule_dim": positive(64),
        "model.plus.attention_scale": nonnegative(10.0, traced=True),
        "model.inverted_iterations": positive(2, traced=True),
        **loss_weights(cross_entropy=1.0, regression=0.033),
        **group_scales("attention", "attribute_routing", "decoder"),
    }


def _routes(config: ConfigDict) -> bool:
    """With a single pass, there are no weights for routing."""
    return config.model.inverted_iterations > 1


def _unused(config: ConfigDict) -> Iterator[Unused]:
    if not _routes(config):
        fields = ("model.plus.capsule_dim", *group_scales("attribute_routing"))
        yield Unused(fields, "model.inverted_iterations is 1")


HRT_PLUS_FAMILY = Family(build_hrt_plus, _settings, unused=_unused, structure=_routes)
