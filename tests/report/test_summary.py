"""The plain sentences, and the intervals in them."""

import numpy as np
import pytest
import scipy

from hrt_jax.evaluation.coverage import accuracy_interval, coverage
from hrt_jax.evaluation.metrics import zero_shot_metrics
from hrt_jax.evaluation.probabilities import Calibration, Temperatures
from hrt_jax.evaluation.tally import FinalTally
from hrt_jax.report.summary import percent, plain_summary


def summary_of(labels, guesses, **more):
    """Of the classes a to e, the last two have no photos."""
    labels, is_unseen = np.array(labels, int), np.arange(5) > 2
    calibration = Calibration(0.0, Temperatures())
    tally = FinalTally(labels, is_unseen, calibration, are_logits=False)
    tally.add(np.eye(5, dtype="f4")[guesses])
    metrics = zero_shot_metrics(tally.leaders, labels, is_unseen, 0.0)._asdict()
    results = metrics | coverage(tally, "abcde") | {"scored_on": "test"} | more
    return " ".join(plain_summary(results))


def test_one_class_has_the_exact_binomial_interval():
    exact = scipy.stats.binomtest(7, 9).proportion_ci(0.9)
    found = accuracy_interval(np.array([7.0]), np.array([9]))
    assert found == pytest.approx([100 * exact.low, 100 * exact.high])


@pytest.mark.parametrize(("tested", "images"), [(2, 200), (5, 2), (10, 30), (30, 1)])
@pytest.mark.parametrize("shape", [(8, 2), (0.8, 0.2), (1, 1)])
def test_the_interval_holds_the_mean_of_all_classes(tested, images, shape):
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        truth = rng.beta(*shape, 30)
        counts = rng.integers(1, images + 1, 30) * (np.arange(30) < tested)
        low, high = accuracy_interval(rng.binomial(counts, truth) * 1.0, counts)
        held.append(low <= 100 * truth.mean() <= high)
    assert np.mean(held) >= 0.88


def test_many_images_cannot_make_up_for_untested_classes():
    counts = np.array([1000, 1000, 0, 0, 0, 0])
    assert accuracy_interval(counts * 1.0, counts)[0] < 50
    assert accuracy_interval(counts[:2] * 1.0, counts[:2])[0] > 99


def test_it_says_how_often_it_is_right_and_what_was_never_tested():
    said = summary_of([0, 0, 1, 3], [0, 1, 1, 3])
    assert said.startswith(
        "On classes with photos, it is right 75% of the time (likely"
    )
    assert "3 images of 2 of the 3 classes" in said
    assert "On classes without photos, it is right 100%" in said
    assert said.endswith("Never tested: c, e.")


def test_an_estimate_is_not_passed_off_as_a_test():
    said = summary_of([0], [0], zsl_top1_estimate=80.0, zsl_top1_interval=[60.0, 90.0])
    assert "No image tested the 2 classes without photos. Trials" in said


def test_rounding_makes_nothing_certain():
    assert list(map(percent, [0, 0.2, 99.8, 100])) == ["0%", "1%", "99%", "100%"]
