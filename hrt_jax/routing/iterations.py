"""A number of iterations that `vmap` can vary, and that still has a gradient."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, Int

State = TypeVar("State")


class Capped(NamedTuple):
    """An iteration count that may be traced, and its static upper `limit`."""

    iterations: Int[ArrayLike, ""]
    limit: int


def limit_of(num_iters: int | Capped) -> int:
    return num_iters.limit if isinstance(num_iters, Capped) else num_iters


def refine(
    step: Callable[[State], State], first: State, num_iters: int | Capped
) -> State:
    """Applies `step` to `first` `num_iters - 1` times: `first` is iteration 1."""
    if (limit := limit_of(num_iters)) < 1:
        raise ValueError(f"num_iters must be at least 1, not {limit}.")

    def iterate(done: int, state: State) -> State:
        if not isinstance(num_iters, Capped):
            return step(state)
        return jax.lax.cond(
            jnp.less(done, num_iters.iterations), step, lambda x: x, state
        )

    return jax.lax.fori_loop(1, limit, iterate, first, unroll=True)
