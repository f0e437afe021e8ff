"""The record that every model takes, and how stored features become one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float

from hrt_jax.features.store import Features

_ALIGNMENT = 64  # JAX's CPU backend uses an array so aligned in place, without a copy.


class Inputs(NamedTuple):
    regions: Float[Array | np.ndarray, "batch patch channel"]
    mask: Bool[Array | np.ndarray, "batch patch"]
    summary: Float[Array | np.ndarray, "batch channel"]


def read_inputs(rows: Iterable[tuple[Features, int]]) -> Inputs:
    """Stacks the given images, each named by its features and its position in them."""
    regions, summaries = zip(
        *((view.regions[index], view.summaries[index]) for view, index in rows),
        strict=True,
    )
    size = len(regions) * regions[0].nbytes
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    memory = memory[-memory.ctypes.data % _ALIGNMENT :][:size]
    stacked = memory.view(regions[0].dtype).reshape(-1, *regions[0].shape)
    np.stack(regions, out=stacked)
    return Inputs(stacked, np.ones(stacked.shape[:2], bool), np.stack(summaries))
