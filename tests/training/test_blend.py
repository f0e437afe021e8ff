"""The blend's fit, in a world whose texts and traits are right by construction."""

import dataclasses

import numpy as np
import pytest

from hrt_jax import api
from hrt_jax.data.splits import hold_out
from hrt_jax.evaluation.estimate import crowding, estimate_top1, log_odds_shift
from hrt_jax.evaluation.metrics import add_gamma, leaders_of, zero_shot_metrics
from hrt_jax.features.inputs import Features, Row
from hrt_jax.models.blend.blend import Blend
from hrt_jax.models.blend.views import views_of
from hrt_jax.models.layers import unit
from hrt_jax.training.blend.fitting import BlendFitter
from hrt_jax.training.blend.trials import trial_tasks

TRAITS, OWN, JOINT, PHOTOS = 6, 20, 24, 12
NOT_LEARNING = {"model.blend.learn": False}


class World:
    """A class's look is its traits and its own quirks. Its name tells both, roughly."""

    def __init__(self, seen=30, unseen=15, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        count = seen + unseen
        self.traits = rng.normal(size=(count, TRAITS))
        looks = self.traits @ rng.normal(size=(TRAITS, OWN + JOINT)) / TRAITS**0.5
        looks += 0.7 * rng.normal(size=looks.shape)
        self.looks, labels = looks[:, OWN:], np.arange(count).repeat(PHOTOS)
        noise = 1.2 * rng.normal(size=(len(labels), OWN + JOINT))
        self.summaries = np.float32(3 + looks[labels] + noise)
        names = ["a" * (1 + x) for x in range(count)]
        task = api.task_from_arrays(
            self.summaries, labels, self.traits, class_names=names
        )
        is_unseen = np.arange(count) >= seen
        train, test = hold_out(labels, is_unseen, None, seed=seed)
        self.task = dataclasses.replace(
            task, train=train, test=test, is_unseen=is_unseen
        )

    def texts(self, noise):
        vectors = self.looks + noise * self.rng.normal(size=self.looks.shape)
        return np.float32(0.4 * unit(vectors - vectors.mean(1, keepdims=True)))[:, None]

    def nonsense(self):
        return self.rng.permutation(self.texts(50))

    @property
    def attributes(self):
        return np.float32(self.traits[:, None])

    def fit(self, described, task=None, **fields):
        config = api.load_config("custom", fields)
        rows = Features(lambda _: Row(np.zeros((1, OWN)), np.zeros(1)), np.arange(1))
        fitter = BlendFitter(config, described, rows, self.summaries, JOINT)
        return fitter.fit(task or self.task, None)

    def metrics(self, fitted, query=None):
        (blend, findings), task = fitted, self.task
        views = views_of(blend.params["whitening"], self.summaries[task.test])
        images = np.c_[views[0], views[1], np.ones(len(task.test))]
        scores = add_gamma(images @ blend.class_vectors(query).T, 0.0, task.is_unseen)
        leaders, labels = leaders_of(scores, task.is_unseen), task.labels[task.test]
        return zero_shot_metrics(leaders, labels, task.is_unseen, findings["gamma"])


def test_sources_together_beat_each_alone():
    world = World(60, 30)
    names = {"names": world.texts(1.8)}
    both = names | {"attributes": world.attributes}
    plain = world.metrics(world.fit(names, **NOT_LEARNING))
    traits = world.metrics(world.fit({"attributes": world.attributes}))
    blend = world.metrics(world.fit(both))
    assert blend.zsl_top1 > max(plain.zsl_top1, traits.zsl_top1) + 3
    assert blend.gzsl_h > plain.gzsl_h + 10


def test_the_seen_classes_choose_the_wording():
    world = World()
    wordings = np.hstack([world.nonsense(), world.texts(0.5)])
    weights = world.fit({"names": wordings[:, ::-1]}).blend.weights
    assert weights["names", "wording 1"] > 5 * weights["names", "wording 2"]


@pytest.mark.parametrize("seen", [2, 5, 30])
def test_codes_count_as_no_names(seen):
    world = World(seen)
    codes = tuple(f"OTU {x}" for x in range(len(world.traits)))
    task = dataclasses.replace(world.task, class_names=codes)
    described = {"attributes": world.attributes}
    fitted = world.fit({"names": 0.02 * world.nonsense() - 0.2} | described, task)
    assert fitted.findings["unhelpful_sources"][0] == "names"
    assert fitted.blend.weights == world.fit(described).blend.weights


@pytest.mark.parametrize("seen", [1, 2, 3, 6, 10])
def test_few_seen_classes_are_no_worse_than_names_alone(seen):
    gains = []
    for seed in range(4):
        world = World(seen, seed=seed)
        names = {"names": world.texts(0.8)}
        plain = world.metrics(world.fit(names, **NOT_LEARNING))
        blend = world.metrics(world.fit(names | {"attributes": world.attributes}))
        gains.append(np.subtract(blend, plain))
    top1, _, _, harmonic = np.mean(gains, axis=0)
    assert top1 > -1.5
    assert harmonic > -3


def test_unseen_rows_and_test_images_decide_nothing():
    world = World()
    described = {"names": world.texts(1), "attributes": world.attributes}
    before = world.fit(described).blend
    world.summaries[world.task.test] = 1e3
    is_unseen = world.task.is_unseen[:, None, None]
    after = world.fit({x: np.where(is_unseen, -y, y) for x, y in described.items()})
    assert after.blend.weights == pytest.approx(before.weights, rel=1e-3, abs=1e-3)
    np.testing.assert_array_equal(
        after.blend.evidence.photos.whitened, before.evidence.photos.whitened
    )


@pytest.mark.parametrize("source", ["descriptions", "attributes"])
def test_a_class_that_lacks_a_source_neither_wins_nor_loses_by_it(source):
    world = World(60, 30)
    full = {"names": world.texts(1), "descriptions": world.texts(1)}
    full["attributes"] = world.attributes
    lacks = np.arange(90) % 2 == 1
    blend, _ = world.fit(full | {source: full[source] * ~lacks[:, None, None]})
    views = views_of(blend.params["whitening"], world.summaries[60 * PHOTOS :])
    images = np.c_[views[0], views[1], np.ones(30 * PHOTOS)]
    winners = (images @ blend.class_vectors()[60:].T).argmax(axis=1)
    assert 0.4 < lacks[60:][winners].mean() < 0.6


def test_a_class_with_photos_is_recognised_despite_a_wrong_row():
    world = World()
    names = world.texts(1)
    names[:30] = world.nonsense()[:30]
    assert world.metrics(world.fit({"names": names})).gzsl_seen > 70


@pytest.mark.parametrize("unseen", [4, 10, 30])
def test_the_estimate_is_for_the_users_number_of_classes(unseen):
    errors = []
    for seed in range(3):
        world = World(40, unseen, seed)
        fitted = world.fit({"names": world.texts(1.2), "attributes": world.attributes})
        truth, findings = world.metrics(fitted).zsl_top1, fitted.findings
        assert findings["estimate_classes"] == unseen
        low, high = findings["zsl_top1_interval"]
        assert low < findings["zsl_top1_estimate"] < high
        errors.append(findings["zsl_top1_estimate"] - truth)
    assert abs(np.mean(errors)) < 8


@pytest.mark.parametrize("seen", [2, 5, 20])
def test_one_photo_of_each_class_is_enough(seen):
    world = World(seen)
    firsts = np.unique(world.task.labels[world.task.train], return_index=True)[1]
    task = dataclasses.replace(world.task, train=world.task.train[firsts])
    fitted = world.fit({"names": world.texts(0.8)}, task)
    assert world.metrics(fitted).gzsl_h > 40
    assert "one_photo_top1_estimate" not in fitted.findings


def test_a_lone_seen_class_does_not_lead_every_search():
    world = World(1)
    blend, _ = world.fit({"names": world.texts(0.5)})
    names, _ = world.fit({"names": blend.evidence.described["names"]}, **NOT_LEARNING)
    np.testing.assert_allclose(
        blend.class_vectors()[1:], names.class_vectors()[1:], atol=1e-3
    )


def test_two_seen_classes_hardly_move_the_temperature():
    world = World(2)
    assert 0.5 < world.fit({"names": world.texts(0.5)}).findings["temperature"] < 1.5


def test_look_alike_classes_lower_the_estimate():
    rng = np.random.default_rng(0)
    apart, accuracies = rng.normal(size=(20, 30)), rng.uniform(0.6, 1, 20)
    pairs = apart[:10].repeat(2, axis=0) + 0.2 * apart
    shift = log_odds_shift(accuracies, crowding(apart), crowding(pairs))
    assert estimate_top1(accuracies, shift, 20).top1 < 100 * accuracies.mean() - 10


def test_trials_keep_groups_together_and_leave_out_test_images():
    task = World().task
    task = dataclasses.replace(task, groups=np.arange(len(task.labels)) // 3)
    trials = list(trial_tasks(task, seed=0))
    assert len(trials) == 4
    for trial in trials:
        assert not set(task.groups[trial.train]) & set(task.groups[trial.test])
        assert set(trial.train) | set(trial.test) <= set(task.train)
        assert not trial.is_unseen[task.labels[trial.train]].any()


def test_a_blend_is_the_same_after_storing():
    world = World()
    blend = world.fit({"names": world.texts(1), "attributes": world.attributes}).blend
    np.testing.assert_array_equal(
        Blend.from_tree(blend.to_tree()).class_vectors(), blend.class_vectors()
    )
