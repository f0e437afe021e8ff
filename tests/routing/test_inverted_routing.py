import functools

import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.special import softmax

from hrt_jax.routing import inverted_routing


def slow_inverted(votes, parents, num_iters, agreement_scale):
    """Eq. 3, one child and one parent at a time."""
    children, num_parents, dim = votes.shape
    parents = np.zeros((num_parents, dim)) if parents is None else parents.copy()
    for iteration in range(num_iters):
        agreement = np.zeros((children, num_parents))
        for i, j in np.ndindex(agreement.shape):
            agreement[i, j] = votes[i, j] @ parents[j]
        agreement *= agreement_scale if iteration else 1
        shares = softmax(agreement, axis=1)
        for j in range(num_parents):
            total = shares[:, j] @ votes[:, j]
            parents[j] = (total - total.mean()) / np.sqrt(total.var() + 1e-5)
    return parents, agreement, shares


def example(children=7, parents=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(children, parents, 5)), rng.normal(size=(parents, 5))


def route(**options):
    return jax.jit(functools.partial(inverted_routing, **options))


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    ("shape", "num_iters"), [((7, 3), 1), ((7, 3), 4), ((1, 1), 2)]
)
def test_matches_numpy(float64, shape, num_iters, given):
    votes, parents = example(*shape)
    parents = parents if given else None
    options = {"num_iters": num_iters, "agreement_scale": 0.5}
    expected = slow_inverted(votes, parents, **options)
    for ours, slow in zip(route(**options)(votes, parents), expected, strict=True):
        np.testing.assert_allclose(ours, slow, atol=1e-10)


@pytest.mark.parametrize("num_arguments", [1, 2])
def test_gradients_match_finite_differences(float64, num_arguments):
    arguments = example()[:num_arguments]
    check_grads(route(num_iters=3), arguments, order=1, modes=["rev"], eps=1e-6)


@pytest.mark.parametrize("given", [False, True])
def test_degenerate_votes_give_finite_values_and_gradients(given):
    def total(votes, parents):
        routed = inverted_routing(votes, parents if given else None, num_iters=3)
        return routed.parents[:, 0].sum() + routed.shares[0, 0]

    differentiate = jax.jit(jax.value_and_grad(total, argnums=(0, 1)))
    votes, parents = (x.astype(np.float32) for x in example())
    cases = {
        "zero": 0 * votes,
        "identical": np.full_like(votes, 3),
        "huge": 1e20 * votes,
        "huge and identical": np.full_like(votes, 1e20),
    }
    for name, case in cases.items():
        for leaf in jax.tree.leaves(differentiate(case, parents)):
            assert np.isfinite(leaf).all(), name


def test_masked_children_take_no_part():
    votes, parents = example()
    mask = np.arange(len(votes)) % 3 > 0
    masked = route(num_iters=3)(votes, parents, mask=mask)
    removed = route(num_iters=3)(votes[mask], parents)
    np.testing.assert_allclose(masked.parents, removed.parents, atol=1e-5)


def test_vmap_equals_a_loop():
    examples = [example(seed=seed) for seed in range(3)]
    one = route(num_iters=2)
    together = jax.vmap(one)(*map(np.stack, zip(*examples, strict=True)))
    in_turn = [one(*arguments).parents for arguments in examples]
    np.testing.assert_allclose(together.parents, in_turn, atol=1e-5)


def test_no_iterations_are_refused():
    with pytest.raises(ValueError, match="at least 1"):
        inverted_routing(*example(), num_iters=0)
