"""EM routing (Hinton, Sabour and Frosst, 2018; HRT's eq. 1 and 2)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from hrt_jax.routing.axes import check_votes
from hrt_jax.routing.iterations import Capped, refine

BACKGROUND_SPREAD = 2.0  # The background's variance, over that of the first M-step.
_SMALLEST_MASS = 1e-12  # A parent may get no child.


class EmRouted(NamedTuple):
    parents: Float[Array, "parent dim"]
    variances: Float[Array, "parent dim"]
    activation_logits: Float[Array, " parent"]
    shares: Float[Array, "child parent"]
    """The assignments r of the last M-step. The background has the rest of each row."""

    @property
    def activations(self) -> Float[Array, " parent"]:
        return jax.nn.sigmoid(self.activation_logits)


def em_routing(
    votes: Float[Array, "child parent dim"],
    activations: Float[Array, " child"],
    *,
    num_iters: int | Capped,
    background: bool = False,
    beta: Float[ArrayLike, "..."] = 0.0,
    gamma: Float[ArrayLike, "..."] = 0.0,
    inverse_temperature: Float[ArrayLike, ""] = 1e-3,
    variance_floor: Float[ArrayLike, ""] = 1e-8,
) -> EmRouted:
    """Fits one Gaussian per parent to the votes, weighted by their activations.

    Args:
        votes: each child's prediction of each parent.
        activations: each child's weight, from 0 to 1.
        num_iters: the number of M-steps. To vary it under `vmap`, pass `Capped`.
        background: lets children go to a fixed, broad Gaussian, which the paper lacks.
            Outliers then lose weight. Without it a single parent gets every child
            whole, and iterations change nothing.
        beta, gamma: those of eq. 2, as scalars or one per parent.
        inverse_temperature: lambda of eq. 2.
        variance_floor: is added to each variance.
    """
    check_votes(votes)
    # With children last, every sum below runs over contiguous memory.
    votes_t = votes.T
    # Keeps ratios of variances, and their gradients, finite for votes of any size.
    scale = jax.lax.stop_gradient(jnp.maximum(jnp.abs(votes_t).max(), 1.0))
    votes_t *= 1 / scale
    epsilon = jnp.finfo(votes_t.dtype).eps
    floor = jnp.maximum(variance_floor / scale / scale, epsilon**2)

    def m_step(shares: Array) -> tuple[Array, Array, Array]:
        weights = shares * activations[None]
        mass = weights.sum(axis=1)
        weights = _ratio(weights, mass[:, None] + _SMALLEST_MASS)[None]
        mean = (weights * votes_t).sum(axis=2)
        spread = (weights * (votes_t - mean[..., None]) ** 2).sum(axis=2)
        # Differences as small as the mean's rounding error must not steer the shares.
        rounding = jax.lax.stop_gradient(100 * epsilon * mean)
        variance = spread + floor + rounding**2
        nats = jnp.log(2 * jnp.pi * variance) + 2 * jnp.log(scale)
        nats += _ratio(spread, variance)
        cost = mass * nats.sum(axis=0) / 2
        logits = inverse_temperature * (beta - gamma * mass - cost)  # Eq. 2.
        return mean, variance, jnp.asarray(logits)

    def log_density(mean: Array, variance: Array) -> Array:
        """Eq. 1, up to a constant that cancels in every E-step."""
        distance = (votes_t - mean[..., None]) ** 2 * (1 / variance)[..., None]
        return -(distance.sum(axis=0) + jnp.log(variance).sum(axis=0)[:, None]) / 2

    num_children, num_parents, _ = votes.shape
    shares = jnp.full((num_parents, num_children), 1 / num_parents, votes_t.dtype)
    fit = m_step(shares)
    log_background = log_density(fit[0], BACKGROUND_SPREAD * fit[1])

    def e_step(mean: Array, variance: Array, logits: Array) -> Array:
        log_likelihoods = log_density(mean, variance)
        if not background:
            return jax.nn.softmax(
                jax.nn.log_sigmoid(logits)[:, None] + log_likelihoods, axis=0
            )
        odds = logits[:, None] + log_likelihoods - log_background
        return shares_against_background(odds)

    def iterate(state: tuple) -> tuple:
        shares = e_step(*state[0])
        return m_step(shares), shares

    (mean, variance, logits), shares = refine(iterate, (fit, shares), num_iters)
    return EmRouted(scale * mean.T, scale * (scale * variance.T), logits, shares.T)


def shares_against_background(
    log_odds: Float[Array, "parent child"],
) -> Float[Array, "parent child"]:
    """An E-step, from log odds against a background whose own are therefore 0."""
    return jax.nn.softmax(jnp.pad(log_odds, ((0, 1), (0, 0))), axis=0)[:-1]


def _ratio(above: Array, below: Array) -> Array:
    """`above / below`, whose own gradient would square a tiny `below` and overflow."""
    size = jax.lax.stop_gradient(below)
    return above / size / (below / size)
