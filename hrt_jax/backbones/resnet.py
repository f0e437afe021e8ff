"""A frozen ResNet of any depth, with batch norm folded into its convolutions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.backbones.winograd import convolve_3x3
from hrt_jax.compute.precision import matmul, operand_type


class Conv(NamedTuple):
    kernel: Float[Array, "height width in_channel out_channel"]
    bias: Float[Array, " out_channel"]


class Block(NamedTuple):
    """Two convolutions (basic) or three (bottleneck) beside a shortcut."""

    convs: list[Conv]
    shortcut: Conv | None


class ResNet(NamedTuple):
    stem: Conv
    stages: list[list[Block]]


def apply(
    weights: ResNet, images: Float[Array, "batch height width 3"], *, last_stride: int
) -> tuple[Float[Array, "batch patch channel"], Float[Array, "batch channel"]]:
    """Returns the last stage's patches, row by row, and their mean."""
    maps = jax.nn.relu(_convolve(weights.stem, images, stride=2))
    maps = _max_pool(maps)
    strides = [1, *[2] * (len(weights.stages) - 2), last_stride]
    for blocks, stride in zip(weights.stages, strides, strict=True):
        for position, block in enumerate(blocks):
            maps = _residual(block, maps, stride=stride if position == 0 else 1)
    patches = maps.reshape(len(maps), -1, maps.shape[-1])
    return patches, patches.mean(axis=1)


def _residual(block: Block, maps: Array, *, stride: int) -> Array:
    # The first 3x3 convolution takes the stride ("v1.5", as torchvision's weights do).
    strided = 0 if len(block.convs) == 2 else 1
    branch = maps
    for position, conv in enumerate(block.convs):
        if position > 0:
            branch = jax.nn.relu(branch)
        branch = _convolve(conv, branch, stride=stride if position == strided else 1)
    if block.shortcut is not None:
        maps = _convolve(block.shortcut, maps, stride=stride)
    return jax.nn.relu(maps + branch)


def _convolve(conv: Conv, maps: Array, *, stride: int) -> Array:
    # An export traces without jit, for a runtime whose own convolution is fast.
    for_xla = not jax.config.values["jax_disable_jit"]
    on_cpu = for_xla and jax.default_backend() == "cpu"
    convolve = _convolve_on_cpu if on_cpu else _convolve_rounded
    return convolve(maps, conv.kernel, stride) + conv.bias[None, None, None]


def _convolve_on_cpu(maps: Array, kernel: Array, stride: int) -> Array:
    """As matrix products where possible, since XLA's CPU convolution is slow."""
    if len(kernel) == 1:
        return matmul(maps[:, ::stride, ::stride], kernel[0, 0])
    if len(kernel) == 3 and stride == 1:
        return convolve_3x3(maps, kernel)
    return _convolve_plainly(maps, kernel, stride)


def _convolve_rounded(maps: Array, kernel: Array, stride: int) -> Array:
    dtype = operand_type() or maps.dtype
    rounded = _convolve_plainly(maps.astype(dtype), kernel.astype(dtype), stride)
    return rounded.astype(maps.dtype)


def _convolve_plainly(maps: Array, kernel: Array, stride: int) -> Array:
    return jax.lax.conv_general_dilated(
        maps,
        kernel,
        window_strides=(stride, stride),
        padding=[(len(kernel) // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def _max_pool(maps: Array) -> Array:
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    window, strides = (1, 3, 3, 1), (1, 2, 2, 1)
    return jax.lax.reduce_window(maps, -jnp.inf, jax.lax.max, window, strides, padding)
