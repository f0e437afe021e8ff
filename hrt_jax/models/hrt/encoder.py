"""HRT's encoder: patches to patch capsules (eq. 1, 2), and those to agreement (eq. 3).

Each module combines its weights once and returns the function that is applied to
images. Comments use the paper's symbols; `speed` holds the fast form of each product.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
from jaxtyping import Array, Bool, Float

from hrt_jax.models.hrt import speed
from hrt_jax.models.layers import CapsuleNorm
from hrt_jax.routing import Capped, em_routing, inverted_routing

SIDE = 4  # A capsule is a 4x4 pose matrix, flattened by rows.
CAPSULE_DIM = SIDE * SIDE

Patches = Float[Array, "patch channel"]
Capsules = Float[Array, "patch dim"]


class PatchRouting(nn.Module):
    """Bottom-up routing: each patch's primary capsules vote for one patch capsule.

    Without `use_em`, that capsule is the mean of the votes, as in the authors' code.
    """

    num_primary: int = 128
    use_em: bool = True
    num_iters: int | Capped = 5
    background: bool = True
    inverse_temperature: float = 1e-3
    normalize: bool = True

    @nn.compact
    def __call__(self, channels: int) -> Callable[[Patches], Capsules]:
        # Primary capsule i has the pose M_i = kernel_i f + bias_i, and votes M_i T_i.
        shape = (SIDE, SIDE, self.num_primary)
        weights = speed.PrimaryWeights(
            kernel=self.param("pose_kernel", _uniform, (*shape, channels), channels),
            bias=self.param("pose_bias", _uniform, shape, channels),
            transform=self.param("transform", nn.initializers.normal(1.0), shape),
        )
        route = self._em(weights, channels) if self.use_em else speed.mean_vote(weights)
        if not self.normalize:
            return route
        layer_norm = CapsuleNorm(name="norm")(CAPSULE_DIM)
        return lambda patches: layer_norm(route(patches))

    @nn.nowrap
    def _em(
        self, weights: speed.PrimaryWeights, channels: int
    ) -> Callable[[Patches], Capsules]:
        shape = (self.num_primary, channels + 1)  # The last column is the bias.
        activation_layer = self.param("activation_layer", _uniform, shape, channels)
        beta = self.param("beta", nn.initializers.zeros, ())
        gamma = self.param("gamma", nn.initializers.zeros, ())
        cast_votes = speed.primary_votes(weights, activation_layer)

        def route_patch(
            votes: Float[Array, "primary 1 dim"], logits: Float[Array, " primary"]
        ) -> Float[Array, " dim"]:
            # Eq. 1 and 2: the patch capsule g is the mean of the votes' Gaussian.
            return em_routing(
                votes,
                activations=nn.sigmoid(logits),
                num_iters=self.num_iters,
                background=self.background,
                beta=beta,
                gamma=gamma,
                inverse_temperature=self.inverse_temperature,
            ).parents[0]

        return lambda patches: jax.vmap(route_patch)(*cast_votes(patches))


class AttributeRouting(nn.Module):
    """Top-down routing: patch capsules vote for one parent capsule per attribute."""

    num_iters: int | Capped = 2
    vote_softmax: bool = True
    """A softmax over each vote's entries: in the authors' code, not in the paper."""
    agreement_scale: float = 0.25
    shared_votes: bool = False
    """One transform per attribute, instead of one per attribute and patch position."""

    @nn.compact
    def __call__(
        self, attribute_capsules: Float[Array, "attr dim"], num_patches: int
    ) -> Callable[[Capsules, Bool[Array, " patch"]], Float[Array, "attr patch"]]:
        num_attributes = len(attribute_capsules)
        shape = (SIDE, SIDE, num_attributes, 1 if self.shared_votes else num_patches)
        std = (num_attributes / (SIDE * num_patches)) ** 0.5
        transform = self.param("transform", nn.initializers.normal(std), shape)
        layer_norm = CapsuleNorm(name="norm")(CAPSULE_DIM)

        def agreement(capsules: Capsules, mask: Array) -> Array:
            # Patch r votes g_r W_ra for attribute a.
            votes = speed.attribute_votes(capsules, transform, self.vote_softmax)
            # Eq. 3, with the parents starting as the attribute capsules. The last
            # pass's agreement is the paper's Phi.
            return inverted_routing(
                votes,
                parents=attribute_capsules,
                num_iters=self.num_iters,
                normalize=speed.with_parents_last(layer_norm),
                agreement_scale=self.agreement_scale,
                mask=mask,
            ).agreement.T

        return agreement


def _uniform(key: Array, shape: tuple[int, ...], fan_in: int) -> Array:
    return jax.random.uniform(key, shape, minval=-1.0) / fan_in**0.5
