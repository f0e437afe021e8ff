"""A user's own model, routing, data and backbone: the examples of docs/extending.md."""

import json
import re
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapes
from tasks import assert_same_run, fails, weights

from hrt_jax import api, evaluate, predict, train
from hrt_jax.backbones import load_backbone
from hrt_jax.config.effective import effective
from hrt_jax.config.fields import all_fields
from hrt_jax.config.files import run_code
from hrt_jax.models import HRT, MODELS, Inputs, Model, Scores, losses
from hrt_jax.settings import flatten

PAGE = Path(__file__).parents[2] / "docs/extending.md"
QUICK = {"train.epochs": 2, "train.calibrate": False}
pytestmark = pytest.mark.usefixtures("forget_registered")


@pytest.fixture
def code(tmp_path):
    blocks = re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text())
    (path := tmp_path / "mine.py").write_text("\n".join(blocks))
    return path


@pytest.fixture
def task():
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(size=(12, 5)), np.arange(12).repeat(10)
    features = (vectors[labels] @ rng.normal(size=(5, 32))).reshape(-1, 4, 8)
    return api.task_from_arrays(features, labels, vectors, unseen=[10, 11])


def config_with(fields):
    return api.load_config("demo", QUICK | fields)


def recorded(workdir):
    return flatten(json.loads((workdir / "run.json").read_text())["config"])


def test_a_model_data_set_and_backbone_work_in_new_processes(code, tmp_path):
    root, workdir = shapes.write(tmp_path / "data"), tmp_path / "run"
    images, kinds = sorted(root.glob("images/*/*.png")), list(shapes.KINDS)
    np.savez(
        root / "listing.npz",
        images=[str(x.relative_to(root)) for x in images],
        labels=[kinds.index(x.parent.name) for x in images],
        class_vectors=[
            [x == own for own in kind for x in shapes.COLOURS]
            for kind in shapes.KINDS.values()
        ],
        unseen=[kinds.index(x) for x in shapes.UNSEEN],
    )

    def command(*flags):
        start = [sys.executable, "-m", "hrt_jax", *flags, f"--workdir={workdir}"]
        return subprocess.check_output([*start, f"--code={code}"], text=True)

    fields = QUICK | {"train.epochs": 20, "model.name": "bilinear"}
    fields |= {"data.name": "listed", "data.root": root}
    fields |= {"backbone.name": "projected-patches", "backbone.image_size": 48}
    flags = [f"--config.{x}={y}" for x, y in fields.items()]
    assert "Epoch 20: loss" in command("train", "--config=demo", *flags)
    results = json.loads((workdir / "results.json").read_text())
    assert results["zsl_top1"] > 60
    again = {key: pytest.approx(found) for key, found in results.items()}
    assert json.loads(command("evaluate", "--json")) == again
    found = json.loads(command("predict", str(root / "images/red-red/0.png"), "--json"))
    assert found["predictions"][0]["class"] == str(kinds.index("red-red"))

    # This process has not run the file, and opening the run must not.
    with fails("model.name is 'bilinear', which is unknown.*--code FILE"):
        evaluate.main([f"--workdir={workdir}"])
    assert "bilinear" not in MODELS
    (tmp_path / "model.py").write_text(code.read_text().split("class Routing")[0])
    with fails("backbone.name is 'projected-patches', which is unknown.*--code FILE"):
        flags = [f"--workdir={workdir}", f"--code={tmp_path / 'model.py'}"]
        predict.main([*flags, str(images[0])])


@pytest.mark.parametrize(
    ("chosen", "grid"),
    [
        (
            {"model.name": "bilinear"},
            {"model.bilinear.scale": [1.0, 3.0], "loss.weights.spread": [0.5]},
        ),
        (
            {"model.attribute_routing": "distance", "model.primary_capsules": 2},
            {"model.distance.sharpness": [1.0, 3.0]},
        ),
    ],
)
def test_own_numbers_are_swept_together(code, task, tmp_path, capsys, chosen, grid):
    run_code(code)
    entries = api.sweep(config_with(chosen), tmp_path / "sweep", grid, task)
    assert "Group 1 of 1, of size 2" in capsys.readouterr().err
    first, second = (tmp_path / "sweep" / x["workdir"] for x in entries)
    with pytest.raises(AssertionError):
        assert_same_run(first, second, 1e-3)
    alone = chosen | entries[1]["settings"] | {"data.validation_fold": 1}
    api.train(config_with(alone), tmp_path / "alone", task)
    assert_same_run(second, tmp_path / "alone", 1e-3)


def test_a_run_records_only_what_affects_it(code, task, tmp_path):
    run_code(code)
    api.train(config_with({"model.name": "bilinear"}), tmp_path / "run", task)
    fields = recorded(tmp_path / "run")
    assert {x for x in fields if x.startswith(("model.", "loss.w", "train.rate"))} == {
        *("model.name", "model.bilinear.scale", "model.bilinear.bias"),
        *("loss.weights.cross_entropy", "loss.weights.spread"),
        "train.rate_scales.kernel",
    }
    assert flatten(api.TrainedRun(tmp_path / "run").config) == fields
    for name, field in [("bilinear", "em_iterations"), ("hrt", "distance.iterations")]:
        config = config_with({"model.name": name, f"model.{field}": 3})
        with pytest.raises(api.InputError, match=f"{field} would have no effect"):
            api.train(config, tmp_path / "other", task)


def test_the_hook_sees_each_epoch_of_trials_and_of_the_run(code, task, tmp_path):
    run_code(code)
    config, epochs = (
        config_with({"model.name": "bilinear", "train.calibrate": True}),
        [],
    )

    def hook(epoch):
        epochs.append(epoch)
        api.log_to_tensorboard(epoch)

    api.train(config, workdir := tmp_path / "run", task, on_epoch=hook)
    assert [x[:3] for x in epochs] == [(workdir, x, y) for x in (1, 0) for y in (1, 2)]
    last = epochs[-1]
    assert np.array_equal(last.params["kernel"], weights(workdir)["kernel"])
    terms = last.figures["cross_entropy"] + 0.01 * last.figures["spread"]
    assert last.figures["loss"] == pytest.approx(terms, rel=1e-4)
    logs = b"".join(x.read_bytes() for x in workdir.glob("tensorboard/final/events*"))
    assert np.float32(last.figures["spread"]).tobytes() in logs


def linear(config, attribute_vectors):
    def init(key, inputs, vectors):
        return {"attention": jnp.zeros((inputs.summary.shape[1], vectors.shape[1]))}

    def apply(params, inputs, vectors):
        return Scores(inputs.summary @ params["attention"] @ vectors.T)

    def terms(outputs, labels, classes):
        return {"cross_entropy": losses.cross_entropy(outputs.class_scores, labels)}

    return Model(init, apply, terms)


def test_a_recipes_rates_for_other_models_do_not_apply(task, tmp_path):
    api.register_model("linear", loss_weights={"cross_entropy": 1})(linear)
    MODELS["bare"] = linear  # It declares nothing, so every field applies to it.
    for name in ("linear", "bare"):
        config = api.load_config("custom:hrt_plus", QUICK | {"model.name": name})
        config.gamma.validation_classes = 0
        if name == "bare":
            config.train.rate_scales.attention = 1.0
        api.train(config, tmp_path / name, task)
    assert_same_run(tmp_path / "linear", tmp_path / "bare")


def test_a_loss_term_without_a_weight_is_named(task, tmp_path):
    api.register_model("linear")(linear)
    with pytest.raises(
        api.InputError, match=r"terms \['cross_entropy'\], but declares"
    ):
        api.train(config_with({"model.name": "linear"}), tmp_path, task)


def test_shared_statistics_cannot_read_a_swept_number(task, tmp_path):
    settings = {"model.shift": api.Setting(0.0, traced=True)}

    @api.register_model("shifted", settings=settings, loss_weights={"cross_entropy": 1})
    def build(config, vectors):
        measured = {"shift": np.float32([config.model.shift > 1.5])}
        return linear(config, vectors)._replace(statistics=lambda *_: measured)

    config = config_with({"model.name": "shifted"})
    with pytest.raises(api.InputError, match=r"model\.shift.*without traced"):
        api.sweep(config, tmp_path, {"model.shift": [1.0, 2.0]}, task)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("hrt", {}, "hrt is built in"),
        ("mine", {"loss_weights": {"regression": 0.5}}, "regression is already"),
        ("mine", {"settings": {"rank": 8}}, "Name it model.YOURS.NAME"),
        ("mine", {"settings": {"model.s2ga": 8}}, "clashes with the field model.s2ga."),
        ("mine", {"settings": {"model.sizes": (1, 2)}}, "a number, bool or str"),
    ],
)
def test_a_faulty_registration_is_named(name, options, message):
    with pytest.raises(api.InputError, match=message):
        api.register_model(name, **options)(linear)
    assert "mine" not in MODELS


def test_an_edited_backbone_has_other_features(code):
    run_code(code)
    before = load_backbone("projected-patches", image_size=32).recipe
    for old, new in [("nn.relu(patches", "nn.gelu(patches"), ("/ 28", "/ 280")]:
        (edited := code.with_stem(f"edit{len(new)}")).write_text(
            code.read_text().replace(old, new)
        )
        run_code(edited)
        assert load_backbone("projected-patches", image_size=32).recipe != before
    api.register_backbone("flat")(lambda size: (lambda _, x: x.mean(axis=(1, 2)), {}))
    with pytest.raises(api.InputError, match=r"returns the shapes \[\(2, 3\)\]"):
        load_backbone("flat")


def test_a_fault_in_the_code_is_placed(tmp_path):
    (path := tmp_path / "mine.py").write_text("\nundefined\n")
    with fails(r"mine\.py, line 2: NameError"):
        train.main(["--config=demo", f"--code={path}"])
    with fails("There is no file"):
        train.main(["--config=demo", f"--code={tmp_path / 'other.py'}"])


class Centred(nn.Module):
    """A patch routing that mixes an image's patches."""

    width: int = 16

    @nn.compact
    def __call__(self, channels):
        kernel = self.param("kernel", nn.initializers.normal(1), (channels, self.width))
        return lambda patches: (patches - patches.mean(axis=0, keepdims=True)) @ kernel


def test_a_patch_routing_gets_one_image_at_a_time():
    regions = jax.random.normal(jax.random.key(0), (3, 4, 8))
    inputs = Inputs(regions, jnp.ones((3, 4), bool), regions[:, 0])
    model, key = HRT(Centred(), word_dim=6), jax.random.key(1)
    together, params = jax.jit(model.init_with_output)(key, inputs, jnp.eye(5))
    alone = jax.jit(model.apply)(params, Inputs(*(x[:1] for x in inputs)), jnp.eye(5))
    np.testing.assert_allclose(
        alone.patch_capsules[0], together.patch_capsules[0], atol=1e-5
    )
    with pytest.raises(ValueError, match=r"\(4, 8\), but must give \(patch, 16\)"):
        jax.eval_shape(HRT(Centred(8)).init, key, inputs, jnp.eye(5))


def test_a_routing_reads_only_what_its_run_records():
    seen = []
    shared = {"model.agreement_scale": all_fields()["model.agreement_scale"]}

    @api.register_routing("centred", stage="patch", settings=shared)
    def build(config):
        seen.append(flatten(config))
        return Centred()

    fields = {"model.patch_routing": "centred", "model.inverted_iterations": 1}
    config = config_with(fields | {"model.agreement_scale": 3.0})
    MODELS["hrt"](config, np.eye(3))
    assert seen[0]["model.agreement_scale"] == 3
    assert seen[0].items() <= flatten(effective(config)).items()


def test_a_bare_function_does_not_depend_on_other_code(code):
    run_code(code)
    MODELS["bare"] = linear
    model = effective(config_with({"model.name": "bare"})).model
    assert "em_iterations" in model
    assert not {"bilinear", "distance"} & set(model)


def test_a_group_that_the_weights_lack_is_named(task, tmp_path):
    options = {"loss_weights": {"cross_entropy": 1}, "weight_groups": ["head"]}
    api.register_model("linear", **options)(linear)
    with pytest.raises(api.InputError, match=r"\['head'\], but .* \['attention'\]"):
        api.train(config_with({"model.name": "linear"}), tmp_path, task)
