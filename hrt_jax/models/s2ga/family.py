"""S2GA as a config describes it: its module, its input's whitening and its losses."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from hrt_jax.features.inputs import Features
from hrt_jax.models import losses
from hrt_jax.models.family import Family, loss_weights
from hrt_jax.models.records import STATISTICS, Classes, Inputs, Model, Params, Reasons
from hrt_jax.models.s2ga.model import S2GA, S2gaOutputs, even_weights, squared_distances
from hrt_jax.models.whitening import fit_whitening, whiten
from hrt_jax.settings import Setting, Settings, Unused, nonnegative, one_of, positive


def build_s2ga(config: ConfigDict, attribute_vectors: np.ndarray) -> Model:
    del attribute_vectors  # Its attributes are columns without names.
    own = config.model.s2ga
    module = S2GA(
        own.layers, own.latent_dim, own.prototype_relu, own.distance == "cosine"
    )

    def init(key: Array, inputs: Inputs, class_vectors: Array) -> Params:
        return module.init(key, inputs, class_vectors)["params"]

    def statistics(
        features: Features, labels: np.ndarray, vectors: np.ndarray
    ) -> Params:
        spread = np.sqrt(vectors.var(axis=0).sum(keepdims=True)) + 1e-12
        classes = {"class_mean": vectors.mean(axis=0), "class_spread": spread}
        return fit_whitening(features, labels) | classes

    def apply(params: Params, inputs: Inputs, class_vectors: Array) -> S2gaOutputs:
        if own.whiten:
            fixed = params[STATISTICS]
            inputs = whiten(fixed, inputs)
            # Eq. 10 could absorb this, but would learn much more slowly.
            centred = class_vectors - fixed["class_mean"][None]
            class_vectors = centred / fixed["class_spread"][None]
        return module.apply({"params": params}, inputs, class_vectors)  # type: ignore[return-value]

    def terms(
        outputs: S2gaOutputs, labels: Array, classes: Classes
    ) -> dict[str, Array]:
        images, prototypes = outputs.image_vectors, outputs.prototypes
        distances = squared_distances(images, prototypes)
        is_own = jax.nn.one_hot(labels, len(prototypes), dtype=bool)
        alignment = distances.sum(axis=1, where=is_own)  # Eq. 11.
        if own.alignment == "contrastive":  # Eq. 12, with each other class in turn.
            hinges = jax.nn.relu(own.margin + alignment[:, None] - distances)
            alignment = hinges.sum(axis=1, where=~is_own)
        errors = outputs.guides - classes.vectors[labels][None]
        return {
            "guide": (errors**2).sum() / len(labels),  # Eq. 5, for each layer.
            "alignment": alignment.mean(),
            "cross_entropy": losses.cross_entropy(
                images @ prototypes.T, labels
            ),  # Eq. 13.
        }

    def explain(outputs: S2gaOutputs, class_vectors: Array, chosen: Array) -> Reasons:
        regions, prototypes = outputs.region_shares, outputs.prototypes[chosen]
        products = jnp.einsum("brc,bkc->bkr", regions, prototypes)
        image_squares = (outputs.image_vectors**2).sum(axis=1, keepdims=True)
        squares = (prototypes**2).sum(axis=2)
        if own.distance == "cosine":
            lengths = jnp.sqrt(jnp.maximum(image_squares * squares, 1e-30))
            shares, rest = products / lengths[..., None], jnp.zeros_like(squares)
        else:
            shares, rest = 2 * products, -image_squares - squares
        even = even_weights(regions.any(axis=2), regions)
        weights = outputs.attention.mean(axis=0) if own.layers else even
        return Reasons(shares, rest, region_weights=weights)

    return Model(
        init, apply, terms, statistics if own.whiten else None, explain=explain
    )


def _settings() -> Settings:
    return {
        "model.s2ga.layers": nonnegative(2),
        "model.s2ga.latent_dim": positive(128),
        "model.s2ga.alignment": one_of("squared", "contrastive"),
        "model.s2ga.margin": nonnegative(0.1, traced=True),
        "model.s2ga.distance": one_of("euclidean", "cosine"),
        "model.s2ga.prototype_relu": Setting(True),
        "model.s2ga.whiten": Setting(False),
        **loss_weights(cross_entropy=1.0, guide=1.0, alignment=1.0),
    }


def _unused(config: ConfigDict) -> Iterator[Unused]:
    if config.model.s2ga.alignment == "squared":
        yield Unused(("model.s2ga.margin",), "model.s2ga.alignment is squared")
    if not config.model.s2ga.layers:
        fields = ("model.s2ga.latent_dim", "loss.weights.guide")
        yield Unused(fields, "model.s2ga.layers is 0")


S2GA_FAMILY = Family(build_s2ga, _settings, unused=_unused)
