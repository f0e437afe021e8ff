"""Moves arrays to and from all devices, which form a mesh of one axis."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Int

from hrt_jax.compute.processes import compiling_together, from_all
from hrt_jax.errors import InputError

_CPU_BYTES = 4 << 30  # More runs at once than this holds would gain a CPU nothing.


def mesh() -> jax.sharding.Mesh:
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    return jax.sharding.Mesh(devices, ("devices",))


def sharding(*, split: bool) -> jax.NamedSharding:
    """Splits an array's first axis between the devices, or gives each a copy."""
    return jax.NamedSharding(mesh(), jax.P("devices") if split else jax.P())


def place(tree: Any, *, split: bool = False) -> Any:
    """Replicates or splits arrays over all devices. Each process passes the same."""
    where = sharding(split=split)
    return jax.tree.map(
        lambda x: jax.make_array_from_process_local_data(
            where, np.asarray(x), np.shape(x)
        ),
        tree,
    )


def place_share(
    read: Callable[[np.ndarray], Any], rows: Int[np.ndarray, " row"]
) -> Any:
    """`read(rows)`, split between the devices. A process reads only what its own hold.

    The last row is repeated until the devices' shares are equal.
    """
    rows = np.pad(rows, (0, -len(rows) % jax.device_count()), mode="edge")
    is_own = [x.process_index == jax.process_index() for x in mesh().devices]
    own = rows.reshape(jax.device_count(), -1)[is_own].ravel()
    where = sharding(split=True)
    return jax.tree.map(
        lambda x: jax.make_array_from_process_local_data(
            where, x, (len(rows), *x.shape[1:])
        ),
        read(own),
    )


def fetch(tree: Any) -> Any:
    """Gathers sharded arrays into full NumPy arrays, in every process."""
    with compiling_together():
        whole = multihost_utils.process_allgather(tree, tiled=True)
    return jax.tree.map(np.array, whole)


def capacity() -> int:
    """The memory budget per device, in bytes. All processes must call it together."""
    stats = jax.local_devices()[0].memory_stats()
    return min(from_all(int(0.9 * stats["bytes_limit"]) if stats else _CPU_BYTES))


class TooManyRuns(InputError):
    def __init__(self, fitting: int):
        super().__init__(f"Only {fitting} of these runs fit in memory together.")
        self.fitting = fitting


def require_room(runs: int, needed: int, available: int) -> None:
    """Raises if several runs need more bytes than are available. One always passes."""
    if runs > 1 and needed > max(available, 0):
        raise TooManyRuns(max(runs * available // needed, 1))
