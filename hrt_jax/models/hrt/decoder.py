"""HRT's decoder (eq. 5): attribute-aligned features to attribute scores."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
from jaxtyping import Array, Float


class Decoded(NamedTuple):
    scores: Float[Array, " attr"]
    """The paper's psi: how much of each attribute the image shows."""
    gates: Float[Array, " attr"]
    """From 0 to 1: how much each attribute counts for this image."""


class Decoder(nn.Module):
    """Returns the function for one image, with the attribute vectors multiplied in."""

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
