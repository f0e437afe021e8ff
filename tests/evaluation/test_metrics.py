import numpy as np
import pytest
from figures import mean_precision, zero_shot_metrics

from hrt_jax.evaluation import retrieval_map, tally
from hrt_jax.evaluation.metrics import leaders_of, per_class_accuracy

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
    found = zero_shot_metrics(SCORES, LABELS, IS_UNSEEN, gamma=1.0)
    assert found == pytest.approx((75, 25, 75, 37.5))


def test_without_gamma_the_seen_classes_win():
    assert zero_shot_metrics(SCORES, LABELS, IS_UNSEEN, 0.0) == (75, 0, 100, 0)


def test_figures_without_images_are_none():
    found = zero_shot_metrics(SCORES[:3], LABELS[:3], IS_UNSEEN, 0.0)
    assert found == (None, None, 100, None)


def test_retrieval_counts_a_classes_own_images_among_its_best():
    labels = np.array([1, 1, 1, 1, 3, 3, 0])
    scores = np.zeros((7, 4))
    scores[:, 1] = [9, 7, 6, 1, 8, 2, 99]
    scores[:, 3] = [0, 0, 0, 5, 6, 4, 99]
    assert mean_precision(scores, labels, IS_UNSEEN, 0.5) == (50 + 100) / 2
    assert mean_precision(scores, labels, IS_UNSEEN, 1.0) == (75 + 50) / 2
    assert mean_precision(0 * scores, labels, IS_UNSEEN, 1.0) == pytest.approx(50)
    assert mean_precision(scores[6:], labels[6:], IS_UNSEEN, 1.0) is None


@pytest.mark.parametrize("share", [0.5, 1.0])
def test_pruning_as_scores_arrive_equals_sorting_them_all(monkeypatch, share):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=300)
    scores = rng.normal(size=(300, 4)) + np.eye(4)[labels]
    ranked = IS_UNSEEN[labels]
    precisions = [
        labels[ranked][np.argsort(-scores[ranked, x])][: int(share * sum(labels == x))]
        == x
        for x in (1, 3)
    ]
    tied = mean_precision(scores.round(), labels, IS_UNSEEN, share, batch_size=300)
    monkeypatch.setattr(retrieval_map, "_SPARE", 1)
    assert mean_precision(scores, labels, IS_UNSEEN, share) == pytest.approx(
        100 * np.mean([x.mean() for x in precisions])
    )
    assert mean_precision(scores.round(), labels, IS_UNSEEN, share) == pytest.approx(
        tied
    )


@pytest.mark.parametrize("gamma", [-1, 0, 1])
def test_two_leaders_predict_what_all_scores_do(gamma):
    scores = np.random.default_rng(0).integers(3, size=(99, 4)).astype(np.float32)
    expected = (scores + gamma * IS_UNSEEN).argmax(axis=1)
    assert (leaders_of(scores, IS_UNSEEN).prediction(gamma) == expected).all()


def test_a_trial_keeps_a_bounded_sample_with_its_labels(monkeypatch):
    monkeypatch.setattr(tally, "_SAMPLE_SCORES", 40)
    labels = np.arange(99) % 4
    kept = tally.TrialTally(labels, IS_UNSEEN)
    for some in np.array_split(labels, 7):
        kept.add(np.eye(4, dtype=np.float32)[some])
    assert kept.sample.scores.shape == (10, 4)
    assert (kept.sample.scores.argmax(axis=1) == kept.sample.labels).all()
    assert (kept.leaders.prediction(0) == labels).all()
