"""Thread pools for prefetching, and for reading many files."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from hrt_jax.io.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")
_FILES_AT_ONCE = 32  # For one thread, as handing over costs as much as a small file.


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], *, at_once: int
) -> Iterator[Result]:
    """A lazy, ordered `map` in threads that runs at most `at_once` items ahead."""
    with ThreadPoolExecutor(at_once) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > at_once:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def map_files(
    function: Callable[[Item], Result], paths: Sequence[Item], title: str
) -> Iterator[Result]:
    """`map` on all cores, with a progress bar."""

    def map_some(start: int) -> list[Result]:
        return list(map(function, paths[start : start + size]))

    cores = os.cpu_count() or 1
    size = max(min(_FILES_AT_ONCE, len(paths) // cores), 1)
    with progress_bar(title, total=len(paths), unit="image", delay=2) as bar:
        for results in map_ahead(map_some, range(0, len(paths), size), at_once=cores):
            bar.update(len(results))
            yield from results
