"""HRT's initial weights, where they are not the modules' random ones."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hrt_jax.models.hrt.encoder import CAPSULE_DIM, SIDE
from hrt_jax.models.layers import unit_length
from hrt_jax.models.records import Params

_COMMON_VOTE, _OWN_VOTE = 0.5, 0.4


def initial_weights(
    random: Params,
    attribute_vectors: Float[np.ndarray, "attr word"],
    init: Mapping[str, Any],
) -> Params:
    """Starts the attributes at their word vectors, and applies `model.init.*`.

    Votes from the attributes and a large parent bias make the agreement start as a
    nearly linear likeness between a patch's capsule and an attribute's, which learns
    much faster than the authors' flat attention. A large pose bias keeps the capsules
    from following the random pose kernel meanwhile.
    """
    params = jax.tree.map(lambda weight: weight, random)
    params["attribute_vectors"] = unit_length(jnp.asarray(attribute_vectors))
    if "attribute_capsules" not in params:
        return params
    capsules = unit_length(jnp.asarray(factor_analysis(attribute_vectors, CAPSULE_DIM)))
    params["attribute_capsules"] = capsules
    if "pose_bias_scale" in init:
        params["patch_routing"]["pose_bias"] *= init["pose_bias_scale"]
    if "parent_bias" not in init:
        return params

    routing, identity = params["attribute_routing"], jnp.eye(SIDE)
    # With this parent, agreement is a vote's trace: for pose @ W.T, their dot product.
    trace = (identity - identity.mean()).ravel()
    routing["norm"]["bias"] += init["parent_bias"] * trace
    if init.get("votes") == "attributes":
        own = capsules.reshape(-1, SIDE, SIDE).T
        transform = _COMMON_VOTE * identity[..., None] + _OWN_VOTE * own
        routing["transform"] = jnp.broadcast_to(
            transform[..., None], routing["transform"].shape
        )
    return params


def factor_analysis(
    vectors: Float[np.ndarray, "attr word"], dim: int
) -> Float[np.ndarray, "attr dim"]:
    """Each vector's `dim` factors, with zeros for those that too few vectors lack."""
    from sklearn.decomposition import FactorAnalysis  # Slow to import; rarely needed.

    count = min(dim, len(vectors) - 1, vectors.shape[1])
    if not count:
        return np.zeros((len(vectors), dim), vectors.dtype)
    analysis = FactorAnalysis(count, random_state=0)
    factors = analysis.fit_transform(vectors.astype(np.float64))
    return np.pad(factors, ((0, 0), (0, dim - count))).astype(vectors.dtype)
