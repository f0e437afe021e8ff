"""EM routing towards parents that are roughly known beforehand."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from hrt_jax.routing.em import shares_against_background
from hrt_jax.routing.iterations import Capped, refine


class AnchoredRouted(NamedTuple):
    gains: Float[Array, "child parent"]
    """The log odds that each child has gained from the *other* children."""
    shares: Float[Array, "child parent"]
    """The assignments of the last E-step. The background has the rest of each row."""


def anchored_routing(
    children: Float[Array, "child dim"],
    anchors: Float[Array, "parent dim"],
    log_odds: Float[Array, "child parent"],
    *,
    anchor_masses: Float[Array, " parent"],
    sharpness: Float[ArrayLike, ""],
    num_iters: int | Capped,
    rewards: Float[ArrayLike, "..."] = 0.0,
) -> AnchoredRouted:
    """Moves each parent from its anchor towards its children, on the unit sphere.

    A child's vote is the child itself, for every parent. So there is no tensor of
    votes, and each step is one matrix product.

    Args:
        children, anchors: vectors of unit length.
        log_odds: of each parent against the background, while it is at its anchor.
        anchor_masses: how many children each anchor is worth. They must be positive.
        sharpness: the log odds that a unit of cosine is worth.
        num_iters: the number of E-steps, with an M-step between each two.
        rewards: the most log odds that a parent gains by having children at all. It is
            a scalar, or one for each parent.
    """
    first_cosines = children @ anchors.T

    def e_step(gains: Array) -> AnchoredRouted:
        return AnchoredRouted(gains, shares_against_background((log_odds + gains).T).T)

    def m_step(shares: Array) -> Array:
        sums = anchor_masses[:, None] * anchors + shares.T @ children
        products = children @ sums.T
        # Each child is taken out of the sum that scores it, or it would confirm itself.
        squares = (sums**2).sum(axis=1)[None] - 2 * shares * products + shares**2
        cosines = (products - shares) / jnp.sqrt(jnp.maximum(squares, 1e-12))
        others = shares.sum(axis=0, keepdims=True) - shares
        rewarded = jnp.reshape(rewards, (1, -1)) * others / (others + 1)
        return sharpness * (cosines - first_cosines) + rewarded

    first = e_step(jnp.zeros_like(log_odds))
    return refine(lambda state: e_step(m_step(state.shares)), first, num_iters)
