"""The record that every model takes, and how stored features become one."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from hrt_jax.compute.allocator import own_pages


class Row(NamedTuple):
    """One image's features."""

    regions: Float[np.ndarray, "region channel"]
    summary: Float[np.ndarray, " summary"]
    """As wide as a region, unless an image-text model's vector follows."""
    mask: Bool[np.ndarray, " region"] | None = None
    """False for regions that are not visible. None if all are."""


@dataclasses.dataclass(frozen=True)
class Features:
    """A lazy sequence of images' features: item `i` is `read(rows[i])`."""

    read: Callable[[int], Row]
    rows: Int[np.ndarray, " image"]

    @classmethod
    def pooled(cls, summaries: Float[np.ndarray, "image summary"]) -> "Features":
        """Of images whose summary is their only region."""
        rows = np.arange(len(summaries))
        return cls(lambda row: Row(summaries[row, None], summaries[row]), rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Row:
        return self.read(int(self.rows[index]))

    def __iter__(self) -> Iterator[Row]:
        return map(self.read, self.rows.tolist())

    def take(self, indices: np.ndarray) -> "Features":
        return Features(self.read, self.rows[indices])

    def summaries(self) -> Float[np.ndarray, "image summary"]:
        found = [row.summary for row in self]
        return np.array(found or np.empty((0, 0)), np.float32)

    def inputs(self, indices: np.ndarray) -> "Inputs":
        return stack_inputs(self.take(indices), len(indices))


class Inputs(NamedTuple):
    regions: Float[Array | np.ndarray, "batch patch channel"]
    mask: Bool[Array | np.ndarray, "batch patch"]
    summary: Float[Array | np.ndarray, "batch summary"]


def stack_inputs(rows: Iterable[Row], count: int) -> Inputs:
    """Stacks `rows` into a batch of `count`, padded by repeating the last row."""
    rows = iter(rows)
    row = next(rows)
    regions = own_pages((count, *row.regions.shape), row.regions.dtype)
    mask = np.empty(regions.shape[:2], bool)
    summaries = np.empty((count, *row.summary.shape), row.summary.dtype)
    for index in range(count):
        regions[index], summaries[index] = row.regions, row.summary
        mask[index] = True if row.mask is None else row.mask
        row = next(rows, row)
    return Inputs(regions, mask, summaries)
