"""Inverted dot-product routing (Tsai et al., 2020; HRT's eq. 3)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from hrt_jax.routing.axes import check_votes
from hrt_jax.routing.iterations import Capped, refine


class InvertedRouted(NamedTuple):
    parents: Float[Array, "parent dim"]
    agreement: Float[Array, "child parent"]
    """The last pass's dot products of votes and parents: the logits of `shares`."""
    shares: Float[Array, "child parent"]


def layer_norm(
    capsules: Float[Array, "*capsule dim"], *, epsilon: float = 1e-5
) -> Float[Array, "*capsule dim"]:
    """LayerNorm without weights, finite even where squares would overflow."""
    centred = capsules - capsules.mean(axis=-1, keepdims=True)
    largest = jnp.abs(centred).max(axis=-1, keepdims=True)
    scale = jax.lax.stop_gradient(jnp.maximum(largest, 1.0))
    centred /= scale
    variance = (centred**2).mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + epsilon / scale / scale)


def inverted_routing(
    votes: Float[Array, "child parent dim"],
    parents: Float[Array, "parent dim"] | None = None,
    *,
    num_iters: int | Capped,
    normalize: Callable[[Array], Array] = layer_norm,
    agreement_scale: Float[ArrayLike, ""] = 1.0,
    mask: Bool[Array, " child"] | None = None,
) -> InvertedRouted:
    """Sends each child to the parents that agree with its votes.

    Args:
        votes: each child's prediction of each parent.
        parents: where routing starts. With none, the first pass shares evenly.
        num_iters: the number of passes. To vary it under `vmap`, pass `Capped`.
        normalize: turns the (parent, dim) sums of votes into parents.
        agreement_scale: multiplies the agreement in every pass but the first.
        mask: false for children that take no part.
    """
    check_votes(votes)
    # With children last, every sum below runs over contiguous memory. As einsums they
    # would become many tiny matrix products, which are several times slower.
    votes_t = votes.T

    def agree(parents: Array) -> Array:
        return (votes_t * parents.T[..., None]).sum(axis=0)

    def pool(agreement: Array) -> tuple[Array, Array]:
        """Eq. 3: the new parents, and the shares r that gave them."""
        shares = jax.nn.softmax(agreement, axis=0)
        if mask is not None:
            shares *= mask[None]
        return normalize((shares[None] * votes_t).sum(axis=2).T), shares

    def iterate(agreement: Array) -> Array:
        return agree(pool(agreement)[0]) * agreement_scale

    first = jnp.zeros_like(votes_t[0]) if parents is None else agree(parents)
    agreement = refine(iterate, first, num_iters)
    parents, shares = pool(agreement)
    return InvertedRouted(parents, agreement.T, shares.T)
