"""The Hybrid Routing Transformer: its encoder and decoder, joined."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.compute.chunks import (
    CACHED_PATCHES,
    chunk_for,
    keep_for_backward,
    map_images,
    vmap_items,
)
from hrt_jax.compute.precision import matmul
from hrt_jax.models.hrt.baseline_encoders import ConvolutionAttention, KeyAttention
from hrt_jax.models.hrt.decoder import Decoded, Decoder
from hrt_jax.models.hrt.encoder import CAPSULE_DIM, AttributeRouting, PatchRouting
from hrt_jax.models.layers import (
    random_unit_vectors,
    unit_length,
)
from hrt_jax.models.records import Inputs

_SMALL_VOTES = 40_000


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
    chunk_size: int = 0

    @nn.compact
    def __call__(
        self, inputs: Inputs, class_vectors: Float[Array, "cls attr"]
    ) -> HrtOutputs:
        shape = (class_vectors.shape[1], self.word_dim)
        vectors = self._attribute_weights("attribute_vectors", shape)
        if self.unit_attributes:
            vectors = unit_length(vectors)
        _, num_patches, channels = inputs.regions.shape
        find_capsules, agree = self._encoder(vectors, num_patches, channels)
        decode = self.decoder(vectors, channels)

        def to_patches(regions: Array) -> Array:
            patches = regions.astype(vectors.dtype)
            return unit_length(patches) if self.unit_patches else patches

        def attend(children: Array, mask: Array) -> tuple[Array, Array]:
            agreement = agree(children if find_capsules else to_patches(children), mask)
            return nn.softmax(agreement, axis=1, where=mask[None]), agreement

        def score(regions: Array, attention: Array) -> Decoded:
            aligned = matmul(attention, to_patches(regions))  # Eq. 4.
            return decode(keep_for_backward(aligned))

        def chunk_of(patches: int) -> int:
            return self.chunk_size or chunk_for(patches // num_patches)

        # A loop for each stage, as one's weights fit in cache and all together do not.
        children, capsules = inputs.regions, None
        if find_capsules:

            def to_capsules(regions: Array) -> Array:
                found = find_capsules(to_patches(regions.reshape(-1, channels)))
                return found.reshape(len(regions), num_patches, -1)

            # EM's large weights are read, and their gradient added, once a chunk.
            size = chunk_of(CACHED_PATCHES * (4 if self.patch_routing.use_em else 1))
            children = capsules = map_images(to_capsules, children, chunk_size=size)
        size = chunk_of(CACHED_PATCHES)
        # The votes' layout suits one image, so only very small ones go together.
        votes = CAPSULE_DIM * len(vectors) * num_patches
        few = self.chunk_size or chunk_for(_SMALL_VOTES // votes)
        attention, agreement = map_images(
            vmap_items(attend),
            children,
            inputs.mask,
            chunk_size=few if find_capsules else size,
        )
        scores, gates = map_images(
            vmap_items(score), inputs.regions, attention, chunk_size=size
        )
        gated = scores * gates if self.gates else scores
        class_scores = gated @ unit_length(class_vectors).T
        return HrtOutputs(class_scores, gated, scores, attention, agreement, capsules)

    @nn.nowrap
    def _attribute_weights(self, name: str, shape: tuple[int, int]) -> Array:
        weights = self.param(name, random_unit_vectors, shape)
        return weights if self.train_attributes else jax.lax.stop_gradient(weights)

    @nn.nowrap
    def _encoder(
        self, vectors: Array, num_patches: int, channels: int
    ) -> tuple[Callable | None, Callable]:
        """From patches to capsules, if any; from those and the mask to agreement."""
        if self.encoder == "none":
            return None, lambda *_: jnp.zeros((len(vectors), num_patches))
        if self.encoder == "keys":
            by_keys = KeyAttention(name="attention")(vectors, channels)
            return None, lambda patches, _: by_keys(patches)
        shape = (len(vectors), CAPSULE_DIM)
        parents = self._attribute_weights("attribute_capsules", shape)
        if self.encoder == "convolution":
            convolve = ConvolutionAttention(name="convolution")(parents, channels)
            return None, lambda patches, _: convolve(patches)
        return self.patch_routing(channels), self.attribute_routing(
            parents, num_patches
        )
