import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.special import expit
from scipy.stats import norm

from hrt_jax.routing import em_routing

BETA, GAMMA, LAMBDA, FLOOR = 0.7, -0.4, 0.2, 1e-8
route = functools.partial(
    em_routing, beta=BETA, gamma=GAMMA, inverse_temperature=LAMBDA
)


def slow_em(votes, activations, num_iters, background):
    """Eq. 1 and 2, one parent at a time, with plain densities."""
    children, parents, _ = votes.shape
    shares = np.full((children, parents), 1 / parents)
    broad = np.zeros((children, parents))
    for iteration in range(num_iters):
        means, variances, actives = [], [], []
        odds = np.zeros((children, parents))
        for j in range(parents):
            weights = shares[:, j] * activations
            mean = np.average(votes[:, j], axis=0, weights=weights)
            variance = np.average((votes[:, j] - mean) ** 2, 0, weights) + FLOOR
            log_p = norm.logpdf(votes[:, j], mean, np.sqrt(variance))
            cost = -(weights @ log_p).sum()
            active = expit(LAMBDA * (BETA - GAMMA * weights.sum() - cost))
            if iteration == 0:
                broad[:, j] = norm.pdf(votes[:, j], mean, np.sqrt(2 * variance)).prod(1)
            odds[:, j] = active * np.exp(log_p.sum(axis=1))
            if background:
                odds[:, j] /= (1 - active) * broad[:, j]
            means.append(mean), variances.append(variance), actives.append(active)
        if iteration + 1 < num_iters:
            shares = odds / (odds.sum(axis=1, keepdims=True) + background)
    return means, variances, actives, shares


def example(parents, children=17, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(children, parents, 4)), rng.uniform(0.2, 1, children)


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(("parents", "num_iters"), [(1, 1), (1, 4), (3, 3)])
def test_matches_numpy(float64, parents, num_iters, background):
    votes, activations = example(parents)
    options = {"num_iters": num_iters, "background": background}
    routed = jax.jit(functools.partial(route, **options))(votes, activations)
    actual = routed.parents, routed.variances, routed.activations, routed.shares
    for ours, slow in zip(actual, slow_em(votes, activations, **options), strict=True):
        np.testing.assert_allclose(ours, slow, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize(("parents", "background"), [(1, True), (3, False), (3, True)])
def test_gradients_match_finite_differences(float64, parents, background):
    @jax.jit
    def routed(votes, activations, beta, gamma):
        return route(
            votes,
            activations,
            num_iters=3,
            background=background,
            beta=beta,
            gamma=gamma,
        )

    arguments = (*example(parents), np.full(parents, BETA), np.full(parents, GAMMA))
    check_grads(routed, arguments, order=1, modes=["rev"], eps=1e-6)


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(("children", "parents"), [(17, 1), (17, 3), (1, 3)])
def test_degenerate_votes_give_finite_values_and_gradients(
    children, parents, background
):
    def total(votes, activations):
        routed = em_routing(votes, activations, num_iters=5, background=background)
        return routed.parents.sum() + routed.activations.sum() + routed.shares[0, 0]

    differentiate = jax.jit(jax.value_and_grad(total, argnums=(0, 1)))
    votes, activations = (x.astype(np.float32) for x in example(parents, children))
    one_outlier = np.zeros_like(votes)
    one_outlier[0] = 1e6
    cases = {
        "zero": (0 * votes, activations),
        "identical": (np.full_like(votes, 3), activations),
        "huge": (1e20 * votes, activations),
        "huge and identical": (np.full_like(votes, 1e20), activations),
        "one outlier": (one_outlier, activations),
        "inactive": (votes, 0 * activations),
    }
    for name, arguments in cases.items():
        for leaf in jax.tree.leaves(differentiate(*arguments)):
            assert np.isfinite(leaf).all(), name


def test_with_a_background_planted_outliers_lose_weight():
    rng = np.random.default_rng(0)
    votes = 1 + 0.1 * rng.normal(size=(40, 1, 16))
    votes[:6] = -3 + 3 * rng.normal(size=(6, 1, 16))
    first, last = (
        em_routing(jnp.asarray(votes), jnp.ones(40), num_iters=count, background=True)
        for count in (1, 5)
    )
    assert np.abs(first.parents - 1).mean() > 0.4
    assert np.abs(last.parents - 1).max() < 0.1
    assert last.shares[:6].max() < 0.01
    assert last.shares[6:].min() > 0.9


def test_without_a_background_one_parent_is_the_weighted_mean():
    votes, activations = example(parents=1)
    routed = em_routing(jnp.asarray(votes), jnp.asarray(activations), num_iters=4)
    expected = np.average(votes, axis=0, weights=activations)
    np.testing.assert_allclose(routed.parents, expected, atol=1e-6)


def test_vmap_equals_a_loop():
    examples = [example(parents=2, seed=seed) for seed in range(3)]
    one = jax.jit(functools.partial(route, num_iters=2, background=True))
    together = jax.vmap(one)(*map(np.stack, zip(*examples, strict=True)))
    in_turn = [one(*arguments).parents for arguments in examples]
    np.testing.assert_allclose(together.parents, in_turn, atol=1e-5)


def test_no_iterations_are_refused():
    with pytest.raises(ValueError, match="at least 1"):
        em_routing(*example(parents=1), num_iters=0)
