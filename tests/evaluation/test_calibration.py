import numpy as np
import pytest
from figures import margins_of, zero_shot_metrics

from hrt_jax.evaluation.calibration import best_gamma, seen_unseen_curve

IS_UNSEEN = np.array([False, True, False, True, False])


@pytest.mark.parametrize("seed", range(10))
def test_no_gamma_gives_a_better_harmonic_mean(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(5, size=40)
    scores = (rng.normal(size=(40, 5)) + np.eye(5)[labels] - 2 * IS_UNSEEN).round(1)

    def harmonic(gamma):
        return zero_shot_metrics(scores, labels, IS_UNSEEN, gamma).gzsl_h

    gamma = best_gamma([margins_of(scores, labels, IS_UNSEEN)])
    assert harmonic(gamma) >= max(map(harmonic, np.arange(-5.05, 9, 0.1))) - 1e-9


def test_gamma_lies_midway_where_the_sides_are_apart():
    scores, labels = np.array([[7.0, 0], [1, 0]]), np.array([0, 1])
    assert best_gamma([margins_of(scores, labels, IS_UNSEEN[:2])]) == 4
    assert best_gamma([margins_of(scores[1:], labels[1:], IS_UNSEEN[:2])]) is None


def test_gamma_tells_seen_from_unseen_where_no_unseen_image_is_ever_right():
    scores, labels = np.array([[7.0, 0, -9, -1], [1, -1, -9, 0]]), np.array([0, 1])
    assert best_gamma([margins_of(scores, labels, IS_UNSEEN[:4])]) == 4


@pytest.mark.parametrize("seed", range(5))
def test_the_area_is_that_under_u_and_s_at_every_gamma(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(5, size=40)
    scores = (rng.normal(size=(40, 5)) + np.eye(5)[labels]).round(1)
    _, unseen, seen, _ = np.transpose(
        [
            zero_shot_metrics(scores, labels, IS_UNSEEN, x)
            for x in np.arange(-9.05, 9, 0.1)
        ]
    )
    curve = seen_unseen_curve(margins_of(scores, labels, IS_UNSEEN))
    assert curve.area() == pytest.approx(np.trapezoid(seen, unseen) / 100)


def test_the_area_is_whole_where_some_gamma_gets_everything_right():
    scores, labels = np.array([[7.0, 0], [1, 0]]), np.array([0, 1])
    assert seen_unseen_curve(margins_of(scores, labels, IS_UNSEEN[:2])).area() == 100
