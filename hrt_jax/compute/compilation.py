"""How a model's step is compiled."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax

from hrt_jax.compute import devices
from hrt_jax.compute.allocator import release_freed_memory
from hrt_jax.compute.precision import using

# By default XLA gives sums to a library and splits long ones in two, and both keep it
# from fusing a sum with the product before it; routing is little else. It also drops
# the barriers of `models.layers.unfused`. The options change speed, not results.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_disable_hlo_passes": "tree_reduction_rewriter,cse_barrier_expander",
    "xla_cpu_prefer_vector_width": 512,  # Where the CPU has such vectors.
    "xla_cpu_enable_fast_min_max": True,
}


def compile_for(
    function: Callable[..., Any],
    *example: Any,
    precision: str,
    donate_first: bool = False,
    results: Any = None,
) -> jax.stages.Compiled:
    """Compiles `function` for arguments like `example`.

    Given the shardings of its `results`, it runs on all devices, and else on one.
    """
    donated = (0,) if donate_first else ()
    jitted = jax.jit(function, donate_argnums=donated, out_shardings=results)
    where = jax.set_mesh(devices.mesh()) if results else contextlib.nullcontext()
    with using(precision), where:
        lowered = jitted.lower(*example)
    options = _CPU_OPTIONS if jax.default_backend() == "cpu" else None
    release_freed_memory()
    compiled = lowered.compile(options)
    release_freed_memory()
    return compiled
