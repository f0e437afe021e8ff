"""A run is what its inputs and settings say."""

import json
import shutil

import jax
import numpy as np
import pytest
import shapes
from tasks import fails, weights

from hrt_jax import api, train
from hrt_jax.backbones import backbone
from hrt_jax.config.effective import effective
from hrt_jax.config.files import find_config
from hrt_jax.experiments.extract import extract
from hrt_jax.experiments.ignored_settings import require_used
from hrt_jax.experiments.train import prepared
from hrt_jax.features import extraction
from hrt_jax.features.inputs import Features, Inputs, Row
from hrt_jax.io.storage import equal_but_for_rounding
from hrt_jax.models import MODELS, Classes
from hrt_jax.settings import flatten
from hrt_jax.training.step import Batch, Trainer

SMALL = {"backbone.name": "random-filters", "backbone.image_size": 16}
SMALL |= {"gamma.validation_classes": 0, "train.calibrate": False}


@pytest.fixture
def root(shapes_root, tmp_path):
    root = shutil.copytree(shapes_root, tmp_path / "data")
    rows = (
        f"{name},{size + 1}0,{x}\n"
        for size, (name, (x, _)) in enumerate(shapes.KINDS.items())
    )
    (root / "classes.csv").write_text(
        "class,length,block\n" + "".join(rows) + "Owl,25,red\n"
    )
    return root


def closed_form(root, **fields):
    fields = {x.replace("__", "."): y for x, y in fields.items()}
    return api.load_config("custom:closed_form", SMALL | {"data.root": root} | fields)


def test_changes_that_leave_the_vectors_equal_are_named(root, tmp_path):
    results = api.train(closed_form(root), tmp_path / "run")
    text = (table := root / "classes.csv").read_text()
    for changed, message in [
        (text.replace("Owl", "Auk"), "Owl has become Auk"),
        (text.replace("length", "width"), "length has become width"),
        (text.replace("0,", "00,").replace("25,", "250,"), "values of length"),
        (text.replace("0,", "0 mm,").replace("25,", "25 mm,"), "values of length"),
    ]:
        table.write_text(changed)
        with pytest.raises(api.InputError, match=message):
            api.train(closed_form(root), tmp_path / "run")
    table.write_text(text.replace(",", ";"))
    assert api.train(closed_form(root), tmp_path / "run") == results


def test_a_large_column_hides_no_change_in_a_small_one():
    vectors = np.array([[1e6, 0], [0, 1]])
    assert equal_but_for_rounding(vectors, vectors * (1 + 1e-7))
    assert not equal_but_for_rounding(vectors, np.array([[1e6, 1], [0, 0]]))


def test_word_vectors_that_have_changed_are_named(root, tmp_path):
    words = tmp_path / "words.txt"
    words.write_text("red 1 0 0\nlime 0 1 0\nblue 0 0 1\nowl 1 1 1\n")
    config = closed_form(
        root, semantics__class_vectors="names", semantics__attribute_vectors=words
    )
    api.train(config, run := tmp_path / "run")
    (table := tmp_path / "new.csv").write_text("class,a\nred auk,1\ngull,2\n")
    with pytest.raises(api.InputError, match="no word of these class names: gull"):
        api.embed_classes(run, table)
    words.write_text(words.read_text() + "gull 2 0 2\n")
    assert api.embed_classes(run, table)["gull"].tolist() == [2, 0, 2]
    words.write_text(words.read_text().replace("red 1 0", "red 0 1"))
    with pytest.raises(api.InputError, match="no longer gives"):
        api.embed_classes(run, table)
    with pytest.raises(api.InputError, match="have changed: class_vectors"):
        api.train(config, run)


def test_features_are_keyed_by_the_precision_that_made_them(
    root, tmp_path, monkeypatch
):
    def on_hardware(has_bfloat16):
        monkeypatch.setattr(backbone, "has_fast_bfloat16", lambda: has_bfloat16)

    on_hardware(False)
    exact = extract(closed_form(root))
    assert exact == extract(closed_form(root, backbone__bfloat16=False))
    on_hardware(True)
    assert extract(closed_form(root)) != exact
    results = api.train(closed_form(root), tmp_path / "run")
    named = closed_form(root, features__dir=tmp_path / "features")
    extract(named)

    # The run and the named folder move to other hardware, and keep their precision.
    on_hardware(False)
    monkeypatch.delattr(extraction, "load_pixels")
    assert api.evaluate(tmp_path / "run") == results
    api.train(named, tmp_path / "other")
    record = json.loads((tmp_path / "other/run.json").read_text())
    assert record["inputs"]["backbone"]["precision"] == "bfloat16"


def test_frozen_attributes_outlast_weight_decay(tmp_path):
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(12, 2, 5)), np.arange(12) % 4
    task = api.task_from_arrays(features, labels, rng.random((4, 3)))
    fields = {"model.train_attributes": False, "model.encoder": "convolution"}
    fields |= {"train.weight_decay": 0.1, "train.epochs": 3, "train.calibrate": False}
    api.train(api.load_config("demo", fields), tmp_path, task)
    found = weights(tmp_path)
    for name in ("attribute_vectors", "attribute_capsules"):
        np.testing.assert_allclose(np.linalg.norm(found[name], axis=1), 1, atol=1e-6)
    assert found["decoder.gate_kernel"].any()

    record = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"format": 2}))
    with pytest.raises(api.InputError, match="let weight decay shrink"):
        api.train(api.load_config("demo", fields), tmp_path, task)


IGNORED = [
    ("custom:s2ga", "train.rate_scales.attention", 3, "s2ga does not use it"),
    ("custom:hrt_plus", "loss.weights.calibration", 3, "hrt_plus does not use it"),
    ("custom:hrt_plus", "semantics.attribute_vectors", "random", "takes no vectors"),
    ("custom:hrt_plus", "semantics.text_dim", 3, "no class is described by text"),
    ("custom:hrt_plus", "train.cut_after_epoch", 3, "schedule is cosine"),
    ("custom:hrt_plus", "backbone.last_stride", 2, "random-filters is not a ResNet"),
    ("custom:closed_form", "train.learning_rate", 3, "is not trained"),
    ("custom:s2ga", "model.s2ga.margin", 3, "alignment is squared"),
    ("cub:released", "model.em_iterations", 3, "patch_routing is mean"),
    ("cub:printed", "train.rate_scales.attribute_vectors", 3, "is false"),
]


@pytest.mark.parametrize(("name", "field", "value", "reason"), IGNORED)
def test_an_ignored_setting_is_refused_in_every_form(
    shapes_root, tmp_path, name, field, value, reason
):
    fields = {"data.name": "custom", "data.root": shapes_root}
    fields |= {"backbone.name": "random-filters"}
    message = f"{field} would have no effect: .*{reason}"
    flags = [f"--config.{x}={y}" for x, y in (fields | {field: value}).items()]
    with fails(message):
        train.main([f"--config={name}", f"--workdir={tmp_path}", *flags])
    config = api.load_config(name, fields)
    with pytest.raises(api.InputError, match=message):
        api.sweep(config, tmp_path, {field: [flatten(config)[field], value]})
    config.update_from_flattened_dict({field: value})
    with pytest.raises(api.InputError, match=message):
        api.train(config, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_users_config_file_is_checked_too(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "from hrt_jax.config import base_config\n"
        "def get_config():\n"
        "    config = base_config()\n"
        "    config.model.s2ga.layers = 3\n"
        "    return config\n"
    )
    with pytest.raises(api.InputError, match=r"model\.s2ga\.layers would have no"):
        api.train(api.load_config(path), tmp_path / "run")


def test_an_edited_copy_of_a_recipe_answers_only_for_its_edits(tmp_path):
    text = find_config("cub")[0].read_text()
    edit = "    config.model.s2ga.layers = 3\n    return config\n"
    (path := tmp_path / "mine.py").write_text(text.replace("    return config\n", edit))
    with pytest.raises(api.InputError) as error:
        api.train(api.load_config(path, {"model.name": "dazle"}), tmp_path / "run")
    assert str(error.value).startswith("model.s2ga.layers would")
    assert str(error.value).count("would have no effect") == 1


def test_a_recipe_may_switch_models_and_a_grid_may_use_a_field_in_part():
    for name, model in [("cub", "dazle"), ("cub_best", "closed_form"), ("sun", "s2ga")]:
        fields = {"model.name": model, "backbone.name": "random-filters"}
        require_used([prepared(api.load_config(name, fields), None)], None)
    both = [api.load_config(x) for x in ("cub:released", "cub")]
    require_used(both, None, ["model.em_iterations"])
    with pytest.raises(api.InputError, match="no effect"):
        require_used(both[:1], None, ["model.em_iterations"])


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        *(
            (x, {})
            for x in ("cub", "cub:dazle", "cub_best", "cub_best:no_routing", "cub_s2ga")
        ),
        *(("cub", {"model.encoder": x}) for x in ("convolution", "none")),
    ],
)
def test_the_weights_and_loss_terms_in_use_are_the_models_own(name, fields):
    config = api.load_config(name, fields)
    trainer = Trainer(
        MODELS[config.model.name](config, np.eye(3, dtype="f")), config, 1
    )
    inputs = Inputs(
        np.ones((1, 4, 5), "f"), np.ones((1, 4), bool), np.ones((1, 5), "f")
    )
    batch, classes = (
        Batch(inputs, np.zeros(1, int)),
        Classes(np.eye(3), np.eye(3)[0] > 0),
    )
    groups = jax.eval_shape(trainer.init, jax.random.key(0), batch, classes).params
    recorded = effective(config)
    scales = config.train.rate_scales
    used = set(recorded.train.get("rate_scales", ()))
    assert used == groups.keys() & set(scales)

    if measure := trainer.model.statistics:
        rows = Features(lambda x: Row(np.eye(4, 5, x), np.eye(5)[x]), np.arange(3))
        groups["statistics"] = measure(rows, np.arange(3), classes.vectors)
    terms = jax.eval_shape(trainer.loss, groups, batch, classes)[1].keys() - {"loss"}
    assert terms == set(recorded.loss.weights)
