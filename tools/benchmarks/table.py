"""Measures rows, and sets them as a table of times and ratios."""

import importlib.util
import math
import os
from collections.abc import Iterator, Sequence

from benchmarks.timing import Measured, Row, Timer, measure, on_cpu

_HEADER = ("path", "shape", "ms", "GB", "products", "x authors", "x plain", "x best")
# Before JAX starts. Each measurement is a process, and they share the GPU.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["TQDM_DISABLE"] = "1"  # Their bars would bury the table.


class Table:
    def __init__(self, rows: Sequence[Row], *, with_torch: bool = True):
        has_torch = with_torch and importlib.util.find_spec("torch")
        self._rows = [
            row if has_torch or not row.needs_torch else row._replace(peers=[])
            for row in rows
        ]
        self.faults: list[str] = []
        """Why some figures are missing, once `lines` has passed them."""

    def lines(self, deadline: float = math.inf) -> Iterator[str]:
        """Each as soon as it is measured. Rows that share a timer share its time."""
        yield _line(*_HEADER)
        timers = dict.fromkeys(x for row in self._rows for x in (row.ours, *row.peers))
        with_products = [row.ours for row in self._rows if row.products]
        results = zip(timers, measure([*timers], with_products, deadline), strict=True)
        found: dict[Timer, Measured] = {}
        for row in self._rows:
            while any(timer not in found for timer in (row.ours, *row.peers)):
                found.update([next(results)])
            ours, *peers = (found[timer] for timer in (row.ours, *row.peers))
            faults = dict.fromkeys(x.fault for x in (ours, *peers) if x.fault)
            self.faults += [f"{row.path}, {row.shape}: {fault}" for fault in faults]
            if not ours.fault:
                yield _figures(row, ours, [peer.seconds for peer in peers])


def _figures(row: Row, ours: Measured, peers: list[float]) -> str:
    product = ours.product_seconds
    ratios = [
        # The authors' time is known in a CPU's products alone.
        row.authors and on_cpu() and row.authors * product["float32"],
        peers and peers[0],
        peers[1:] and min(peers),
    ]
    share = row.products and row.products * product[row.precision] / ours.seconds
    return _line(
        *(row.path, row.shape, f"{1000 * ours.seconds:.2f}", f"{ours.peak / 1e9:.2f}"),
        f"{share:.0%}" if share else "-",
        *(f"{seconds / ours.seconds:.1f}" if seconds else "-" for seconds in ratios),
    )


def _line(*cells: str) -> str:
    return f"{cells[0]:<32}{cells[1]:<10}" + "".join(f"{x:>10}" for x in cells[2:])
