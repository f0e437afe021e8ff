"""HRT as a config describes it: its modules, initial weights and loss terms."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hrt_jax.models import losses
from hrt_jax.models.hrt import HRT, HrtOutputs
from hrt_jax.models.hrt_decoder import Decoder
from hrt_jax.models.hrt_encoder import CAPSULE_DIM, AttributeRouting, PatchRouting
from hrt_jax.models.layers import unit_length
from hrt_jax.models.records import Classes, Inputs, Model, Params


def build_hrt(
    config: ConfigDict, attribute_vectors: Float[np.ndarray, "attr word"]
) -> Model:
    module = _module(config, word_dim=attribute_vectors.shape[1])

    def init(key: Array, inputs: Inputs, class_vectors: Array) -> Params:
        params = dict(module.init(key, inputs, class_vectors)["params"])
        capsules = factor_analysis(attribute_vectors, CAPSULE_DIM)
        params["attribute_vectors"] = unit_length(jnp.asarray(attribute_vectors))
        params["attribute_capsules"] = unit_length(jnp.asarray(capsules))
        return params

    def apply(params: Params, inputs: Inputs, class_vectors: Array) -> HrtOutputs:
        return module.apply({"params": params}, inputs, class_vectors)  # type: ignore[return-value]

    def terms(outputs: HrtOutputs, labels: Array, classes: Classes) -> dict[str, Array]:
        calibrated = outputs.class_scores + classes.gamma[None]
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

    return Model(init, apply, terms)


def factor_analysis(
    vectors: Float[np.ndarray, "attr word"], dim: int
) -> Float[np.ndarray, "attr dim"]:
    """Each vector's `dim` factors, with zeros for those that too few vectors lack."""
    from sklearn.decomposition import FactorAnalysis  # Slow to import; rarely needed.

    count = min(dim, len(vectors) - 1, vectors.shape[1])
    analysis = FactorAnalysis(count, random_state=0)
    factors = analysis.fit_transform(vectors.astype(np.float64))
    return np.pad(factors, ((0, 0), (0, dim - count))).astype(vectors.dtype)


def _module(config: ConfigDict, *, word_dim: int) -> HRT:
    model = config.model
    return HRT(
        PatchRouting(
            num_primary=model.primary_capsules,
            use_em=model.patch_routing == "em",
            num_iters=model.em_iterations,
            background=model.em_background,
            normalize=model.patch_norm,
        ),
        AttributeRouting(
            num_iters=model.inverted_iterations,
            vote_softmax=model.vote_softmax,
            agreement_scale=model.agreement_scale,
            initial_norm_scale=model.init.parent_norm_scale,
            initial_vote_scale=model.init.vote_scale,
            start_positions_alike=model.init.positions_alike,
        ),
        Decoder(initial_score_scale=model.init.score_scale),
        word_dim=word_dim,
        unit_patches=model.unit_patches,
        train_attributes=model.train_attributes,
        chunk_size=config.compute.chunk_size,
    )
