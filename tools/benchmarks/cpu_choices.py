"""Extraction on an accelerator, against the same with one choice made for a CPU."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.timing import Row, Stopwatch, Timer
from hrt_jax.backbones import Backbone, resnet
from hrt_jax.compute import allocator
from hrt_jax.features import extraction


def rows(usual: Row) -> Iterator[Row]:
    """`usual` is a ResNet's row."""
    for title, choose in {
        "Winograd": _winograd,
        "float16 on host": _cast_on_host,
        "one arena": _one_arena,
    }.items():
        peer = functools.partial(_with_choice, choose, usual.ours)
        yield Row(
            f"against {title}", usual.shape, usual.ours, [peer], needs_torch=False
        )


def _with_choice(choose: Callable[[], None], timer: Timer, folder: Path) -> Stopwatch:
    choose()
    return timer(folder)


def _winograd() -> None:
    resnet._convolve_rounded = resnet._convolve_on_cpu


def _cast_on_host() -> None:
    def as_stored(backbone: Backbone, pixels: np.ndarray) -> tuple[Any, ...]:
        outputs = [x.astype(np.float16) for x in jax.device_get(backbone(pixels))]
        return *outputs, all(np.isfinite(x).all() for x in outputs)

    extraction._as_stored = as_stored


def _one_arena() -> None:
    allocator._runs_on_cpu = lambda: True
    allocator.reuse_freed_memory()
