from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

from hrt_jax.config import base_config
from hrt_jax.evaluation.scoring import Scorer
from hrt_jax.features.inputs import Features, Row
from hrt_jax.models import Model
from hrt_jax.training.batches import Batches
from hrt_jax.training.optimizers import build_optimizer


def view(offset, count=23):
    """Image i's features all equal i + offset."""
    return Features(
        lambda x: Row(np.full((2, 3), x, np.float16), np.full(3, x, np.float16)),
        np.arange(count) + offset,
    )


def test_batches_take_half_from_each_view_and_keep_their_labels():
    batches = Batches([view(0), view(100)], np.arange(23), batch_size=4, seed=0)
    seen = []
    for inputs, labels in map(batches.read, batches.rows(1)):
        assert (inputs.regions[:, 0, 0] - labels).tolist() == [0, 100, 0, 100]
        seen += labels.tolist()
    assert len(set(seen)) == 20
    assert seen[:4] != batches.read(batches.rows(2)[0]).labels.tolist()


@pytest.mark.parametrize(
    ("batch_size", "each", "classes"), [(6, 2, 3), (80, 2, 4), (3, 1, 3)]
)
def test_balanced_batches_hold_equally_many_images_of_each_class(
    batch_size, each, classes
):
    labels = np.repeat([0, 2, 3, 5], [1, 2, 5, 15])
    batches = Batches([view(0)], labels, batch_size, 0, each, min_steps=40)
    drawn = []
    for inputs, found in map(batches.read, batches.rows(1)):
        images = inputs.summary[:, 0].astype(int)
        assert (labels[images] == found).all()
        assert np.unique(found, return_counts=True)[1].tolist() == [each] * classes
        assert len(set(images[found > 0])) == np.sum(found > 0)
        drawn += found.tolist()
    assert len(drawn) == 40 * each * classes
    assert set(drawn) == {0, 2, 3, 5}


def test_a_short_epoch_is_filled_with_further_passes():
    batches = Batches([view(0)], np.arange(8), batch_size=4, seed=0, min_steps=6)
    passes = np.reshape(
        [batch.labels for batch in map(batches.read, batches.rows(1))], (3, 8)
    )
    assert (np.sort(passes) == np.arange(8)).all()
    assert (passes[0] != passes[1]).any()


def updates(steps_per_epoch, *, gradient=1.0, weight_decay=0.0, **fields):
    """Adam moves a weight with a constant gradient by the rate itself."""
    train = base_config().train
    train.update(
        optimizer="adam", learning_rate=0.5, weight_decay=weight_decay, **fields
    )
    optimizer = build_optimizer(train, steps_per_epoch)
    weights = dict.fromkeys(["decoder", "patch_routing"], jnp.ones(()))
    state = optimizer.init(weights)
    for _ in range(train.epochs * steps_per_epoch):
        grads = dict.fromkeys(weights, jnp.array(gradient))
        update, state = optimizer.update(grads, state, weights)
        yield {name: -float(value) for name, value in update.items()}


def rates(steps_per_epoch, **fields):
    return [update["decoder"] for update in updates(steps_per_epoch, **fields)]


def test_rate_and_decay_can_differ_between_groups_of_weights():
    slower = next(updates(1, rate_scales={"decoder": 0.2}))
    assert slower == pytest.approx({"decoder": 0.1, "patch_routing": 0.5}, rel=1e-4)
    spared = next(
        updates(1, gradient=0.0, weight_decay=0.1, decay_scales={"decoder": 0})
    )
    assert spared == pytest.approx({"decoder": 0, "patch_routing": 0.5}, rel=1e-4)


def test_the_step_schedule_cuts_after_the_named_epoch():
    found = rates(2, epochs=3, cut_after_epoch=2)
    assert found == pytest.approx([0.5] * 4 + [0.05] * 2, rel=1e-4)


def test_the_cosine_schedule_warms_up_and_ends_near_zero():
    found = rates(10, epochs=4, schedule="cosine")
    assert found[:3] == pytest.approx([0.25, 0.375, 0.5], rel=1e-4)
    assert (np.diff(found[2:]) < 0).all()
    assert found[-1] < 0.01


def test_scoring_keeps_the_order_through_a_short_last_batch():
    def apply(weight, inputs, class_vectors):
        return SimpleNamespace(class_scores=weight * inputs.summary @ class_vectors.T)

    model = Model(init=None, apply=apply, losses=None)
    scorer, features = Scorer(model, jnp.eye(3), 3, "float32"), view(0, count=7)
    scores = np.concatenate([*scorer.batches(2.0, features)])
    assert np.array_equal([*scorer.images(2.0, features)], scores)
    assert scores[:, 0].tolist() == [0, 2, 4, 6, 8, 10, 12]
