"""A 3x3 convolution in 4/9 of the multiplications: Winograd's F(2x2, 3x3).

XLA's CPU convolution is a plain matrix product, which takes twice as long.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.compute.precision import matmul


def convolve_3x3(
    maps: Float[Array, "batch height width in_channel"],
    kernel: Float[Array, "3 3 in_channel out_channel"],
) -> Float[Array, "batch height width out_channel"]:
    """Convolves at stride 1, with one pixel of zeros around `maps`."""
    batch, height, width, channels = maps.shape
    padding = ((0, 0), (1, 1 + height % 2), (1, 1 + width % 2), (0, 0))
    # Each transform works on one axis and puts its result in front, so the second call
    # finds the other axis in the same place. The barriers keep XLA from fusing the
    # two calls, which would repeat the first for every output of the second.
    barrier = jax.lax.optimization_barrier
    tiles = _spread_tiles(barrier(_spread_tiles(jnp.pad(maps, padding))))
    taps = _spread_taps(barrier(_spread_taps(kernel)))
    products = matmul(tiles.reshape(16, -1, channels), taps.reshape(16, channels, -1))
    products = products.reshape(*tiles.shape[:-1], -1)
    pixels = _gather(barrier(_gather(products)))
    pixels = jnp.einsum("ijbyxc->byixjc", pixels)
    pixels = pixels.reshape(batch, height + height % 2, width + width % 2, -1)
    return pixels[:, :height, :width]


def _spread_tiles(maps: Array) -> Array:
    end = maps.shape[2] - 3
    a, b, c, d = (maps[:, :, start : start + end : 2] for start in range(4))
    return jnp.stack([a - c, b + c, c - b, b - d])


def _spread_taps(kernel: Array) -> Array:
    a, b, c = kernel[:, 0], kernel[:, 1], kernel[:, 2]
    return jnp.stack([a, (a + b + c) / 2, (a - b + c) / 2, c])


def _gather(products: Array) -> Array:
    a, b, c, d = products[:, 0], products[:, 1], products[:, 2], products[:, 3]
    return jnp.stack([a + b + c, b - c - d])
