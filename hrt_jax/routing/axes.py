"""Refuses votes of the wrong rank, such as a whole batch."""

from jaxtyping import Array


def check_votes(votes: Array) -> None:
    if votes.ndim != 3:
        raise ValueError(
            f"votes must have the axes (child, parent, dim), not shape {votes.shape}. "
            "Routing takes one example: for a batch, use jax.vmap."
        )
