"""Attention without routing: what HRT's encoder is compared with."""

from collections.abc import Callable

import flax.linen as nn
from jaxtyping import Array, Float

from hrt_jax.compute.precision import matmul
from hrt_jax.models.hrt.encoder import Patches
from hrt_jax.routing import layer_norm

Agreement = Callable[[Patches], Float[Array, "attr patch"]]


class KeyAttention(nn.Module):
    """DAZLE's attention logits: each patch's product with a projected attribute."""

    @nn.compact
    def __call__(
        self, attribute_vectors: Float[Array, "attr word"], channels: int
    ) -> Agreement:
        shape = (attribute_vectors.shape[1], channels)
        kernel = self.param("key_kernel", nn.initializers.zeros, shape)
        keys = attribute_vectors @ kernel
        return lambda patches: matmul(keys, patches, transposed=True)


class ConvolutionAttention(nn.Module):
    """The paper's Table II: two 1x1 convolutions in place of the two routings."""

    width: int = 128

    @nn.compact
    def __call__(
        self, attribute_capsules: Float[Array, "attr dim"], channels: int
    ) -> Agreement:
        init, dim = nn.initializers.lecun_normal(), attribute_capsules.shape[1]
        first = self.param("first_kernel", init, (channels, self.width))
        second = self.param("second_kernel", init, (self.width, dim))
        return lambda patches: (
            attribute_capsules @ layer_norm(nn.relu(patches @ first) @ second).T
        )
