"""HRT+'s attention as a model of its own, which HRT+ and the blend build on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hrt_jax.features.inputs import Features
from hrt_jax.models import losses
from hrt_jax.models.family import Family, group_scales, loss_weights
from hrt_jax.models.hrt_plus.attention import AttributeAttention, Refinement, lift
from hrt_jax.models.records import STATISTICS, Classes, Inputs, Model, Params, Reasons
from hrt_jax.settings import Settings, Unused, positive

COSINE_SCALE = 10.0
MEAN_IMAGES = 512  # Enough for the mean patch.


class AttentionOutputs(NamedTuple):
    class_scores: Float[Array, "batch cls"]
    attribute_scores: Float[Array, "batch attr"]
    attention: Float[Array, "batch attr patch"]


def build_attention(config: ConfigDict, attribute_vectors: np.ndarray) -> Model:
    del attribute_vectors  # Its attributes are columns without names.
    module = AttributeAttention(
        Refinement(config.model.inverted_iterations, config.model.plus.capsule_dim),
        config.compute.chunk_size,
    )

    def own_part(inputs: Inputs) -> Inputs:
        """Without the image-text model's vector, which may follow the backbone's."""
        return inputs._replace(summary=inputs.summary[:, : inputs.regions.shape[-1]])

    def init(key: Array, inputs: Inputs, class_vectors: Array) -> Params:
        patch_mean, count = jnp.zeros(inputs.regions.shape[-1]), class_vectors.shape[1]
        return module.init(key, own_part(inputs), patch_mean, count)["params"]

    def apply(params: Params, inputs: Inputs, vectors: Array) -> AttentionOutputs:
        patch_mean = params[STATISTICS]["patch_mean"]
        scores, attention = module.apply(
            {"params": params}, own_part(inputs), patch_mean, vectors.shape[1]
        )
        cosines = lift(scores) @ lift(vectors).T
        return AttentionOutputs(COSINE_SCALE * cosines, scores, attention)  # type: ignore[arg-type]

    def terms(outputs: Any, labels: Array, classes: Classes) -> dict[str, Array]:
        scores = outputs.attribute_scores
        cosines = lift(scores) @ lift(classes.vectors).T
        return {
            "cross_entropy": losses.cross_entropy(COSINE_SCALE * cosines, labels),
            "regression": losses.regression_loss(
                scores, classes.vectors[labels], summed=True
            ),
        }

    def explain(outputs: Any, vectors: Array, chosen: Array) -> Reasons:
        products = lift(outputs.attribute_scores)[:, None] * lift(vectors)[chosen]
        shares = COSINE_SCALE * products
        return Reasons(shares[..., :-1], shares[..., -1], outputs.attention)

    return Model(init, apply, terms, _statistics, explain=explain)


def _statistics(features: Features, labels: np.ndarray, vectors: np.ndarray) -> Params:
    some = np.random.default_rng(0).permutation(len(features))[:MEAN_IMAGES]
    means = []
    for row in features.take(some):
        patches = row.regions.astype(np.float32)
        lengths = np.maximum(np.linalg.norm(patches, axis=1, keepdims=True), 1e-12)
        means.append((patches / lengths).mean(axis=0))
    return {"patch_mean": np.mean(means, axis=0)}


def settings() -> Settings:
    return {
        "model.plus.capsule_dim": positive(64),
        "model.inverted_iterations": positive(2, traced=True),
        **loss_weights(cross_entropy=1.0, regression=0.033),
        **group_scales("attention", "attribute_routing", "decoder"),
    }


def routes(config: ConfigDict) -> bool:
    """With a single pass, there are no weights for routing."""
    return config.model.inverted_iterations > 1


def unused(config: ConfigDict) -> Iterator[Unused]:
    if not routes(config):
        fields = ("model.plus.capsule_dim", *group_scales("attribute_routing"))
        yield Unused(fields, "model.inverted_iterations is 1")


ATTENTION_FAMILY = Family(build_attention, settings, unused=unused, structure=routes)
