"""The Hybrid Routing Transformer: its encoder and decoder, joined."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.models.hrt_decoder import Decoded, Decoder
from hrt_jax.models.hrt_encoder import CAPSULE_DIM, AttributeRouting, PatchRouting
from hrt_jax.models.layers import (
    keep_for_backward,
    map_images,
    random_unit_vectors,
    unit_length,
)
from hrt_jax.models.records import Inputs


class HrtOutputs(NamedTuple):
    class_scores: Float[Array, "batch cls"]
    attribute_scores: Float[Array, "batch attr"]
    """Gated. A class's score is their product with its unit vector."""
    ungated_scores: Float[Array, "batch attr"]
    attention: Float[Array, "batch attr patch"]
    agreement: Float[Array, "batch attr patch"]
    patch_capsules: Float[Array, "batch patch dim"]


class HRT(nn.Module):
    patch_routing: PatchRouting = PatchRouting()
    attribute_routing: AttributeRouting = AttributeRouting()
    decoder: Decoder = Decoder()
    word_dim: int = 300
    unit_patches: bool = True
    train_attributes: bool = True
    unit_attributes: bool = False
    cosine_scale: float = 0.0
    chunk_size: int = 1

    @nn.compact
    def __call__(
        self, inputs: Inputs, class_vectors: Float[Array, "cls attr"]
    ) -> HrtOutputs:
        num_attributes = class_vectors.shape[1]
        vectors, attribute_capsules = (
            self.param(name, random_unit_vectors, (num_attributes, dim))
            for name, dim in [
                ("attribute_vectors", self.word_dim),
                ("attribute_capsules", CAPSULE_DIM),
            ]
        )
        if not self.train_attributes:
            vectors = jax.lax.stop_gradient(vectors)
            attribute_capsules = jax.lax.stop_gradient(attribute_capsules)
        if self.unit_attributes:
            vectors = unit_length(vectors)

        _, num_patches, channels = inputs.regions.shape
        route_patches = self.patch_routing(channels)
        route_attributes = self.attribute_routing(attribute_capsules, num_patches)
        decode = self.decoder(vectors, channels)

        def to_patches(regions: Array) -> Array:
            patches = regions.astype(vectors.dtype)
            return unit_length(patches) if self.unit_patches else patches

        def attend(regions: Array, mask: Array) -> tuple[Array, Array, Array]:
            capsules = route_patches(to_patches(regions))
            agreement = route_attributes(capsules, mask)
            return nn.softmax(agreement, axis=1, where=mask[None]), agreement, capsules

        def score(regions: Array, attention: Array) -> Decoded:
            return decode(keep_for_backward(attention @ to_patches(regions)))  # Eq. 4.

        # Two loops, as the weights of either fit in cache and those of both do not.
        each_image = functools.partial(map_images, chunk_size=self.chunk_size)
        attention, agreement, capsules = each_image(attend, inputs.regions, inputs.mask)
        scores, gates = each_image(score, inputs.regions, attention)
        gated = scores * gates
        if self.cosine_scale:
            class_scores = self.cosine_scale * _lift(gated) @ _lift(class_vectors).T
        else:
            class_scores = gated @ unit_length(class_vectors).T
        return HrtOutputs(class_scores, gated, scores, attention, agreement, capsules)


def _lift(vectors: Float[Array, "any attr"]) -> Float[Array, "any attr+1"]:
    """Unit length after one constant entry, so that `large` differs from `larger`."""
    return unit_length(jnp.pad(vectors, ((0, 0), (0, 1)), constant_values=0.5))
