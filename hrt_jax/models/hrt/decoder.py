"""HRT's decoder (eq. 5): attribute-aligned features to attribute and class scores."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
from jaxtyping import Array, Float

from hrt_jax.models.layers import unit_length


class Decoded(NamedTuple):
    scores: Float[Array, " attr"]
    """Psi in eq. 5, v_a W_d h_a: how much of each attribute the image shows."""
    gates: Float[Array, " attr"]
    """sigmoid(v_a W_beta h_a): how much each attribute counts for this image."""


class Decoder(nn.Module):
    """Given attribute vectors v, returns the function of an image's features h."""

    @nn.compact
    def __call__(
        self, attribute_vectors: Float[Array, "attr word"], channels: int
    ) -> Callable[[Float[Array, "attr channel"]], Decoded]:
        shape = (attribute_vectors.shape[1], channels)
        score_kernel = self.param("score_kernel", nn.initializers.normal(1.0), shape)
        gate_kernel = self.param("gate_kernel", nn.initializers.zeros, shape)
        score_keys = attribute_vectors @ score_kernel
        gate_keys = attribute_vectors @ gate_kernel
        return lambda aligned: Decoded(
            scores=(aligned * score_keys).sum(axis=1),
            gates=nn.sigmoid((aligned * gate_keys).sum(axis=1)),
        )


def score_classes(
    gated_scores: Float[Array, "batch attr"], class_vectors: Float[Array, "cls attr"]
) -> Float[Array, "batch cls"]:
    """Eq. 5. The paper gates the class vectors instead, which gives the same sum."""
    return gated_scores @ unit_length(class_vectors).T
