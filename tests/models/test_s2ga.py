"""S2GA against its equations, one image and one region at a time."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hrt_jax.features.inputs import Features, Row
from hrt_jax.models import MODELS, Classes, Inputs
from hrt_jax.models.whitening import fit_whitening, whiten

RNG = np.random.default_rng(0)
MASK = np.array([[1, 1, 1, 1], [0, 1, 0, 1], [1, 0, 0, 0]], bool)
INPUTS = Inputs(RNG.normal(size=(3, 4, 6)), MASK, np.zeros((3, 6)))
VECTORS, LABELS = RNG.random((5, 7)), np.array([4, 0, 2])


def relu(values):
    return np.maximum(values, 0)


def softmax(values):
    return np.exp(values) / np.exp(values).sum()


def by_the_paper(params, regions, mask, label, contrastive):
    visible = np.flatnonzero(mask)
    u, guide_loss, attentions = [regions[i] for i in visible], 0, []
    for layer in (params[x] for x in sorted(params) if x.startswith("layer")):
        s = relu(np.mean(u, axis=0) @ layer["guide"]["kernel"] + layer["guide"]["bias"])
        g = relu(s @ layer["semantic"]["kernel"])
        h = [np.tanh(relu(v @ layer["local"]["kernel"]) * g) for v in u]
        w, b = layer["attention"]["kernel"][:, 0], layer["region_bias"][0, visible]
        p = softmax(np.array([x @ w for x in h]) + b)
        u = [share * v + v for share, v in zip(p, u, strict=True)]
        guide_loss += np.sum((s - VECTORS[label]) ** 2)
        attentions.append(p)
    image, embed = np.mean(u, axis=0), params["prototypes"]
    prototypes = [relu(z @ embed["kernel"] + embed["bias"]) for z in VECTORS]
    distances = np.array([np.sum((v - image) ** 2) for v in prototypes])
    alignment = distances[label]
    if contrastive:
        alignment = sum(
            max(0, 0.1 + alignment - x) for x in np.delete(distances, label)
        )
    entropy = -np.log(softmax(np.array([v @ image for v in prototypes]))[label])
    return -distances, attentions, (guide_loss, alignment, entropy)


@pytest.fixture
def build(float64, config_of):
    def build(**fields):
        config = config_of("cub_s2ga", "printed")
        config.model.s2ga.update(latent_dim=8, **fields)
        model = MODELS["s2ga"](config, np.empty((0, 0)))
        shapes = jax.eval_shape(model.init, jax.random.key(0), INPUTS, VECTORS)
        rng = np.random.default_rng(1)
        return model, jax.tree.map(lambda x: rng.normal(0, 0.6, x.shape), shapes)

    return build


@pytest.mark.parametrize(
    ("layers", "alignment"), [(0, "squared"), (1, "contrastive"), (3, "squared")]
)
def test_outputs_and_losses_follow_the_equations(build, layers, alignment):
    model, params = build(layers=layers, alignment=alignment)
    outputs = jax.jit(model.apply)(params, INPUTS, VECTORS)
    classes = Classes(jnp.asarray(VECTORS), None)
    terms = jax.jit(model.losses)(outputs, LABELS, classes)
    expected = []
    for index, (regions, mask) in enumerate(zip(INPUTS.regions, MASK, strict=True)):
        scores, attentions, losses = by_the_paper(
            params, regions, mask, LABELS[index], alignment == "contrastive"
        )
        np.testing.assert_allclose(outputs.class_scores[index], scores, atol=1e-10)
        attention = np.asarray(outputs.attention)[:, index]
        assert attention.shape == (layers, 4)
        np.testing.assert_allclose(attention[:, mask].ravel(), np.ravel(attentions))
        assert not attention[:, ~mask].any()
        expected.append(losses)
    found = [terms[name] for name in ("guide", "alignment", "cross_entropy")]
    np.testing.assert_allclose(found, np.mean(expected, axis=0))


def test_an_image_with_no_part_in_view_has_finite_gradients(build):
    model, params = build(distance="cosine", whiten=True)
    rows = [
        Row(*row)
        for row in zip(INPUTS.regions, INPUTS.regions[:, 0], MASK, strict=True)
    ]
    features = Features(rows.__getitem__, np.arange(len(rows)))
    params["statistics"] = model.statistics(features, LABELS, VECTORS)
    inputs = INPUTS._replace(mask=MASK & np.array([[True], [True], [False]]))

    def loss(params):
        outputs = model.apply(params, inputs, VECTORS)
        terms = model.losses(outputs, LABELS, Classes(jnp.asarray(VECTORS), None))
        return sum(terms.values()) + outputs.class_scores.sum()

    grads = jax.jit(jax.grad(loss))(params)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(grads))


def test_whitening_centres_visible_regions_and_evens_out_a_class():
    labels = np.arange(600) % 2
    regions = RNG.normal(size=(600, 1, 2)) * [30, 1] + [[5, 0], [-5, 7]]
    regions[..., 1] += 8 * labels[:, None]
    mask = np.stack([np.ones(600, bool), np.arange(600) % 3 > 0], axis=1)
    regions[~mask] = 1e4
    features = Features(
        lambda x: Row(regions[x], regions[x, 0], mask[x]), np.arange(600)
    )
    found = np.asarray(
        whiten(fit_whitening(features, labels), Inputs(regions, mask, None)).regions
    )
    np.testing.assert_allclose(found[mask[:, 1], 1].mean(axis=0), 0, atol=1e-4)
    spreads = found[labels == 0, 0].std(axis=0)
    assert spreads[0] / spreads[1] == pytest.approx(30 / np.sqrt(3), rel=0.15)
