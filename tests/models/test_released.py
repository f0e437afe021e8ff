"""`configs/cub.py:released` computes what the authors' code does."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from released_reference import REFERENCE, as_params

from hrt_jax.compute.compilation import compile_for
from hrt_jax.models import MODELS, Classes, Inputs
from hrt_jax.settings import flatten
from hrt_jax.training.optimizers import build_optimizer
from hrt_jax.training.step import Batch, State, Trainer


def assert_close(actual, expected):
    """To 1e-6 of the array's own scale, which is far below 1 for gradients."""
    assert actual.dtype == np.float64
    tolerance = 1e-6 * min(np.abs(expected).max(), 1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.fixture
def case(float64, config_of):
    config = config_of("cub", "released")
    config.model.primary_capsules = 6
    config.train.learning_rate = 1e-3
    patches, is_unseen = REFERENCE["input/patches"], REFERENCE["input/is_unseen"]
    inputs = Inputs(patches, np.ones(patches.shape[:2], bool), patches.mean(axis=1))
    model = MODELS["hrt"](config, REFERENCE["param/attribute_vectors"])
    return SimpleNamespace(
        trainer=Trainer(model, config, steps_per_epoch=1),
        params=jax.tree.map(jnp.asarray, as_params("param")),
        batch=Batch(inputs, REFERENCE["input/labels"]),
        classes=Classes(REFERENCE["input/class_attributes"], is_unseen),
        gamma=np.where(is_unseen, config.gamma.unseen, config.gamma.seen),
    )


def test_outputs(case):
    apply = jax.jit(case.trainer.model.apply)
    outputs = apply(case.params, case.batch.inputs, case.classes.vectors)
    for name, actual in {
        "patch_capsules": outputs.patch_capsules,
        "agreement": outputs.agreement.swapaxes(1, 2),
        "attribute_scores": outputs.attribute_scores,
        "calibrated_class_scores": outputs.class_scores + case.gamma[None],
    }.items():
        assert_close(actual, REFERENCE[f"output/{name}"])


def test_losses_and_gradients(case):
    gradient = jax.jit(jax.grad(case.trainer.loss, has_aux=True))
    grads, losses = gradient(case.params, case.batch, case.classes)
    assert_close(losses["loss"], REFERENCE["loss/total"])
    for name in ("cross_entropy", "calibration", "regression"):
        assert_close(losses[name], REFERENCE[f"loss/{name}"])
    jax.tree.map(assert_close, grads, as_params("grad"))


def test_five_steps_of_the_compiled_trainer(case):
    optimizer = build_optimizer(case.trainer.config.train, 1)
    state = State(case.params, optimizer.init(case.params))
    arguments = (case.batch, case.classes)
    step = compile_for(case.trainer.step, state, *arguments, precision="float32")
    trajectory = []
    for _ in range(5):
        state, losses = step(state, *arguments)
        trajectory.append(losses["loss"])
    assert_close(np.array(trajectory), REFERENCE["trajectory/loss"])


def test_initial_values_are_the_authors(config_of):
    attributes, patches, channels = 40, 9, 64
    rng = np.random.default_rng(0)
    words = rng.standard_normal((attributes, 30), np.float32)
    regions = np.ones((1, patches, channels), np.float32)
    inputs = Inputs(regions, np.ones((1, patches), bool), regions[:, 0])
    init = jax.jit(MODELS["hrt"](config_of("cub", "released"), words).init)
    params = flatten(init(jax.random.key(0), inputs, np.ones((2, attributes))))
    deviations = {
        "patch_routing.pose_kernel": (3 * channels) ** -0.5,
        "patch_routing.pose_bias": (3 * channels) ** -0.5,
        "patch_routing.transform": 1,
        "attribute_routing.transform": (attributes / (4 * patches)) ** 0.5,
        "attribute_routing.norm.scale": 1,
        "attribute_routing.norm.bias": 0,
        "decoder.score_kernel": 1,
        "decoder.gate_kernel": 0,
    }
    found = {name: np.sqrt(np.mean(np.square(params[name]))) for name in deviations}
    assert found == pytest.approx(deviations, rel=0.05)
    unit_words = words / np.linalg.norm(words, axis=1, keepdims=True)
    np.testing.assert_allclose(params["attribute_vectors"], unit_words, atol=1e-6)
    lengths = np.linalg.norm(params["attribute_capsules"], axis=1)
    np.testing.assert_allclose(lengths, 1, atol=1e-6)
