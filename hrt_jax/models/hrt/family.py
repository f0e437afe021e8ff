"""HRT or DAZLE as a config describes it: modules, initial weights and loss terms."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hrt_jax.models import losses
from hrt_jax.models.family import Family, own_part
from hrt_jax.models.hrt.initial_weights import initial_weights
from hrt_jax.models.hrt.model import HRT, HrtOutputs
from hrt_jax.models.hrt.routings import ROUTINGS, Routing, chosen_routing
from hrt_jax.models.hrt.settings import (
    dazle_settings,
    hrt_settings,
    unused_by_dazle,
    unused_by_hrt,
)
from hrt_jax.models.layers import unit_length
from hrt_jax.models.records import Classes, Inputs, Model, Params, Reasons


def build_hrt(
    config: ConfigDict, attribute_vectors: Float[np.ndarray, "attr word"]
) -> Model:
    module = _module(config, word_dim=attribute_vectors.shape[1])

    def init(key: Array, inputs: Inputs, class_vectors: Array) -> Params:
        params = module.init(key, inputs, class_vectors)["params"]
        return initial_weights(params, attribute_vectors, _initial_values(config))

    def apply(params: Params, inputs: Inputs, class_vectors: Array) -> HrtOutputs:
        return module.apply({"params": params}, inputs, class_vectors)  # type: ignore[return-value]

    def terms(outputs: HrtOutputs, labels: Array, classes: Classes) -> dict[str, Array]:
        gamma = jnp.where(classes.is_unseen, config.gamma.unseen, config.gamma.seen)
        calibrated = outputs.class_scores + gamma[None]
        if config.loss.calibration == "unseen_mass":
            calibration = losses.unseen_mass_loss(calibrated, classes.is_unseen)
        else:
            calibration = losses.cross_entropy(calibrated, labels)
        gated = config.loss.regress_gated
        return {
            "cross_entropy": losses.cross_entropy(outputs.class_scores, labels),
            "calibration": calibration,
            "regression": losses.regression_loss(
                outputs.attribute_scores if gated else outputs.ungated_scores,
                unit_length(classes.vectors)[labels],
                summed=config.loss.regression == "sum",
            ),
        }

    def explain(outputs: HrtOutputs, class_vectors: Array, chosen: Array) -> Reasons:
        shares = outputs.attribute_scores[:, None] * unit_length(class_vectors[chosen])
        return Reasons(shares, jnp.zeros(chosen.shape), outputs.attention)

    attributes = ("attribute_vectors", "attribute_capsules")
    frozen = () if config.model.train_attributes else attributes
    return Model(init, apply, terms, explain=explain, gives_logits=True, frozen=frozen)


def _module(config: ConfigDict, *, word_dim: int) -> HRT:
    model = config.model
    routings: dict[str, Any] = {
        f"{stage}_routing": x.build(own_part(config, x.settings))
        for stage, x in _routings(config).items()
    }
    return HRT(
        **routings,
        word_dim=word_dim,
        unit_patches=model.unit_patches,
        train_attributes=model.train_attributes,
        unit_attributes=model.unit_attributes,
        encoder=model.get("encoder", "keys"),  # DAZLE has no such setting.
        gates=model.gates,
        chunk_size=config.compute.chunk_size,
    )


def _routings(config: ConfigDict) -> dict[str, Routing]:
    has_capsules = config.model.get("encoder") == "capsules"
    return {x: chosen_routing(config, x) for x in ROUTINGS} if has_capsules else {}


def _initial_values(config: ConfigDict) -> dict[str, Any]:
    """Those fields of `model.init` that the chosen routing modules declare."""
    declared = {x for routing in _routings(config).values() for x in routing.settings}
    fields = config.model.get("init", {}).items()
    return {name: value for name, value in fields if f"model.init.{name}" in declared}


HRT_FAMILY = Family(
    build_hrt, hrt_settings, needs_attribute_vectors=True, unused=unused_by_hrt
)
DAZLE_FAMILY = Family(
    build_hrt, dazle_settings, needs_attribute_vectors=True, unused=unused_by_dazle
)
