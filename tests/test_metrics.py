import numpy as np
import pytest

from hrt_jax.evaluation.metrics import (
    per_class_accuracy,
    retrieval_map,
    zero_shot_metrics,
)

IS_UNSEEN = np.array([False, True, False, True])
LABELS = np.array([0, 0, 2, 1, 1, 3])
SCORES = np.array(
    [
        [3.0, 0.0, 0.0, 0.0],
        [1.0, 0.5, 0.0, 0.0],  # Right until gamma lifts the unseen classes.
        [0.0, 0.0, 4.0, 0.0],
        [2.0, 1.5, 0.0, 0.0],  # Right once it does.
        [0.0, 0.0, 0.0, 1.0],
        [9.0, 0.0, 0.0, 1.0],  # Right only among the unseen classes.
    ]
)


def test_each_class_counts_the_same():
    assert per_class_accuracy(np.array([5, 5, 5, 5]), np.array([5, 5, 5, 2])) == 50


def test_a_worked_example():
    metrics = zero_shot_metrics(SCORES, LABELS, IS_UNSEEN, gamma=1.0)
    assert metrics == pytest.approx((75, 25, 75, 37.5))


def test_without_gamma_the_seen_classes_win():
    assert zero_shot_metrics(SCORES, LABELS, IS_UNSEEN, 0.0) == (75, 0, 100, 0)


def test_figures_without_images_are_none():
    metrics = zero_shot_metrics(SCORES[:3], LABELS[:3], IS_UNSEEN, 0.0)
    assert metrics == (None, None, 100, None)


def test_retrieval_counts_a_classes_own_images_among_its_best():
    labels = np.array([1, 1, 1, 1, 3, 3, 0])
    scores = np.zeros((7, 4))
    scores[:, 1] = [9, 7, 6, 1, 8, 2, 99]
    scores[:, 3] = [0, 0, 0, 5, 6, 4, 99]
    assert retrieval_map(scores, labels, IS_UNSEEN, 0.5) == (50 + 100) / 2
    assert retrieval_map(scores, labels, IS_UNSEEN, 1.0) == (75 + 50) / 2
    assert retrieval_map(0 * scores, labels, IS_UNSEEN, 1.0) == pytest.approx(50)
    assert retrieval_map(scores[6:], labels[6:], IS_UNSEEN, 1.0) is None
