import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from hrt_jax.models import MODELS, Classes, Inputs, losses
from hrt_jax.models.hrt.encoder import PatchRouting
from hrt_jax.models.hrt.initial_weights import factor_analysis
from hrt_jax.routing import em_routing, inverted_routing
from hrt_jax.settings import flatten
from hrt_jax.training.step import Batch, Trainer

BATCH, PATCH, CHANNEL, ATTR, CLS, WORD, PRIMARY = 5, 9, 11, 6, 4, 7, 8
rng = np.random.default_rng(0)
REGIONS = rng.normal(size=(BATCH, PATCH, CHANNEL))
INPUTS = Inputs(REGIONS, np.ones((BATCH, PATCH), bool), REGIONS.mean(axis=1))
LABELS = np.array([0, 1, 2, 1, 0])
IS_UNSEEN = np.arange(CLS) == 3
CLASSES = Classes(rng.uniform(size=(CLS, ATTR)), IS_UNSEEN)
VECTORS = rng.normal(size=(ATTR, WORD))


def noise_like(shapes):
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape), shapes)


def run(config, inputs=INPUTS):
    """Returns random weights, and the outputs, losses and gradients that they give."""
    config.model.primary_capsules = PRIMARY
    model = MODELS["hrt"](config, VECTORS)
    key = jax.random.key(0)
    params = noise_like(jax.eval_shape(model.init, key, inputs, CLASSES.vectors))
    gradient = jax.grad(Trainer(model, config, 1).loss, has_aux=True)
    grads, terms = jax.jit(gradient)(params, Batch(inputs, LABELS), CLASSES)
    return params, jax.jit(model.apply)(params, inputs, CLASSES.vectors), terms, grads


def untrained(grads):
    """The weights whose gradient is only float64's rounding, or not a number."""
    return {name for name, x in flatten(grads).items() if not np.abs(x).max() > 1e-12}


def unfolded_patch_routing(weights, patches, **options):
    poses = np.einsum("ikpc,rc->rpik", weights["pose_kernel"], patches)
    poses += weights["pose_bias"].transpose(2, 0, 1)
    votes = (poses @ weights["transform"].transpose(2, 0, 1)).reshape(PATCH, -1, 1, 16)
    layer = weights["activation_layer"]
    activations = expit(patches @ layer[:, :-1].T + layer[:, -1])
    options |= {"beta": weights["beta"], "gamma": weights["gamma"]}
    route = jax.jit(jax.vmap(lambda *children: em_routing(*children, **options)))
    return np.asarray(route(votes, activations).parents[:, 0])


def test_folded_em_equals_poses_times_transforms(float64):
    module = PatchRouting(PRIMARY, num_iters=3, normalize=False)
    shapes = jax.eval_shape(lambda key: module.init(key, CHANNEL), jax.random.key(0))
    variables = noise_like(shapes)
    folded = jax.jit(lambda x: module.apply(x, CHANNEL)(REGIONS[0]))(variables)
    expected = unfolded_patch_routing(
        variables["params"], REGIONS[0], num_iters=3, background=True
    )
    np.testing.assert_allclose(folded, expected, atol=1e-8)


def test_the_printed_variant_follows_the_papers_equations(float64, config_of):
    params, outputs, terms, grads = run(config_of("cub", "printed"))
    routing, words = params["attribute_routing"], params["attribute_vectors"]
    scores, gates = np.zeros((2, BATCH, ATTR))

    def normalize(sums):
        standard = jax.nn.standardize(sums, epsilon=1e-5)
        return standard * routing["norm"]["scale"][None] + routing["norm"]["bias"][None]

    for image, patches in enumerate(REGIONS):
        capsules = unfolded_patch_routing(params["patch_routing"], patches, num_iters=1)
        poses = capsules.reshape(PATCH, 4, 4)
        votes = np.einsum("rik,kjar->raij", poses, routing["transform"])
        agreement = inverted_routing(
            votes.reshape(PATCH, ATTR, 16),
            params["attribute_capsules"],
            num_iters=2,
            normalize=normalize,
        ).agreement
        aligned = patches.T @ softmax(np.asarray(agreement), axis=0)
        scores[image] = np.diag(words @ params["decoder"]["score_kernel"] @ aligned)
        gates[image] = expit(
            np.diag(words @ params["decoder"]["gate_kernel"] @ aligned)
        )
    unit = CLASSES.vectors / np.linalg.norm(CLASSES.vectors, axis=1, keepdims=True)
    class_scores = (scores * gates) @ unit.T
    calibrated = log_softmax(class_scores + IS_UNSEEN * 1.5 - 0.5, axis=1)

    np.testing.assert_allclose(outputs.class_scores, class_scores, atol=1e-8)
    assert terms["calibration"] == pytest.approx(
        -calibrated[range(BATCH), LABELS].mean()
    )
    squared_errors = ((scores - unit[LABELS]) ** 2).sum(axis=1)
    assert terms["regression"] == pytest.approx(squared_errors.mean())
    # The attributes are fixed, and one iteration of EM never uses its costs.
    assert untrained(grads) == {
        "attribute_vectors",
        "attribute_capsules",
        "patch_routing.beta",
        "patch_routing.gamma",
    }


def test_the_default_trains_every_weight_and_chunks_change_nothing(float64, config_of):
    whole, chunked = config_of("cub"), config_of("cub")
    whole.compute.chunk_size = BATCH
    chunked.compute.chunk_size = 2  # Leaves a remainder.
    params, *_, grads = expected = run(whole)
    assert not untrained(grads)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12),
        run(chunked),
        expected,
    )

    def program(config):
        apply = jax.jit(MODELS["hrt"](config, VECTORS).apply)
        return apply.lower(params, INPUTS, CLASSES.vectors).as_text()

    assert program(whole) == program(whole) != program(chunked)


def test_masked_regions_change_no_score(float64, config_of):
    config = config_of("cub", "released")
    mask = np.broadcast_to(np.arange(PATCH) > 1, (BATCH, PATCH))
    _, kept, *_ = run(config, INPUTS._replace(mask=mask))
    blanked = Inputs(REGIONS * mask[..., None], mask, INPUTS.summary)
    _, outputs, _, grads = run(config, blanked)
    np.testing.assert_allclose(outputs.class_scores, kept.class_scores, atol=1e-10)
    assert not outputs.attention[..., :2].any()
    assert all(np.isfinite(grad).all() for grad in jax.tree.leaves(grads))


def test_with_no_unseen_class_there_is_no_calibration_loss():
    scores = jnp.asarray(REGIONS[:, 0])
    differentiate = jax.value_and_grad(losses.unseen_mass_loss)
    loss, grad = differentiate(scores, jnp.zeros(CHANNEL, bool))
    np.testing.assert_allclose([loss, np.abs(grad).max()], 0, atol=1e-6)


def test_factor_analysis_recovers_planted_factors():
    factors = np.random.default_rng(2).normal(size=(60, 2))
    vectors = factors @ VECTORS[:2] + np.random.default_rng(3).normal(
        0, 0.01, (60, WORD)
    )
    found = np.c_[factor_analysis(vectors, 2), np.ones(60)]
    fitted = found @ np.linalg.lstsq(found, factors)[0]
    np.testing.assert_allclose(fitted, factors, atol=0.05)


def test_factor_analysis_takes_fewer_vectors_than_factors():
    factors = factor_analysis(VECTORS, 16)
    assert factors.shape == (ATTR, 16)
    assert np.linalg.norm(factors, axis=1).min() > 0.1
