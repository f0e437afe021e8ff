"""The Hybrid Routing Transformer: encoder (eq. 1 to 3), attention (4), decoder (5)."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.compute.chunks import keep_for_backward, map_images, vmap_items
from hrt_jax.compute.precision import matmul
from hrt_jax.models.hrt import speed
from hrt_jax.models.hrt.baseline_encoders import ConvolutionAttention, KeyAttention
from hrt_jax.models.hrt.decoder import Decoded, Decoder, score_classes
from hrt_jax.models.hrt.encoder import CAPSULE_DIM, AttributeRouting, PatchRouting
from hrt_jax.models.layers import random_unit_vectors, unit_length
from hrt_jax.models.records import Inputs


class HrtOutputs(NamedTuple):
    class_scores: Float[Array, "batch cls"]
    attribute_scores: Float[Array, "batch attr"]
    """After gating. Their dot product with a unit class vector is the class's score."""
    ungated_scores: Float[Array, "batch attr"]
    attention: Float[Array, "batch attr patch"]
    agreement: Float[Array, "batch attr patch"]
    patch_capsules: Float[Array, "batch patch dim"] | None


class HRT(nn.Module):
    patch_routing: nn.Module = PatchRouting()
    """Any module from a channel count to a function from patches to capsules."""
    attribute_routing: nn.Module = AttributeRouting()
    decoder: Decoder = Decoder()
    word_dim: int = 300
    unit_patches: bool = True
    train_attributes: bool = True
    unit_attributes: bool = False
    encoder: str = "capsules"
    """`capsules`, or a baseline without routing: `keys`, `convolution` or `none`."""
    gates: bool = True
    chunk_size: int = 0
    """Images computed at a time. 0 chooses by the device."""

    @nn.compact
    def __call__(
        self, inputs: Inputs, class_vectors: Float[Array, "cls attr"]
    ) -> HrtOutputs:
        shape = (class_vectors.shape[1], self.word_dim)
        vectors = self._attribute_weights("attribute_vectors", shape)
        if self.unit_attributes:
            vectors = unit_length(vectors)
        _, num_patches, channels = inputs.regions.shape
        route_patches, agree = self._encoder(vectors, num_patches, channels)
        decode = self.decoder(vectors, channels)

        def to_patches(regions: Array) -> Array:
            patches = regions.astype(vectors.dtype)
            return unit_length(patches) if self.unit_patches else patches

        def to_capsules(regions: Array) -> Array:
            assert route_patches
            if type(self.patch_routing) is not PatchRouting:  # It may mix patches.
                return jax.vmap(route_patches)(to_patches(regions))
            patches = to_patches(regions.reshape(-1, channels))
            capsules = route_patches(patches)  # Eq. 1 and 2.
            return capsules.reshape(len(regions), num_patches, -1)

        def attend(keys: Array, mask: Array) -> tuple[Array, Array]:
            keys = keys if route_patches else to_patches(keys)
            agreement = agree(keys, mask)  # Eq. 3.
            attention = nn.softmax(agreement, axis=1, where=mask[None])  # Eq. 4.
            return attention, agreement

        def score(regions: Array, attention: Array) -> Decoded:
            aligned = matmul(attention, to_patches(regions))  # Eq. 4: the features H.
            return decode(keep_for_backward(aligned))

        routing_chunk, attention_chunk, decoder_chunk = speed.chunk_sizes(
            num_patches,
            CAPSULE_DIM * len(vectors) * num_patches if route_patches else 0,
            runs_em=getattr(self.patch_routing, "use_em", False),
            override=self.chunk_size,
        )
        # The attention's keys are the patch capsules or, in a baseline, the patches.
        keys, capsules = inputs.regions, None
        if route_patches:
            keys = capsules = map_images(to_capsules, keys, chunk_size=routing_chunk)
            is_ours = isinstance(self.attribute_routing, AttributeRouting)
            if is_ours and capsules.shape[1:] != (num_patches, CAPSULE_DIM):
                raise ValueError(
                    f"The patch routing gives capsules of shape {capsules.shape[1:]}, "
                    f"but must give (patch, {CAPSULE_DIM}) for each image."
                )
        attention, agreement = map_images(
            vmap_items(attend), keys, inputs.mask, chunk_size=attention_chunk
        )
        scores, gates = map_images(
            vmap_items(score), inputs.regions, attention, chunk_size=decoder_chunk
        )
        gated = scores * gates if self.gates else scores
        class_scores = score_classes(gated, class_vectors)  # Eq. 5.
        return HrtOutputs(class_scores, gated, scores, attention, agreement, capsules)

    @nn.nowrap
    def _attribute_weights(self, name: str, shape: tuple[int, int]) -> Array:
        weights = self.param(name, random_unit_vectors, shape)
        return weights if self.train_attributes else jax.lax.stop_gradient(weights)

    @nn.nowrap
    def _encoder(
        self, vectors: Array, num_patches: int, channels: int
    ) -> tuple[Callable | None, Callable]:
        """Returns patches -> capsules (None in a baseline), and keys -> agreement."""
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
        route_patches = self.patch_routing(channels)
        return route_patches, self.attribute_routing(parents, num_patches)
