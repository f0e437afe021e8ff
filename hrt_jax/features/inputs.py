"""The record that every model takes, and how stored features become one."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

_ALIGNMENT = 64  # JAX's CPU backend uses an array so aligned in place, without a copy.


class Row(NamedTuple):
    """One image's features."""

    regions: Float[np.ndarray, "region channel"]
    summary: Float[np.ndarray, " channel"]
    mask: Bool[np.ndarray, " region"] | None = None
    """Which regions are in view. None means all."""


@dataclasses.dataclass(frozen=True)
class Features:
    """The features of a list of images, left where they are until they are read."""

    read: Callable[[int], Row]
    rows: Int[np.ndarray, " image"]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Row:
        return self.read(int(self.rows[index]))

    def __iter__(self) -> Iterator[Row]:
        return map(self.read, self.rows.tolist())

    def take(self, indices: np.ndarray) -> "Features":
        return Features(self.read, self.rows[indices])


class Inputs(NamedTuple):
    regions: Float[Array | np.ndarray, "batch patch channel"]
    mask: Bool[Array | np.ndarray, "batch patch"]
    summary: Float[Array | np.ndarray, "batch channel"]


def stack_inputs(rows: Iterable[Row]) -> Inputs:
    regions, summaries, masks = zip(*rows, strict=True)
    size = len(regions) * regions[0].nbytes
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    memory = memory[-memory.ctypes.data % _ALIGNMENT :][:size]
    stacked = memory.view(regions[0].dtype).reshape(-1, *regions[0].shape)
    np.stack(regions, out=stacked)
    mask = np.ones(stacked.shape[:2], bool) if masks[0] is None else np.array(masks)
    return Inputs(stacked, mask, np.array(summaries))
