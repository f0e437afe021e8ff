import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hrt_jax.compute import precision
from hrt_jax.compute.chunks import map_images, vmap_items

rng = np.random.default_rng(0)


def rounded(values):
    return np.asarray(jnp.asarray(values, jnp.bfloat16), np.float32)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_bfloat16_rounds_the_operands_of_a_product_and_its_gradients(transposed, batch):
    shapes = [(3, 5), (7, 5) if transposed else (5, 7), (3, 7)]
    left, right, outer = (rng.standard_normal(batch + x, np.float32) for x in shapes)

    def results(left, right, outer):
        value, pull = jax.vjp(
            lambda *x: precision.matmul(*x, transposed=transposed), left, right
        )
        return value, *pull(outer)

    with precision.matmul_precision("bfloat16"):
        found = results(left, right, outer)
    exact, expected = (
        results(left, right, outer),
        results(*map(rounded, (left, right, outer))),
    )
    np.testing.assert_allclose(
        exact[0], left @ (right.mT if transposed else right), atol=1e-5
    )
    for index in range(3):
        np.testing.assert_allclose(found[index], expected[index], atol=1e-5)
        assert np.abs(found[index] - exact[index]).max() > 1e-4


@pytest.mark.parametrize("is_fast", [False, True])
def test_auto_rounds_only_where_that_is_faster(monkeypatch, is_fast):
    monkeypatch.setattr(precision, "has_fast_bfloat16", lambda: is_fast)
    with precision.matmul_precision("auto"):
        text = str(jax.make_jaxpr(lambda x: precision.matmul(x, x))(jnp.eye(2)))
    assert ("bf16" in text) == is_fast


@pytest.mark.parametrize("chunk_size", [0, 1, 2, 4, 9])
def test_chunks_of_any_size_give_what_vmap_does(chunk_size):
    items = rng.standard_normal((7, 3), np.float32)

    def total(weight):
        function = vmap_items(lambda item: jnp.sin(weight * item).cumsum())
        return map_images(function, items, chunk_size=chunk_size)

    np.testing.assert_allclose(total(2.0), np.sin(2 * items).cumsum(1), atol=1e-5)
    slope = (items * np.cos(2 * items)).cumsum(1).sum()
    assert jax.grad(lambda x: total(x).sum())(2.0) == pytest.approx(slope, abs=1e-4)
