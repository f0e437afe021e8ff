"""From a JAX function to an ONNX graph, by jax2onnx.

Its newer releases need an Orbax older than ours. So it is handed only plain primitives
of fixed shapes, which it converts alike under every JAX that we support.
"""

import contextlib
import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax2onnx
import onnx
from jax import lax
from jax.extend.core import ClosedJaxpr, Literal
from jaxtyping import Array

OPSET = 21
_CALLS = ("jit", "closed_call", "remat2", "custom_jvp_call", "custom_vjp_call")
_HINTS = ("name", "optimization_barrier", "stop_gradient")


def trace(function: Callable[..., Any], *example: Any) -> ClosedJaxpr:
    """With loops unrolled, and before the converter swaps JAX's functions."""
    with jax.disable_jit():
        return jax.make_jaxpr(function)(*example)


def convert(traced: ClosedJaxpr) -> onnx.GraphProto:
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in traced.in_avals]
    with _without_side_effects():
        model = jax2onnx.to_onnx(
            functools.partial(_replay, traced), shapes, opset=OPSET
        )
    for node in model.graph.node:  # An environment variable puts stack traces there.
        node.ClearField("metadata_props")
    model.graph.ClearField("value_info")  # Some are wrong, and runtimes infer them.
    return model.graph


def _replay(traced: Any, *arguments: Any) -> list[Any]:
    """Evaluates a jaxpr, open or closed, in the primitives that the converter knows."""
    jaxpr = getattr(traced, "jaxpr", traced)
    values = dict(zip(jaxpr.constvars, getattr(traced, "consts", ()), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [x.val if isinstance(x, Literal) else values[x] for x in variables]

    for step in jaxpr.eqns:
        name, inputs, params = step.primitive.name, read(step.invars), step.params
        if name in _HINTS:
            outputs = inputs
        elif name in _CALLS:
            outputs = _replay(params.get("jaxpr") or params["call_jaxpr"], *inputs)
        else:
            outputs = _REWRITES.get(name, step.primitive.bind)(*inputs, **params)
        values.update(zip(step.outvars, jax.tree.leaves(outputs), strict=True))
    return read(jaxpr.outvars)


def _dot(left: Array, right: Array, *, dimension_numbers: Any, **_: Any) -> Array:
    """As a product of matrices. Other shapes become an Einsum, which is slow."""
    (left_inner, right_inner), (left_batch, right_batch) = dimension_numbers

    def matrices(array: Array, batch: Any, *groups: Any) -> Array:
        groups = (batch, *groups) if batch else groups
        sizes = [math.prod(array.shape[x] for x in group) for group in groups]
        return lax.reshape(lax.transpose(array, [*itertools.chain(*groups)]), sizes)

    rows = [x for x in range(left.ndim) if x not in (*left_inner, *left_batch)]
    columns = [x for x in range(right.ndim) if x not in (*right_inner, *right_batch)]
    products = lax.batch_matmul(
        matrices(left, left_batch, rows, left_inner),
        matrices(right, right_batch, right_inner, columns),
    )
    sizes = [left.shape[x] for x in (*left_batch, *rows)]
    return lax.reshape(products, sizes + [right.shape[x] for x in columns])


def _stack(*arrays: Array, axis: int) -> Array:
    return lax.concatenate([lax.expand_dims(x, [axis]) for x in arrays], axis)


def _unstack(array: Array, *, axis: int) -> list[Array]:
    indices = range(array.shape[axis])
    return [lax.index_in_dim(array, x, axis, keepdims=False) for x in indices]


def _window_max(
    array: Array,
    *,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    base_dilation: Sequence[int],
    window_dilation: Sequence[int],
) -> Array:
    """The largest of shifted copies. The converter's MaxPool has too many axes."""
    edges = [(*x, gap - 1) for x, gap in zip(padding, base_dilation, strict=True)]
    padded = lax.pad(array, jnp.finfo(array.dtype).min, edges)
    windows = zip(window_dimensions, window_dilation, strict=True)
    shifts = [range(0, size * gap, gap) for size, gap in windows]

    def shifted(starts: Sequence[int]) -> Array:
        axes = zip(starts, padded.shape, shifts, strict=True)
        ends = [start + size - own[-1] for start, size, own in axes]
        return lax.slice(padded, starts, ends, window_strides)

    return functools.reduce(lax.max, map(shifted, itertools.product(*shifts)))


_REWRITES: dict[str, Callable[..., Any]] = {
    "dot_general": _dot,
    "stack": _stack,
    "unstack": _unstack,
    "reduce_window_max": _window_max,
}


@contextlib.contextmanager
def _without_side_effects() -> Iterator[None]:
    """Left alone, the converter keeps `jnp.cumsum` replaced, sets up the program's
    logging, and logs a traceback for each of its unused parts that fails to load."""
    cumsum, handler = jnp.cumsum, logging.NullHandler()
    levels = {x: x.level for x in map(logging.getLogger, ("jax2onnx", "onnx_ir"))}
    logging.root.addHandler(handler)
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        jnp.cumsum = cumsum
        logging.root.removeHandler(handler)
        for logger, level in levels.items():
            logger.setLevel(level)
