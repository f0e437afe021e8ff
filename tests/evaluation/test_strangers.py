import numpy as np
import pytest
from scipy.special import expit

from hrt_jax.evaluation.likeness import MeanPhotos
from hrt_jax.evaluation.strangers import USUAL_ODDS, Tried, fit_line, known_log_odds
from hrt_jax.models.layers import unit

CENTRES = unit(np.random.default_rng(0).normal(size=(60, 48)) + 1)
IS_UNSEEN = np.arange(20) >= 14


def draw(labels, seed, centres=CENTRES):
    noise = np.random.default_rng(seed).normal(0, 0.07, (len(labels), 48))
    return unit(centres[labels] + noise)


def cues_of(vectors, known=20):
    labels = np.arange(14).repeat(10)
    photos = MeanPhotos.of_summaries(draw(labels, 1), labels, 20)
    scores = 20 * vectors @ CENTRES[:known].T
    return photos.cues(scores, vectors, np.arange(known), reads_text=False)


def line_of(images):
    labels = np.arange(20).repeat(images)
    return fit_line([Tried(cues_of(draw(labels, 2)), labels, IS_UNSEEN)])


def unknown(line, vectors, known=20):
    return expit(-known_log_odds(line, cues_of(vectors, known), IS_UNSEEN[:known]))


@pytest.mark.parametrize("images", [1, 40])
@pytest.mark.parametrize("known", [14, 20])
def test_own_classes_are_seldom_flagged_and_far_strangers_always(images, known):
    line, labels = line_of(images), np.arange(known).repeat(50)
    assert np.mean(unknown(line, draw(labels, 3), known) > 0.5) < 0.03
    assert (unknown(line, draw(labels, 3, -CENTRES), known) > 0.99).all()


def test_probabilities_add_up_to_the_number_of_strangers():
    strangers = np.arange(20, 60).repeat(10)
    own = np.r_[np.arange(14).repeat(15), np.arange(14, 20).repeat(35)]
    own = np.resize(own, int(USUAL_ODDS) * len(strangers))
    found = unknown(line_of(40), draw(np.r_[strangers, own], 4))
    assert found.sum() == pytest.approx(len(strangers), rel=0.3)


def test_there_is_no_line_without_images_of_both_kinds():
    labels = np.arange(14, 20).repeat(5)
    assert fit_line([Tried(cues_of(draw(labels, 2)), labels, IS_UNSEEN)]) is None
    assert fit_line([]) is None


def test_likeness_does_not_fall_with_fewer_photos():
    labels = np.r_[np.arange(10).repeat(30), np.arange(10, 60)]
    photos = MeanPhotos.of_summaries(draw(labels, 1), labels, 60)
    cosines = (draw(np.arange(60).repeat(20), 2) * photos.directions.repeat(20, 0)).sum(
        1
    )
    assert cosines[200:].mean() == pytest.approx(cosines[:200].mean(), abs=0.015)
