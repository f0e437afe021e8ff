import jax.numpy as jnp
import numpy as np
import pytest

from hrt_jax.config import base_config
from hrt_jax.features.store import Features
from hrt_jax.training.batches import Batches
from hrt_jax.training.optimizers import build_optimizer


def view(offset, count=23):
    """Image i's features all equal i + offset."""
    values = np.arange(count, dtype=np.float16) + offset
    return Features(
        [np.full((2, 3), x) for x in values], [np.full(3, x) for x in values]
    )


def test_batches_take_half_from_each_view_and_keep_their_labels():
    batches = Batches([view(0), view(100)], np.arange(23), batch_size=4, seed=0)
    seen = []
    for inputs, labels in batches.epoch(1):
        assert (inputs.regions[:, 0, 0] - labels).tolist() == [0, 100, 0, 100]
        seen += labels.tolist()
    assert len(set(seen)) == 20
    assert seen[:4] != next(batches.epoch(2)).labels.tolist()


def rates(steps_per_epoch, **fields):
    """Adam moves a weight with a constant gradient by the rate itself."""
    train = base_config().train
    train.update(optimizer="adamw", **fields)
    optimizer = build_optimizer(train, steps_per_epoch, 0.5, 0.0)
    weight, state = jnp.ones(()), optimizer.init(jnp.ones(()))
    for _ in range(train.epochs * steps_per_epoch):
        update, state = optimizer.update(jnp.ones(()), state, weight)
        yield -float(update)


def test_the_step_schedule_cuts_after_the_named_epoch():
    found = list(rates(2, epochs=3, cut_after_epoch=2))
    assert found == pytest.approx([0.5] * 4 + [0.05] * 2, rel=1e-4)


def test_the_cosine_schedule_warms_up_and_ends_near_zero():
    found = list(rates(10, epochs=4, schedule="cosine"))
    assert found[:3] == pytest.approx([0.25, 0.375, 0.5], rel=1e-4)
    assert (np.diff(found[2:]) < 0).all()
    assert found[-1] < 0.01
