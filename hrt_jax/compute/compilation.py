"""How a model's step is compiled."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax

from hrt_jax import routing
from hrt_jax.compute import devices
from hrt_jax.compute.allocator import release_freed_memory
from hrt_jax.compute.precision import matmul_precision
from hrt_jax.compute.processes import compiling_together


def compile_for(
    function: Callable[..., Any],
    *example: Any,
    precision: str,
    donate_first: bool = False,
    results: Any = None,
) -> jax.stages.Compiled:
    """Compiles `function` for arguments like `example`.

    With `results`, the output shardings, it runs on all devices; otherwise on one.
    """
    donated = (0,) if donate_first else ()
    jitted = routing.jit(function, donate_argnums=donated, out_shardings=results)
    where = jax.set_mesh(devices.mesh()) if results else contextlib.nullcontext()
    with matmul_precision(precision), where:
        lowered = jitted.lower(*example)
    release_freed_memory()
    with compiling_together() if results else contextlib.nullcontext():
        compiled = lowered.compile()
    release_freed_memory()
    return compiled
