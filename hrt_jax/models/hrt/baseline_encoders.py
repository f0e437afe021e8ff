"""Attention without routing: what HRT's encoder is compared with."""

from collections.abc import Callable

import flax.linen as nn
from jaxtyping import Array, Float

from hrt_jax.compute.precision import matmul
from hrt_jax.models.hrt.encoder import Patches
from hrt_jax.routing import layer_norm

Agreement = Callable[[Patches], Float[Array, "attr patch"]]


class KeyAttention(nn.Module):
    """DAZLE's: a patch's product with a linear map of the attribute's vector."""

    @nn.compact
    def __call__(
        self, attribute_vectors: Float[Array, "attr word"], channels: int
    ) -> Agreement:
        shape = (attribute_vectors.shape[1], channels)
        keys = attribute_vectors @ self.param(
            "key_kernel", nn.initializers.zeros, shape
        )
        return lambda patches: matmul(keys, patches, transposed=True)


class ConvolutionAttention(nn.Module):
    """The paper's Table II: two 1x1 convolutions in place of the two routings."""

    width: int = 128

    @nn.compact
    def __call__(
        self, attribute_capsules: Float[Array, "attr dim"], channels: int
    ) -> Agreement:
        start, dim = nn.initializers.lecun_normal(), attribute_capsules.shape[1]
        first = self.param("first_kernel", start, (channels, self.width))
        second = self.param("second_kernel", start, (self.width, dim))
        return lambda patches: (
            attribute_capsules @ layer_norm(nn.relu(patches @ first) @ second).T
        )
