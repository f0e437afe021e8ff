"""Large matrix products in bfloat16, where that is faster. Sums stay in float32."""

import contextlib
import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@functools.cache
def has_fast_bfloat16() -> bool:
    if jax.default_backend() == "gpu":
        capability = getattr(jax.local_devices()[0], "compute_capability", "")
        return capability[:1].isdigit() and float(capability) >= 8
    if jax.default_backend() == "cpu":
        flags = Path("/proc/cpuinfo")
        return flags.exists() and "avx512_bf16" in flags.read_text()
    return True


def matmul_precision(precision: str) -> contextlib.AbstractContextManager[None]:
    """Sets the matmul precision (`float32`, `bfloat16` or `auto`) for tracing."""
    if precision == "auto":
        precision = "bfloat16" if has_fast_bfloat16() else "float32"
    return jax.default_matmul_precision(precision)


def operand_type() -> Any:
    """The type that `matmul` rounds its operands to, or None if it does not round."""
    rounds = jax.config.values["jax_default_matmul_precision"] == "bfloat16"
    return jnp.bfloat16 if rounds else None


def matmul(
    left: Float[Array, "*batch row inner"],
    right: Float[Array, "*batch _ _"],
    *,
    transposed: bool = False,
) -> Float[Array, "*batch row column"]:
    """`left @ right` (`right.mT` if `transposed`), in bfloat16 if that is set.

    Gradients too. JAX's own setting rounds nothing on a CPU, and less on a GPU.
    """
    if operand_type():
        return _rounded(transposed, left, right)
    return _dot(transposed, left, right)


def _dot(transposed: bool, left: Array, right: Array, dtype: Any = None) -> Array:
    batch = tuple(range(right.ndim - 2))
    inner = (left.ndim - 1,), (right.ndim - (1 if transposed else 2),)
    return jax.lax.dot_general(left, right, (inner, (batch, batch)), None, dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _rounded(transposed: bool, left: Array, right: Array) -> Array:
    left, right = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    return _dot(transposed, left, right, jnp.float32)


def _gradients(
    transposed: bool, operands: Any, cotangent: Array
) -> tuple[Array, Array]:
    left, right = operands
    first, second = (cotangent, left) if transposed else (left, cotangent)
    first_t = first.astype(jnp.bfloat16).mT
    if jax.default_backend() == "cpu":  # Which takes a transposed view in float32.
        first_t = jax.lax.optimization_barrier(first_t.ravel()).reshape(first_t.shape)
    return _rounded(not transposed, cotangent, right), _rounded(False, first_t, second)


# JAX's own rule would multiply in float32, and round the result instead.
_rounded.defvjp(lambda *x: (_rounded(*x), x[1:]), _gradients)
