"""`jax.jit` with the compiler options under which routing is fast on a CPU."""

from collections.abc import Callable
from typing import Any

import jax

# By default XLA gives sums to a library and splits long ones in two, and both keep it
# from fusing a sum with the product before it; routing is little else. It also drops
# the barriers of `models.layers.unfused`.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_disable_hlo_passes": "tree_reduction_rewriter,cse_barrier_expander",
    "xla_cpu_prefer_vector_width": 512,  # Where the CPU has such vectors.
    "xla_cpu_enable_fast_min_max": True,  # A maximum may then pass over a NaN.
}


def jit(function: Callable[..., Any], **jit_options: Any) -> jax.stages.Wrapped:
    """`jax.jit` for the outermost function: nested ones cannot take these options."""
    options = _CPU_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=options, **jit_options)
