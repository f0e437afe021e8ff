"""The trained half of HRT+: attention for each attribute, refined by routing."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
from jaxtyping import Array, Bool, Float

from hrt_jax.compute.chunks import (
    CACHED_PATCHES,
    chunk_for,
    keep_for_backward,
    map_images,
    vmap_items,
)
from hrt_jax.compute.precision import matmul
from hrt_jax.models.layers import unit, unit_length
from hrt_jax.models.records import Inputs
from hrt_jax.routing import layer_norm
from hrt_jax.routing.iterations import Capped, limit_of, refine

Patches = Float[Array, "patch channel"]
Logits = Float[Array, "attr patch"]

FOCUS = 10.0  # How much attention favours the patches that are like the whole image.


def lift(vectors: Any) -> Any:
    """Unit length after one constant entry, so that `large` differs from `larger`."""
    numpy = vectors.__array_namespace__()
    return unit(numpy.pad(vectors, ((0, 0), (0, 1)), constant_values=0.5))


class Refinement(nn.Module):
    """Refines attention logits by inverted routing, with one parent per attribute.

    Votes are shared between positions and diagonal, so no tensor of them is needed.
    """

    num_iters: int | Capped = 2
    capsule_dim: int = 64

    @nn.compact
    def __call__(
        self, num_attributes: int, channels: int
    ) -> Callable[[Patches, Logits, Bool[Array, " patch"]], Logits]:
        dim = self.capsule_dim
        kernel = self.param("pose_kernel", nn.initializers.normal(1.0), (channels, dim))
        transform = self.param("transform", nn.initializers.ones, (num_attributes, dim))
        strength = self.param("strength", nn.initializers.zeros, (num_attributes, 1))

        def route(patches: Patches, initial: Logits, mask: Array) -> Logits:
            capsules = layer_norm(patches @ kernel)

            def iterate(logits: Logits) -> Logits:
                shares = nn.softmax(logits, where=mask[None])
                parents = layer_norm(shares @ capsules * transform)
                return initial + strength * transform * parents / dim**0.5 @ capsules.T

            return refine(iterate, initial, self.num_iters)

        return route


class AttributeAttention(nn.Module):
    attribute_routing: Refinement = Refinement()
    chunk_size: int = 0

    @nn.compact
    def __call__(
        self, inputs: Inputs, patch_mean: Float[Array, " channel"], num_attributes: int
    ) -> tuple[Float[Array, "batch attr"], Float[Array, "batch attr patch"]]:
        """Returns the attribute scores, and each attribute's attention over patches."""
        shape = (num_attributes, len(patch_mean))
        keys = self.param("attention", nn.initializers.zeros, shape)
        values = self.param("decoder", nn.initializers.zeros, shape)
        has_routing = limit_of(self.attribute_routing.num_iters) > 1
        route = self.attribute_routing(*shape) if has_routing else None

        def score_image(
            regions: Array, mask: Array, summary: Array
        ) -> tuple[Array, Array]:
            patches = unit_length(regions.astype(keys.dtype)) - patch_mean[None]
            global_features = unit_length(summary.astype(keys.dtype))
            logits = keep_for_backward(
                matmul(keys + FOCUS * global_features[None], patches, transposed=True)
            )
            if route:
                logits = route(patches, logits, mask)
            attention = nn.softmax(logits, where=mask[None])
            patch_scores = keep_for_backward(matmul(values, patches, transposed=True))
            return (attention * patch_scores).sum(axis=1), attention

        # With no tensor of votes, several times as many patches fit in cache.
        size = self.chunk_size or chunk_for(5 * CACHED_PATCHES // inputs.mask.shape[1])
        return map_images(vmap_items(score_image), *inputs, chunk_size=size)
