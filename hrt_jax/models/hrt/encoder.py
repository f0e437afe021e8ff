"""HRT's encoder (eq. 1 to 3): patches to capsules, capsules to agreement.

A module here multiplies its weights together once, and returns the function that it
applies to each image. Weights keep the pose matrix's axes first and the long axes
last, so that sums over a capsule's 16 entries vectorise.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from hrt_jax.compute.chunks import keep_for_backward
from hrt_jax.compute.precision import matmul
from hrt_jax.models.layers import CapsuleNorm, unfused
from hrt_jax.routing import Capped, em_routing, inverted_routing

SIDE = 4  # A capsule is a 4x4 pose matrix, flattened by rows.
CAPSULE_DIM = SIDE * SIDE

Patches = Float[Array, "patch channel"]
Capsules = Float[Array, "patch dim"]


class PatchRouting(nn.Module):
    """Bottom-up: each patch's primary capsules vote for one patch capsule."""

    num_primary: int = 128
    use_em: bool = True
    num_iters: int | Capped = 5
    background: bool = True
    inverse_temperature: float = 1e-3
    normalize: bool = True

    @nn.compact
    def __call__(self, channels: int) -> Callable[[Patches], Capsules]:
        poses = (SIDE, SIDE, self.num_primary)
        kernel = self.param("pose_kernel", _uniform, (*poses, channels), channels)
        bias = self.param("pose_bias", _uniform, poses, channels)
        transform = self.param("transform", nn.initializers.normal(1.0), poses)
        combine = (self._em if self.use_em else self._mean)(kernel, bias, transform)
        if not self.normalize:
            return combine
        normalize = CapsuleNorm(name="norm")(CAPSULE_DIM)
        return lambda patches: normalize(combine(patches))

    @nn.nowrap
    def _em(self, kernel: Array, bias: Array, transform: Array) -> Callable:
        channels = kernel.shape[-1]
        shape = (self.num_primary, channels + 1)
        activation_layer = self.param("activation_layer", _uniform, shape, channels)
        beta = self.param("beta", nn.initializers.zeros, ())
        gamma = self.param("gamma", nn.initializers.zeros, ())
        # Vote = pose @ T is linear, so T goes into the pose layer. Biases are the
        # weights of a constant channel, which saves a pass over the votes.
        pose_layer = jnp.concatenate([kernel, bias[..., None]], axis=-1)
        vote_layer = (pose_layer[:, :, None] * transform[None, ..., None]).sum(axis=1)
        layer = jnp.concatenate(
            [vote_layer.reshape(-1, channels + 1), activation_layer]
        )

        def route(primary: Float[Array, "dim+1 primary"]) -> Array:
            return em_routing(
                primary[:-1, None].T,
                nn.sigmoid(primary[-1]),
                num_iters=self.num_iters,
                background=self.background,
                beta=beta,
                gamma=gamma,
                inverse_temperature=self.inverse_temperature,
            ).parents[0]

        def combine(patches: Patches) -> Capsules:
            patches = jnp.pad(patches, ((0, 0), (0, 1)), constant_values=1)
            primary = matmul(patches, layer, transposed=True)
            primary = primary.reshape(len(patches), -1, self.num_primary)
            return jax.vmap(route)(unfused(keep_for_backward(primary)))

        return combine

    @nn.nowrap
    def _mean(self, kernel: Array, bias: Array, transform: Array) -> Callable:
        """The plain mean of the votes is affine in the patch: they need not exist."""
        mean_vote = transform.swapaxes(0, 1).reshape(1, SIDE, -1) / self.num_primary
        mean_vote = mean_vote.repeat(SIDE, axis=0)
        kernel, bias = (
            mean_vote @ x.reshape(SIDE, SIDE * self.num_primary, -1)
            for x in (kernel, bias)
        )
        kernel, bias = kernel.reshape(CAPSULE_DIM, -1), bias.reshape(CAPSULE_DIM, 1)
        # Patches last, or the kernel's gradient would be a slow, transposed product.
        return lambda patches: keep_for_backward(unfused(kernel @ patches.T) + bias).T


class AttributeRouting(nn.Module):
    """Top-down: patch capsules vote for parents that start as attribute capsules."""

    num_iters: int | Capped = 2
    vote_softmax: bool = True
    agreement_scale: float = 0.25
    shared_votes: bool = False

    @nn.compact
    def __call__(
        self, attribute_capsules: Float[Array, "attr dim"], num_patches: int
    ) -> Callable[[Capsules, Bool[Array, " patch"]], Float[Array, "attr patch"]]:
        num_attributes = len(attribute_capsules)
        shape = (SIDE, SIDE, num_attributes, 1 if self.shared_votes else num_patches)
        deviation = (num_attributes / (SIDE * num_patches)) ** 0.5
        transform = self.param("transform", nn.initializers.normal(deviation), shape)
        normalize = CapsuleNorm(name="norm")(CAPSULE_DIM)

        def agreement(capsules: Capsules, mask: Array) -> Array:
            # Flat, or XLA would keep the patch-major layout and not vectorise.
            entries = unfused(capsules.T.ravel()).reshape(SIDE, SIDE, 1, num_patches)
            # Copied to each attribute by a product: its gradient is then a product
            # too, where a broadcast's would be a slow strided sum.
            poses = jnp.ones((SIDE, SIDE, num_attributes, 1), capsules.dtype) @ entries
            votes = unfused((poses[:, :, None] * transform[None]).sum(axis=1))
            votes = votes.reshape(CAPSULE_DIM, num_attributes, num_patches)
            if self.vote_softmax:
                votes = jax.nn.softmax(votes, axis=0)
            return inverted_routing(
                votes.T,
                attribute_capsules,
                num_iters=self.num_iters,
                normalize=lambda sums: unfused(normalize(unfused(sums.T).T).T).T,
                agreement_scale=self.agreement_scale,
                mask=mask,
            ).agreement.T

        return agreement


def _uniform(key: Array, shape: tuple[int, ...], fan_in: int) -> Array:
    return jax.random.uniform(key, shape, minval=-1.0) / fan_in**0.5
