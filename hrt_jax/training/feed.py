"""Brings batches to the devices: all features once if they fit, or else prefetched."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int

from hrt_jax.compute import devices
from hrt_jax.features.inputs import Inputs
from hrt_jax.io.threads import map_ahead
from hrt_jax.training.batches import Batches
from hrt_jax.training.step import Batch

STEPS_PER_DISPATCH = 32  # Of all runs together, so that progress and Ctrl-C keep up.
# Beyond this, a CPU's steps are long enough to hide the reading.
RESIDENT_CPU_BYTES = 256 << 20
RESIDENT_HOST_BYTES = 16 << 30  # A process stacks its share before it is sent.


class Block(NamedTuple):
    """The batches of one dispatch."""

    pool: Inputs
    rows: Int[Array, "step batch"] | None
    """Places in the pool. None if the pool is the block's only batch."""
    labels: Int[Array, "step batch"]
    num_steps: Int[Array, ""]
    """Any further rows are filling."""

    def batch(self, step: Array | int) -> Batch:
        rows = slice(self.labels.shape[1]) if self.rows is None else self.rows[step]
        return Batch(jax.tree.map(lambda x: x[rows], self.pool), self.labels[step])


class Feed:
    def __init__(self, batches: Batches, runs: int):
        self._batches, pool = batches, batches.pool
        self._steps = max(STEPS_PER_DISPATCH // runs, 1)
        self._is_cpu = jax.default_backend() == "cpu"
        row_bytes = pool[0].regions.nbytes + pool[0].summary.nbytes
        share = len(pool) * row_bytes / jax.device_count()
        room = RESIDENT_CPU_BYTES if self._is_cpu else devices.capacity() / 2
        fits = share <= min(room, RESIDENT_HOST_BYTES / jax.local_device_count())
        self._resident = self._read(pool.rows) if fits else None

    def epoch(self, number: int) -> Iterator[tuple[np.ndarray, Block]]:
        """Yields a pair for each block: its rows of the pool, and the block."""
        rows = self._batches.rows(number)
        size = self._steps if self._resident else 1
        blocks = np.split(rows, range(size, len(rows), size))
        ready = map_ahead(self._block, blocks, at_once=1 if self._is_cpu else 4)
        return zip(blocks, ready, strict=True)

    def example(self) -> Block:
        return self._block(self._batches.rows(0)[:1])

    def _block(self, rows: np.ndarray) -> Block:
        count = np.int32(len(rows))
        if not self._resident:
            labels = self._batches.labels_of(rows)
            return Block(self._read(rows[0]), None, *devices.place((labels, count)))
        rows = np.resize(rows, (self._steps, rows.shape[1])).astype(np.int32)
        labels = self._batches.labels_of(rows)
        return Block(self._resident, *devices.place((rows, labels, count)))

    def _read(self, rows: np.ndarray) -> Inputs:
        return devices.place_share(self._batches.pool.inputs, rows)
