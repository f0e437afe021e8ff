import functools

import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from hrt_jax.models.layers import unit
from hrt_jax.routing import anchored_routing

MASSES, SHARPNESS = np.array([0.5, 2.0, 9.0]), 4.0
REWARDS = np.array([0.0, 0.7, 0.2])
route = functools.partial(
    anchored_routing, anchor_masses=MASSES, sharpness=SHARPNESS, rewards=REWARDS
)


def example(children=11):
    rng = np.random.default_rng(0)
    vectors = unit(rng.normal(size=(children + 3, 5)))
    return vectors[3:], vectors[:3], rng.normal(size=(children, 3))


def slow(children, anchors, log_odds, num_iters):
    """Each parent is summed anew for each child, without that child."""
    gains = np.zeros_like(log_odds)
    for iteration in range(num_iters):
        odds = np.exp(log_odds + gains)
        shares = odds / (1 + odds.sum(axis=1, keepdims=True))
        for i, j in np.ndindex(gains.shape) if iteration + 1 < num_iters else ():
            others = np.delete(shares[:, j, None] * children, i, axis=0).sum(axis=0)
            parent = unit(MASSES[j] * anchors[j] + others)
            count = np.delete(shares[:, j], i).sum()
            gains[i, j] = SHARPNESS * children[i] @ (parent - anchors[j])
            gains[i, j] += REWARDS[j] * count / (count + 1)
    return gains, shares


@pytest.mark.parametrize("num_iters", [1, 2, 5])
def test_it_equals_the_slow_form(float64, num_iters):
    found = route(*example(), num_iters=num_iters)
    np.testing.assert_allclose(found, slow(*example(), num_iters), atol=1e-9)


def test_a_child_alone_gains_nothing(float64):
    np.testing.assert_allclose(route(*example(1), num_iters=6).gains, 0, atol=1e-9)


def test_children_of_the_background_move_no_parent(float64):
    children, anchors, log_odds = example()
    log_odds[7:] = -100
    among = route(children, anchors, log_odds, num_iters=4)
    alone = route(children[:7], anchors, log_odds[:7], num_iters=4)
    np.testing.assert_allclose(among.gains[:7], alone.gains, atol=1e-9)


def test_its_gradients_match_finite_differences(float64):
    check_grads(lambda *x: route(*x, num_iters=3).gains, example(), 1, modes=["rev"])


def test_its_work_is_linear_in_the_children():
    def flops(children):
        lowered = jax.jit(functools.partial(route, num_iters=3)).lower(
            *example(children)
        )
        return lowered.cost_analysis()["flops"]

    assert flops(4000) < 4.1 * flops(1000)
