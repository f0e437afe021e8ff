"""Stacked Semantics-Guided Attention (Yu et al., 2018), by its equations' numbers."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from hrt_jax.models.layers import unit_length
from hrt_jax.models.records import Inputs

Regions = Float[Array, "batch region channel"]
Mask = Bool[Array, "batch region"]


class S2gaOutputs(NamedTuple):
    class_scores: Float[Array, "batch cls"]
    """Minus the squared distance to each prototype (eq. 14), or the cosine."""
    image_vectors: Float[Array, "batch channel"]
    region_shares: Float[Array, "batch region channel"]
    """Each region's weighted features. They sum to `image_vectors`."""
    prototypes: Float[Array, "cls channel"]
    attention: Float[Array, "layer batch region"]
    guides: Float[Array, "layer batch attr"]
    """Each layer's prediction of the image's class vector."""


class GuidedAttention(nn.Module):
    """One layer (eq. 1 to 4). Returns the attention and the predicted class vector."""

    latent_dim: int

    @nn.compact
    def __call__(
        self, regions: Regions, mask: Mask, num_attributes: int
    ) -> tuple[Float[Array, "batch region"], Float[Array, "batch attr"]]:
        def latent(name: str, values: Array) -> Array:
            return nn.relu(nn.Dense(self.latent_dim, False, name=name)(values))

        # The paper has no bias here. Centred features cannot do without one.
        guide = nn.relu(nn.Dense(num_attributes, name="guide")(fuse(regions, mask)))
        hidden = nn.tanh(latent("local", regions) * latent("semantic", guide)[:, None])
        bias = self.param("region_bias", nn.initializers.zeros, (1, mask.shape[1]))
        logits = nn.Dense(1, False, name="attention")(hidden)[..., 0] + bias
        return nn.softmax(logits, where=mask), guide


class S2GA(nn.Module):
    num_layers: int = 2
    latent_dim: int = 128
    prototype_relu: bool = True
    cosine: bool = False

    @nn.compact
    def __call__(
        self, inputs: Inputs, class_vectors: Float[Array, "cls attr"]
    ) -> S2gaOutputs:
        regions = jnp.asarray(inputs.regions, class_vectors.dtype)
        mask, num_attributes = jnp.asarray(inputs.mask), class_vectors.shape[1]
        attentions, guides = [], []
        for index in range(self.num_layers):
            layer = GuidedAttention(self.latent_dim, name=f"layer{index + 1}")
            attention, guide = layer(regions, mask, num_attributes)
            regions += attention[..., None] * regions  # Eq. 8 and 9.
            attentions.append(attention)
            guides.append(guide)
        images = fuse(regions, mask)

        # Small, as what training leaves of a random start is noise for unseen classes.
        init = nn.initializers.variance_scaling(1e-4, "fan_in", "normal")
        embed = nn.Dense(images.shape[1], kernel_init=init, name="prototypes")
        prototypes = embed(class_vectors)  # Eq. 10.
        if self.prototype_relu:
            prototypes = nn.relu(prototypes)
        if self.cosine:
            scores = unit_length(images) @ unit_length(prototypes).T
        else:
            scores = -squared_distances(images, prototypes)
        return S2gaOutputs(
            scores,
            images,
            even_weights(mask, regions)[..., None] * regions,
            prototypes,
            jnp.array(attentions).reshape(self.num_layers, *mask.shape),
            jnp.array(guides).reshape(self.num_layers, len(mask), num_attributes),
        )


def fuse(regions: Regions, mask: Mask) -> Float[Array, "batch channel"]:
    """The mean of the unmasked regions."""
    return jnp.einsum("br,brc->bc", even_weights(mask, regions), regions)


def even_weights(mask: Mask, like: Array) -> Float[Array, "batch region"]:
    return (mask / jnp.maximum(mask.sum(axis=1, keepdims=True), 1)).astype(like.dtype)


def squared_distances(
    images: Float[Array, "batch channel"], prototypes: Float[Array, "cls channel"]
) -> Float[Array, "batch cls"]:
    lengths = (images**2).sum(axis=1)[:, None] + (prototypes**2).sum(axis=1)[None]
    return lengths - 2 * images @ prototypes.T
