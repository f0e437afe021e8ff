"""Runs one measurement in a process of its own."""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import psutil

from hrt_jax.compute.allocator import reuse_freed_memory
from hrt_jax.compute.compilation import compile_for
from hrt_jax.compute.precision import product

Timer = Callable[[Path], float]
"""From a scratch folder to seconds."""
PRODUCT = (6272, 2048, 2176)  # The unit in which the authors' code was measured.
PRODUCT_MULTIPLICATIONS = PRODUCT[0] * PRODUCT[1] * PRODUCT[2]


class Row(NamedTuple):
    path: str
    shape: str
    ours: Timer
    peers: Sequence[Timer]
    """The plain one first."""
    products: float = 0
    """The path's large matrix products, in units of `PRODUCT`."""
    precision: str = "float32"
    authors: float = 0
    """The time of the authors' code, in float32 units of `PRODUCT`."""
    needs_torch: bool = True


class Measured(NamedTuple):
    seconds: float
    product_seconds: dict[str, float]
    peak: int = 0
    """Of the process's memory, mapped files apart."""


def median_seconds(work: Callable[[], object], *, budget: float = 2.0) -> float:
    """After a first call, which compiles. `work` must wait for its result."""
    work()
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds) < budget:
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def measure(timer: Timer, *, with_products: bool = False) -> Measured:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        future = pool.submit(_run, timer)
        process, peak = psutil.Process(multiprocessing.active_children()[0].pid), 0
        while wait([future], timeout=0.05).not_done:
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        products = pool.submit(_product_seconds).result() if with_products else {}
        return Measured(future.result(), products, peak)


def _run(timer: Timer) -> float:
    reuse_freed_memory()  # PyTorch gains from it too.
    with tempfile.TemporaryDirectory() as folder:
        return timer(Path(folder))


def _product_seconds() -> dict[str, float]:
    operands = jnp.ones(PRODUCT[:2]), jnp.ones(PRODUCT[1:])

    def seconds(precision: str) -> float:
        multiply = compile_for(product, *operands, precision=precision)
        return median_seconds(
            lambda: jax.block_until_ready(multiply(*operands)), budget=0.5
        )

    return {precision: seconds(precision) for precision in ("float32", "auto")}
