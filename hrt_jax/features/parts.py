"""Part maps: the weights with which patch features are pooled into each part's."""

import math

import numpy as np
from jaxtyping import Bool, Float

from hrt_jax.features.inputs import Row

SPREAD = 1 / 16  # A point's deviation, as a fraction of the image's side.
NEAR = 0.1  # A part is found by a guess this close, in the same unit.


def patch_centres(num_patches: int) -> Float[np.ndarray, "patch 2"]:
    """(x, y) as fractions of the image, row by row."""
    side = math.isqrt(num_patches)
    return (np.indices((side, side))[::-1].reshape(2, -1).T + 0.5) / side


def annotated_maps(
    locations: Float[np.ndarray, "point 2"],
    membership: Bool[np.ndarray, "part point"],
    num_patches: int,
) -> Float[np.ndarray, "part patch"]:
    """A Gaussian around each of a part's points. A hidden part's map is all zeros."""
    offsets = locations[:, None] - patch_centres(num_patches)
    maps = membership @ np.nan_to_num(np.exp(-(offsets**2).sum(-1) / (2 * SPREAD**2)))
    totals = maps.sum(axis=1, keepdims=True)
    return (maps / np.where(totals > 0, totals, 1)).astype(np.float32)


def pool(maps: Float[np.ndarray, "part patch"], grid: Row) -> Row:
    parts = maps @ grid.regions.astype(np.float32)
    return Row(parts.astype(np.float16), grid.summary, maps.sum(axis=1) > 0)
