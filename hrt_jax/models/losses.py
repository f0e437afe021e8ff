"""The three terms of HRT's loss (eq. 6), each averaged over the batch."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int


def cross_entropy(
    scores: Float[Array, "batch cls"], labels: Int[Array, " batch"]
) -> Float[Array, ""]:
    return optax.losses.softmax_cross_entropy_with_integer_labels(scores, labels).mean()


def unseen_mass_loss(
    scores: Float[Array, "batch cls"], is_unseen: Bool[Array, " cls"]
) -> Float[Array, ""]:
    """DAZLE's calibration: -log of the batch's mean probability of any unseen class."""
    # With no unseen class all count, so the mass is 1 and the loss 0.
    counted = is_unseen | ~is_unseen.any()
    log_mass = jax.nn.logsumexp(jax.nn.log_softmax(scores), where=counted[None])
    return jnp.log(len(scores)) - log_mass


def regression_loss(
    scores: Float[Array, "batch attr"],
    targets: Float[Array, "batch attr"],
    *,
    summed: bool,
) -> Float[Array, ""]:
    """The squared error's mean over attributes or, as printed, its sum."""
    return ((scores - targets) ** 2).mean() * (scores.shape[1] if summed else 1)
