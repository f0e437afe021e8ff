import functools
import inspect

import jax
import jax.numpy as jnp
import pytest

from hrt_jax.routing import em_routing, inverted_routing

# Without the tests' own check of shapes, which would speak first.
em, inverted = map(inspect.unwrap, (em_routing, inverted_routing))
ROUTINGS = [
    lambda votes: em(votes, jnp.ones(votes.shape[:-2]), num_iters=2),
    functools.partial(inverted, num_iters=2),
]


@pytest.mark.parametrize("route", ROUTINGS, ids=["em", "inverted"])
def test_votes_of_the_wrong_rank_are_refused_and_vmap_takes_a_batch(route):
    batch = jnp.ones((2, 7, 3, 5))
    for votes in (batch, batch[0, 0]):
        with pytest.raises(ValueError, match=r"\(child, parent, dim\).*use jax\.vmap"):
            route(votes)
    assert jax.eval_shape(jax.vmap(route), batch).parents.shape == (2, 3, 5)
