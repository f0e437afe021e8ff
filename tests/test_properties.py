"""Laws of the kernels, the metrics and the table reader, on seeded random input."""

import csv
import functools
import io

import hypothesis
import jax
import jaxtyping
import numpy as np
import pytest
from figures import margins_of, mean_precision, zero_shot_metrics
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hrt_jax.errors import InputError
from hrt_jax.evaluation.calibration import best_gamma, seen_unseen_curve
from hrt_jax.evaluation.probabilities import probabilities
from hrt_jax.models import losses
from hrt_jax.routing import Capped, em_routing, inverted_routing
from hrt_jax.semantics.attributes import describe_by_table
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.table import read_class_table

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")

CHILD, PARENT, DIM = 6, 3, 4  # Fixed, so that each kernel compiles once.
KERNELS = {
    "em": em_routing,
    "em with a background": functools.partial(em_routing, background=True),
    "inverted": lambda votes, weights, num_iters: inverted_routing(
        votes, num_iters=num_iters, mask=weights > 0
    ),
}
every_kernel = pytest.mark.parametrize("kernel", KERNELS)
# Most entries are alike, which gives the ties and zeros that routing finds hard.
votes = arrays(np.float32, (CHILD, PARENT, DIM), elements=st.floats(-4, 4, width=32))
weights = arrays(np.float32, CHILD, elements=st.floats(0, 1, width=32))
scales = st.sampled_from([1e-20, 1e-3, 1.0, 1e3, 1e15]).map(np.float32)
seeds = st.integers(0, 2**32 - 1)


@functools.cache
def routed(kernel):
    return jax.jit(functools.partial(KERNELS[kernel], num_iters=3))


@functools.cache
def gradient(kernel):
    def total(votes, weights):
        return routed(kernel)(votes, weights).parents[:, 0].sum()

    return jax.jit(jax.grad(total, argnums=(0, 1)))


@functools.cache
def capped(kernel):
    def route(votes, weights, count):
        return KERNELS[kernel](votes, weights, num_iters=Capped(count, 4))

    return jax.jit(jax.vmap(route, in_axes=(None, None, 0)))


def spread_out(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(CHILD, PARENT, DIM)), rng.uniform(0.1, 1, CHILD)


@every_kernel
@given(seeds, st.permutations(range(CHILD)), st.permutations(range(PARENT)))
def test_routing_ignores_the_order_of_children_and_parents(kernel, seed, rows, columns):
    votes, weights = spread_out(seed)
    with jax.enable_x64(True):
        plain = routed(kernel)(votes, weights)
        mixed = routed(kernel)(votes[rows][:, columns], weights[rows])
    np.testing.assert_allclose(
        mixed.parents, np.array(plain.parents)[columns], atol=1e-6
    )
    shares = np.array(plain.shares)[rows][:, columns]
    np.testing.assert_allclose(mixed.shares, shares, atol=1e-6)


@every_kernel
@given(votes, weights, scales)
def test_each_childs_shares_sum_to_one(kernel, votes, weights, scale):
    shares = np.array(routed(kernel)(scale * votes, weights).shares)
    assert (shares >= 0).all()
    if kernel == "em with a background":  # Which takes the rest.
        assert (shares.sum(axis=1) <= 1 + 1e-5).all()
    else:
        takes_part = weights >= np.finfo(np.float32).tiny if kernel == "inverted" else 1
        np.testing.assert_allclose(shares.sum(axis=1), takes_part, atol=1e-5)


@every_kernel
@given(votes, weights, scales)
@hypothesis.example(
    np.ones((CHILD, PARENT, DIM), "f4"), np.zeros(CHILD, "f4"), np.float32(1e15)
)
@hypothesis.example(
    np.float32([2, 0, 0, 0, 1, 1] + [0] * 66).reshape(CHILD, PARENT, DIM),
    np.ones(CHILD, "f4"),
    np.float32(1e15),
)
def test_gradients_are_finite(kernel, votes, weights, scale):
    assert all(np.isfinite(x).all() for x in gradient(kernel)(scale * votes, weights))


@every_kernel
@given(seeds)
def test_a_capped_count_gives_what_a_plain_one_does(kernel, seed):
    with jax.enable_x64(True):
        found = np.array(capped(kernel)(*spread_out(seed), np.array([1, 3])).parents)
        expected = routed(kernel)(*spread_out(seed)).parents
    np.testing.assert_allclose(found[1], expected, atol=1e-6)
    assert np.abs(found[0] - found[1]).max() > 1e-6


@st.composite
def scored_images(draw):
    """Scores without ties, labels of both kinds, and which classes are unseen."""
    seen, unseen, extra = (draw(st.integers(1, most)) for most in (4, 4, 30))
    rng = np.random.default_rng(draw(seeds))
    is_unseen = rng.permutation(seen + unseen) < unseen
    labels = np.append(
        np.arange(seen + unseen), rng.integers(seen + unseen, size=extra)
    )
    scores = rng.permutation(len(labels) * len(is_unseen)).reshape(len(labels), -1) / 16
    scores[np.arange(len(labels)), labels] += draw(st.integers(0, 9)) + 1 / 32
    return scores, labels, is_unseen


gammas = st.integers(-40, 40).map(lambda x: x / 4 + 1 / 128)


@given(scored_images(), gammas, gammas)
def test_gamma_trades_seen_for_unseen_accuracy(case, first, second):
    low, high = (zero_shot_metrics(*case, x) for x in sorted([first, second]))
    assert low.gzsl_unseen <= high.gzsl_unseen <= high.zsl_top1 == low.zsl_top1 <= 100
    assert low.gzsl_seen >= high.gzsl_seen >= 0
    sides = sorted([low.gzsl_unseen, low.gzsl_seen])
    assert sides[0] - 1e-9 <= low.gzsl_h <= np.mean(sides) + 1e-9


@given(scored_images(), gammas, seeds)
def test_metrics_ignore_order_and_the_size_of_a_class(case, gamma, seed):
    (scores, labels, is_unseen), rng = case, np.random.default_rng(seed)
    rows, columns = rng.permutation(len(labels)), rng.permutation(len(is_unseen))
    mixed = (
        scores[rows][:, columns],
        columns.argsort()[labels[rows]],
        is_unseen[columns],
    )
    expected = pytest.approx(zero_shot_metrics(*case, gamma))
    assert zero_shot_metrics(*mixed, gamma) == expected
    assert mean_precision(*mixed, 0.5) == pytest.approx(mean_precision(*case, 0.5))
    twice = np.append(rows, np.flatnonzero(labels == labels[0]))
    assert zero_shot_metrics(scores[twice], labels[twice], is_unseen, gamma) == expected


@given(scored_images(), gammas)
def test_the_curve_holds_every_gamma_and_none_beats_the_best(case, gamma):
    found, margins = zero_shot_metrics(*case, gamma), margins_of(*case)
    curve = seen_unseen_curve(margins)
    step = np.searchsorted(curve.steps, gamma)
    point = 100 * curve.unseen[step], 100 * curve.seen[step]
    assert point == pytest.approx((found.gzsl_unseen, found.gzsl_seen))
    if found.gzsl_h:
        best = zero_shot_metrics(*case, best_gamma([margins]))
        assert best.gzsl_h >= found.gzsl_h - 1e-9


@given(
    arrays(np.float32, 5, elements=st.floats(-(2**60), 2**60, width=32)),
    st.floats(1e-3, 1e3),
)
def test_probabilities_sum_to_one_and_keep_the_order(scores, temperature):
    shares = probabilities(scores, temperature)
    assert shares.sum() == pytest.approx(1)
    assert (np.diff(shares[scores.argsort()]) >= 0).all()


def read(folder, content):
    (path := folder / "classes.csv").write_bytes(content)
    table = read_class_table(path)
    rows = range(len(table.names))
    vectors, _ = describe_by_table(
        table, table.names, rows, np.ones(len(rows), bool), text_dim=2
    )
    return table.names, vectors


names = st.from_regex(r"[A-Z][a-zé]{2,5}([ ,;'\"-]?[a-zß]{1,4})?x", fullmatch=True)


@given(
    st.lists(names, min_size=3, max_size=6, unique_by=name_key),
    seeds,
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([("no", "yes"), ("FALSE", "TRUE"), ("0", "1")]),
)
def test_a_table_gives_its_values_however_it_is_saved(
    tmp_path_factory, classes, seed, delimiter, end, encoding, quoting, words
):
    rng = np.random.default_rng(seed)
    sizes = rng.choice(np.arange(-900, 900), len(classes), replace=False) / 4
    flies = rng.permutation(len(classes)) % 2
    rows = zip(classes, sizes, (words[x] for x in flies), strict=True)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerows([("class", "size", "flies"), *rows])
    found, vectors = read(
        tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding)
    )
    assert list(found) == classes
    scaled = (sizes - sizes.min()) / np.ptp(sizes)
    np.testing.assert_allclose(vectors, np.c_[scaled, flies], atol=1e-6)


cells = st.sampled_from(
    [
        *("Auk", "Jay", "auk", "é", "seen", "yes", "no", "", " ", '"', "\0"),
        *("1", "0", "-2.5", "1,5", "1e999", "nan", "50%", "3 cm"),
    ]
)


@hypothesis.settings(max_examples=300)
@given(
    st.lists(st.lists(cells, min_size=2, max_size=3), max_size=4), st.binary(max_size=1)
)
def test_any_table_is_read_or_refused_with_a_message(tmp_path_factory, rows, tail):
    text = "\n".join(map(",".join, [["class", "size", "flies"], *rows]))
    try:
        found, vectors = read(tmp_path_factory.getbasetemp(), text.encode() + tail)
    except InputError:
        return
    assert len(vectors) == len(set(map(name_key, found)))
    assert np.isfinite(vectors).all()


def test_the_tests_check_shape_annotations():
    with pytest.raises(jaxtyping.TypeCheckError, match="labels"):
        losses.cross_entropy(np.zeros((3, 2)), np.zeros(4, int))
