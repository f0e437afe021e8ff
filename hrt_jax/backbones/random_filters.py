"""An untrained backbone for simple pictures, which needs no download.

A patch's features say how strongly each of some fixed random filters fires in it.
"""

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float

PATCH_SIZE = 16
_STRIDE, _THRESHOLD = 2, 2.0


def draw_filters() -> Float[np.ndarray, "5 5 3 channel"]:
    """Random filters from a fixed seed."""
    filters = np.random.default_rng(0).standard_normal((5, 5, 3, 256), np.float32)
    return filters / (5 * 5 * 3) ** 0.5


def apply(
    filters: Float[Array, "5 5 3 channel"], images: Float[Array, "batch size size 3"]
) -> tuple[Float[Array, "batch patch channel"], Float[Array, "batch channel"]]:
    """Returns the patches, row by row, and their mean."""
    maps = jax.lax.conv_general_dilated(
        images,
        filters,
        (_STRIDE,) * 2,
        "SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    cell = (PATCH_SIZE // _STRIDE,) * 2
    maps = nn.avg_pool(nn.relu(maps - _THRESHOLD), cell, cell, "SAME")
    patches = maps.reshape(len(maps), -1, maps.shape[-1])
    return patches, patches.mean(axis=1)
