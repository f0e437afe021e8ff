"""Runs each measurement in a process of its own, and times one at a time."""

import contextlib
import math
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import psutil

from hrt_jax.compute.allocator import reuse_freed_memory
from hrt_jax.compute.compilation import compile_for
from hrt_jax.compute.precision import matmul

Stopwatch = Callable[[], float]
"""Does work that is compiled and warm, and returns its seconds."""
Timer = Callable[[Path], Stopwatch]
"""Prepares a measurement in a scratch folder."""
PRODUCT = (6272, 2048, 2176)  # The unit in which the authors' code was measured.
PRODUCT_MULTIPLICATIONS = PRODUCT[0] * PRODUCT[1] * PRODUCT[2]
_PROCESS_BYTES = 4 << 30  # What a measurement may take, of the host and of a GPU.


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
    seconds: float = 0
    product_seconds: dict[str, float] = {}  # noqa: RUF012
    peak: int = 0
    """Of the process's memory, mapped files apart."""
    fault: str = ""


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def torch_device() -> str:
    return "cuda" if jax.default_backend() == "gpu" else "cpu"


def stopwatch(work: Callable[[], object], *, per: float = 1) -> Stopwatch:
    """The median time of `work`, over `per`. `work` must wait for its result."""
    work()  # It compiles.

    def median_seconds() -> float:
        seconds: list[float] = []
        while len(seconds) < 3 or sum(seconds) < (1.0 if on_cpu() else 0.3):
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds) / per

    return median_seconds


def fastest(stopwatches: Sequence[Stopwatch]) -> Stopwatch:
    return lambda: min(seconds() for seconds in stopwatches)


def measure(
    timers: Sequence[Timer], with_products: Sequence[Timer], deadline: float = math.inf
) -> Iterator[Measured]:
    """For a GPU, many processes compile at once. `deadline` is in `time.monotonic`."""
    at_once = 1
    if stats := jax.local_devices()[0].memory_stats():
        room = min(stats["bytes_limit"] / 0.75, psutil.virtual_memory().total)
        at_once = max(min(psutil.cpu_count() or 1, int(room // _PROCESS_BYTES)), 1)
    for start in range(0, len(timers), at_once):
        wave = timers[start : start + at_once]
        if time.monotonic() > deadline:
            yield from [Measured(fault="out of time")] * len(wave)
            continue
        with contextlib.ExitStack() as stack:
            workers = [stack.enter_context(_Worker(deadline)) for _ in wave]
            for worker, timer in zip(workers, wave, strict=True):
                worker.start(_prepare, timer, worker.folder, timer in with_products)
            for worker in workers:
                worker.finish()
            yield from [worker.measured() for worker in workers]


class _Worker(contextlib.ExitStack):
    """A process, its scratch folder, and the peak of its memory."""

    def __init__(self, deadline: float):
        super().__init__()
        self._deadline, self._peak, self._fault = deadline, 0, ""
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.callback(self._pool.shutdown)
        self._process: psutil.Process | None = None

    def start(self, function: Callable[..., Any], *arguments: Any) -> None:
        others = set(multiprocessing.active_children())
        self._future: Future[Any] = self._pool.submit(function, *arguments)
        for child in set(multiprocessing.active_children()) - others:
            self._process = psutil.Process(child.pid)

    def finish(self) -> Any:
        assert self._process
        try:
            while wait([self._future], timeout=0.05).not_done:
                memory = self._process.memory_info()
                self._peak = max(self._peak, memory.rss - getattr(memory, "shared", 0))
                if time.monotonic() > self._deadline:
                    self._process.kill()
                    self._fault = "out of time"
            return self._future.result()
        except Exception as error:  # One row's fault must not cost the others.
            cause = str(error).strip().partition("\n")[0][:200]
            self._fault = self._fault or f"{type(error).__name__}: {cause}"

    def measured(self) -> Measured:
        if not self._fault:
            self.start(_time)
            seconds = self.finish()
        if self._fault:
            return Measured(fault=self._fault)
        return Measured(seconds.pop("own"), seconds, self._peak)


_STOPWATCHES: dict[str, Stopwatch] = {}  # Of this process.


def _prepare(timer: Timer, folder: Path, with_products: bool) -> None:
    reuse_freed_memory()  # PyTorch gains from it too.
    _STOPWATCHES["own"] = timer(folder)
    if with_products:
        _STOPWATCHES.update({x: _product_stopwatch(x) for x in ("float32", "auto")})


def _time() -> dict[str, float]:
    return {name: seconds() for name, seconds in _STOPWATCHES.items()}


def _product_stopwatch(precision: str) -> Stopwatch:
    rng, count = np.random.default_rng(0), 1 if on_cpu() else 50  # Hides the launch.
    shapes = PRODUCT[:2], PRODUCT[1:]
    operands = jax.device_put([rng.random(shape, np.float32) for shape in shapes])
    multiply = compile_for(matmul, *operands, precision=precision)

    def work() -> None:
        for _ in range(count):
            result = multiply(*operands)
        jax.block_until_ready(result)

    return stopwatch(work, per=count)
