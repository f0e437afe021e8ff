"""HRT+, and the baselines: the closed form and DAZLE."""

import tracemalloc

import jax
import numpy as np
import pytest
from scipy.linalg import inv, sqrtm
from scipy.special import expit, softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct
from sklearn.linear_model import Ridge

from hrt_jax import api
from hrt_jax.features.inputs import Features, Row
from hrt_jax.models import MODELS, Inputs, whitening
from hrt_jax.models.closed_form import fit as prototypes_fit
from hrt_jax.models.closed_form.fit import fit_prototypes
from hrt_jax.models.closed_form.prototypes import predict_prototypes
from hrt_jax.models.hrt_plus.attention import FOCUS, AttributeAttention, Refinement
from hrt_jax.semantics.normalization import normalize
from hrt_jax.training.parts.pointing import named_points, pointing_game

BATCH, PATCH, CHANNEL, ATTR, SEEN, CLS = 3, 7, 9, 4, 20, 25
rng = np.random.default_rng(0)
REGIONS = rng.normal(size=(BATCH, PATCH, CHANNEL))
MASK = np.arange(PATCH) < np.array([[7], [5], [2]])
INPUTS = Inputs(REGIONS, MASK, rng.normal(size=(BATCH, CHANNEL)))
VECTORS = rng.normal(size=(CLS, ATTR)) / 2
LABELS = np.arange(SEEN).repeat(6)
# The last attribute has no effect on the images.
SUMMARIES = VECTORS[LABELS, :-1] @ rng.normal(size=(ATTR - 1, CHANNEL))
SUMMARIES += 3 + 0.3 * rng.normal(size=SUMMARIES.shape)
FEATURES = Features(lambda x: Row(REGIONS[0], SUMMARIES[x]), np.arange(len(LABELS)))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def standard(vectors):
    centred = vectors - vectors.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(centred.var(axis=-1, keepdims=True) + 1e-5)


def noise_like(shapes):
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape), shapes)


def centred_means():
    centred = unit(SUMMARIES) - unit(SUMMARIES).mean(axis=0)
    return centred, centred.reshape(SEEN, -1, CHANNEL).mean(axis=1)


def test_the_closed_form_is_ridge_regression_of_whitened_means(config_of):
    config = config_of("cub_best", "closed_form")
    model = MODELS["closed_form"](config, np.empty((0, 0)))
    vectors = normalize(VECTORS, VECTORS[:SEEN], config.semantics)
    params = {"statistics": model.statistics(FEATURES, LABELS, vectors)}
    scores = model.apply(params, INPUTS, model.embed(params, vectors)).class_scores

    centred, means = centred_means()
    within = np.cov((centred - means[LABELS]).T, bias=True)
    whitening = inv(sqrtm(within + np.trace(within) / CHANNEL * np.eye(CHANNEL)))
    classes = unit(VECTORS - VECTORS[:SEEN].mean(axis=0))
    ridge = Ridge(0.1, fit_intercept=False).fit(classes[:SEEN], means @ whitening)
    images = (unit(INPUTS.summary) - unit(SUMMARIES).mean(axis=0)) @ whitening
    expected = 30 * unit(images) @ unit(ridge.predict(classes)).T
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_prototypes_are_a_gaussian_process(config_of):
    settings = config_of("cub_best").model.prototypes
    fitted = fit_prototypes(settings, FEATURES, LABELS, VECTORS)
    found = predict_prototypes(fitted, VECTORS, settings.gaussian)

    kernel = DotProduct(0.0) + settings.gaussian * RBF(1.0)
    process = GaussianProcessRegressor(kernel, alpha=settings.ridge, optimizer=None)
    scaled = VECTORS * fitted["relevance"]
    with np.errstate(divide="ignore"):
        process.fit(scaled[:SEEN], centred_means()[1] @ fitted["metric"])
    means, deviations = process.predict(scaled, return_std=True)
    np.testing.assert_allclose(found.directions, unit(means), atol=1e-4)
    np.testing.assert_allclose(found.uncertainty, deviations[:, 0], atol=1e-4)


@pytest.mark.parametrize(("gaussian", "tolerance"), [(0.0, 1e-4), (2.0, 0.1)])
def test_a_fit_on_part_of_the_classes_is_near_the_exact_one(
    config_of, monkeypatch, gaussian, tolerance
):
    settings = config_of("cub_best").model.prototypes
    settings.gaussian = gaussian

    def predicted():
        fitted = fit_prototypes(settings, FEATURES, LABELS, VECTORS)
        return len(fitted["support"]), predict_prototypes(fitted, VECTORS, gaussian)

    _, exact = predicted()
    monkeypatch.setattr(prototypes_fit, "SUPPORT_CLASSES", 15)
    count, found = predicted()
    assert count == 15
    for ours, expected in zip(found, exact, strict=True):
        assert np.abs(ours - expected).mean() < tolerance


@pytest.mark.parametrize("name", ["cub_best", "cub_s2ga"])
def test_statistics_never_hold_all_features(config_of, monkeypatch, name):
    config = config_of(name)
    config.model.prototypes.relevance = False
    measure = MODELS[config.model.name](config, np.empty((0, 0))).statistics
    stored = np.random.default_rng(0).normal(size=(4000, 1, 64)).astype(np.float32)
    features = Features(lambda x: Row(stored[x], stored[x, 0]), np.arange(4000))
    data = features, np.arange(4000) % SEEN, VECTORS
    expected = measure(*data)
    monkeypatch.setattr(whitening, "_CHUNK_NUMBERS", 4096)
    tracemalloc.start()
    found = measure(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stored.nbytes
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, 1e-4, 1e-5), found, expected)


def test_an_attribute_that_images_do_not_show_loses_weight(config_of):
    settings = config_of("cub_best").model.prototypes
    relevance = fit_prototypes(settings, FEATURES, LABELS, VECTORS)["relevance"]
    assert relevance[-1] < relevance[:-1].min() / 3


def test_a_direction_that_attributes_cannot_predict_is_discounted(config_of):
    summaries = SUMMARIES.copy()
    summaries[:, 0] += 2 * np.random.default_rng(2).normal(size=SEEN)[LABELS]
    features = Features(lambda x: Row(None, summaries[x]), FEATURES.rows)
    settings = config_of("cub_best").model.prototypes

    def weights(discount):
        settings.discount = discount
        metric = fit_prototypes(settings, features, LABELS, VECTORS)["metric"]
        return np.linalg.norm(metric, axis=1)

    kept = weights(0.6) / weights(0.0)
    assert kept[0] < 0.6 < 0.85 < kept[1:].min()


@pytest.mark.parametrize("num_iters", [1, 2, 3])
def test_attention_equals_a_slow_version(float64, num_iters):
    module, mean = AttributeAttention(Refinement(num_iters, 5)), REGIONS[0, 0] / 9
    start = jax.eval_shape(lambda: module.init(jax.random.key(0), INPUTS, mean, ATTR))
    weights = noise_like(start)["params"]
    scores, attention = module.apply({"params": weights}, INPUTS, mean, ATTR)
    assert ("attribute_routing" in weights) == (num_iters > 1)

    for image, attribute in np.ndindex(BATCH, ATTR):
        patches = unit(REGIONS[image, MASK[image]]) - mean
        key = weights["attention"][attribute] + FOCUS * unit(INPUTS.summary[image])
        logits = plain = patches @ key
        for _ in range(num_iters - 1):
            own = weights["attribute_routing"]
            votes = standard(patches @ own["pose_kernel"]) * own["transform"][attribute]
            parent = standard(softmax(logits) @ votes)
            logits = plain + own["strength"][attribute] * votes @ parent / 5**0.5
        expected = np.pad(softmax(logits), (0, PATCH - len(patches)))
        np.testing.assert_allclose(attention[image, attribute], expected, atol=1e-9)
        score = softmax(logits) @ patches @ weights["decoder"][attribute]
        assert scores[image, attribute] == pytest.approx(score)


def hrt_outputs(config):
    model = MODELS[config.model.name](config, VECTORS[:6].T)
    params = noise_like(jax.eval_shape(model.init, jax.random.key(0), INPUTS, VECTORS))
    return params, model.apply(params, INPUTS, VECTORS)


def test_dazle_equals_a_slow_version(float64, config_of):
    params, outputs = hrt_outputs(config_of("cub", "dazle"))
    words, decoder = params["attribute_vectors"], params["decoder"]
    for image in range(BATCH):
        patches = unit(REGIONS[image, MASK[image]])
        keys = words @ params["attention"]["key_kernel"]
        aligned = softmax(keys @ patches.T, axis=1) @ patches
        score, gate = (
            np.einsum("aw,wc,ac->a", words, decoder[name], aligned)
            for name in ("score_kernel", "gate_kernel")
        )
        expected = unit(VECTORS) @ (score * expit(gate))
        np.testing.assert_allclose(outputs.class_scores[image], expected)


@pytest.mark.parametrize("encoder", ["none", "convolution"])
def test_ablations_have_no_routing_and_no_gates(float64, config_of, encoder):
    config = config_of("cub")
    config.model.update(encoder=encoder, gates=False)
    params, outputs = hrt_outputs(config)
    assert not {"patch_routing", "attribute_routing"} & params.keys()
    even = (MASK / MASK.sum(axis=1, keepdims=True))[:, None]
    assert np.allclose(outputs.attention, even) == (encoder == "none")
    np.testing.assert_array_equal(outputs.attribute_scores, outputs.ungated_scores)


def test_the_recipe_reads_attributes_that_the_mean_patch_hides(tmp_path, config_of):
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(size=(30, ATTR)), np.arange(30).repeat(10)
    # Each attribute is in one patch, which has its mark. The last patch is clutter.
    regions = np.zeros((300, ATTR + 1, CHANNEL)) + 3 * np.eye(ATTR + 1, CHANNEL)
    regions[:, :ATTR, -1] = vectors[labels]
    regions[:, ATTR, -1] = rng.normal(size=300)
    task = api.task_from_arrays(regions, labels, vectors, unseen=range(25, 30))

    def accuracy(variant):
        config = config_of("custom", variant)
        config.gamma.validation_classes, config.train.calibrate = 0, False
        config.model.prototypes.scale = 3.0
        return api.train(config, tmp_path / f"run-{variant}", task)["zsl_top1"]

    assert accuracy("closed_form") < 60 < 80 < accuracy("hrt_plus")


def test_an_attribute_names_its_part():
    names = ["has_bill_shape::cone", "has_wing_color::red", "has_size::small"]
    bill, wing, size = named_points(names)
    assert (bill.sum(), wing.sum(), size.sum()) == (1, 2, 0)


def test_pointing_counts_visible_parts_of_attributes_that_the_class_has():
    names = ["has_bill_color::red", "has_wing_color::red", "has_size::small"]
    bill, wing, _ = named_points(names)
    locations = np.full((3, 15, 2), np.nan)
    locations[:, bill], locations[:2, wing.argmax()] = (0.9, 0.1), (0.5, 0.55)
    values = np.array([[90, 90, 90], [90, 10, 90], [10, 90, 90]], float)
    peaks = np.full((3, 3, 2), (0.85, 0.1))
    found = pointing_game(peaks, locations, values, names)
    assert found == pytest.approx((200 / 3, 100 / 3, 3))
