"""The Hybrid Routing Transformer: its encoder and decoder, joined."""

import functools
from collections.abc import Callable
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
from hrt_jax.models.passive_encoders import ConvolutionAttention, KeyAttention
from hrt_jax.models.records import Inputs


class HrtOutputs(NamedTuple):
    class_scores: Float[Array, "batch cls"]
    attribute_scores: Float[Array, "batch attr"]
    """Gated. A class's score is their product with its unit vector."""
    ungated_scores: Float[Array, "batch attr"]
    attention: Float[Array, "batch attr patch"]
    agreement: Float[Array, "batch attr patch"]
    patch_capsules: Float[Array, "batch patch dim"] | None


class HRT(nn.Module):
    patch_routing: PatchRouting = PatchRouting()
    attribute_routing: AttributeRouting = AttributeRouting()
    decoder: Decoder = Decoder()
    word_dim: int = 300
    unit_patches: bool = True
    train_attributes: bool = True
    unit_attributes: bool = False
    encoder: str = "capsules"
    """Or, without routing: DAZLE's `keys`, a `convolution`, or `none`."""
    gates: bool = True
    chunk_size: int = 1

    @nn.compact
    def __call__(
        self, inputs: Inputs, class_vectors: Float[Array, "cls attr"]
    ) -> HrtOutputs:
        shape = (class_vectors.shape[1], self.word_dim)
        vectors = self._attribute_weights("attribute_vectors", shape)
        if self.unit_attributes:
            vectors = unit_length(vectors)
        _, num_patches, channels = inputs.regions.shape
        encode = self._encoder(vectors, num_patches, channels)
        decode = self.decoder(vectors, channels)

        def to_patches(regions: Array) -> Array:
            patches = regions.astype(vectors.dtype)
            return unit_length(patches) if self.unit_patches else patches

        def attend(regions: Array, mask: Array) -> tuple[Array, Array, Array | None]:
            agreement, capsules = encode(to_patches(regions), mask)
            return nn.softmax(agreement, axis=1, where=mask[None]), agreement, capsules

        def score(regions: Array, attention: Array) -> Decoded:
            return decode(keep_for_backward(attention @ to_patches(regions)))  # Eq. 4.

        # Two loops, as the weights of either fit in cache and those of both do not.
        each_image = functools.partial(map_images, chunk_size=self.chunk_size)
        attention, agreement, capsules = each_image(attend, inputs.regions, inputs.mask)
        scores, gates = each_image(score, inputs.regions, attention)
        gated = scores * gates if self.gates else scores
        class_scores = gated @ unit_length(class_vectors).T
        return HrtOutputs(class_scores, gated, scores, attention, agreement, capsules)

    @nn.nowrap
    def _attribute_weights(self, name: str, shape: tuple[int, int]) -> Array:
        weights = self.param(name, random_unit_vectors, shape)
        return weights if self.train_attributes else jax.lax.stop_gradient(weights)

    @nn.nowrap
    def _encoder(self, vectors: Array, num_patches: int, channels: int) -> Callable:
        """From an image's patches and mask to its agreement and patch capsules."""
        if self.encoder == "none":
            return lambda *_: (jnp.zeros((len(vectors), num_patches)), None)
        if self.encoder == "keys":
            by_keys = KeyAttention(name="attention")(vectors, channels)
            return lambda patches, _: (by_keys(patches), None)
        shape = (len(vectors), CAPSULE_DIM)
        parents = self._attribute_weights("attribute_capsules", shape)
        if self.encoder == "convolution":
            convolve = ConvolutionAttention(name="convolution")(parents, channels)
            return lambda patches, _: (convolve(patches), None)
        route_patches = self.patch_routing(channels)
        route_attributes = self.attribute_routing(parents, num_patches)

        def encode(patches: Array, mask: Array) -> tuple[Array, Array]:
            capsules = route_patches(patches)
            return route_attributes(capsules, mask), capsules

        return encode
