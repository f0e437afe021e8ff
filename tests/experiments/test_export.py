"""An exported run under onnxruntime, against `predict`."""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
import shapes
import tiny_checkpoints as tiny
from PIL import Image

from hrt_jax import api
from hrt_jax import export as command
from hrt_jax.backbones import backbone
from hrt_jax.backbones.images import Preprocessing, load_pixels
from hrt_jax.experiments.export import conversion
from hrt_jax.experiments.export import export as library
from hrt_jax.training.parts.locator import Locator

ROOT = Path(__file__).parents[2]
CLOSE = 2e-3  # A feature may round to the next float16.
SHORT = {"train.epochs": 1, "train.min_epoch_steps": 10}
BLENDS = {
    "blend": ("custom", {"backbone.image_size": 56, **SHORT}),
    "no attention": (
        "custom",
        {"backbone.image_size": 42, "model.blend.sources": "names+attributes+photos"},
    ),
    "no backbone": ("custom", {"backbone.name": "", "model.blend.sources": "names"}),
    "names": ("custom:names", {}),
}


@pytest.fixture(scope="module")
def trained(run_of, shapes_root, tmp_path_factory):
    """From the name of a model or a blend to its run folder."""
    root = tmp_path_factory.mktemp("blends")
    fields = {"data.root": shapes_root, "image_text.name": tiny.siglip(root / "siglip")}
    dinov2 = {"backbone.name": tiny.dinov2(root / "dinov2")}

    @functools.cache
    def trained(name):
        if name in shapes.MODELS:
            return run_of(name)
        config, own = BLENDS[name]
        own = dinov2 | own if "backbone.image_size" in own else own
        api.train(api.load_config(config, fields | own), root / name)
        return root / name

    return trained


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    return functools.cache(lambda x: api.export(trained(x), folder / f"{x}.onnx"))


@pytest.fixture(scope="module")
def photos(shapes_root):
    """They are twice as wide as high."""
    return sorted(shapes_root.glob("images/*/0.png"))[:5]


def metadata(path):
    return {x.key: json.loads(x.value) for x in onnx.load(path).metadata_props}


def prepared(path, photos):
    def squares(side, fit, interpolation):
        way = Preprocessing(side, interpolation, crop=fit == "crop")
        return np.stack([load_pixels(x, way) for x in photos])

    return {name: squares(**x) for name, x in metadata(path)["preparation"].items()}


def outputs(path, feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)


def assert_predicts_alike(run, path, photos, feeds=None, classes=None):
    found = outputs(path, feeds or prepared(path, photos))
    predictions = list(api.predict(run, photos, classes=classes, top=0))
    names = metadata(path)["class_names"]
    expected = [
        [x.probabilities[x.classes.index(y)] for y in names] for x in predictions
    ]
    # A tiny network may barely tell the images apart.
    slack = min(CLOSE, np.ptp(expected, axis=0).max() / 10)
    np.testing.assert_allclose(found[0], expected, atol=slack)
    unknown = [x.unknown for x in predictions]
    np.testing.assert_allclose(
        found[1:], [] if None in unknown else [unknown], atol=CLOSE
    )


def test_exporting_leaves_jax_and_logging_as_they_were(trained, tmp_path):
    # In a process of its own, since the converter does most when it is first used.
    script = """
import logging, sys, jax, flax.linen
from hrt_jax import api
def state():
    modules = jax, jax.numpy, jax.lax, jax.nn, flax.linen
    names = {(x, name): y for x in modules for name, y in vars(x).items()}
    return names | jax.config.values | {"handlers": logging.root.handlers[:]}
before = state()
api.export(*sys.argv[1:])
after = state()
print([x for x, y in before.items() if after[x] is not y and after[x] != y])
"""
    arguments = trained("closed_form"), tmp_path / "model.onnx"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("[]\n", "")


@pytest.mark.parametrize("name", [*shapes.MODELS, *BLENDS])
def test_the_file_gives_what_predict_gives(name, trained, exported, photos):
    run, path = api.TrainedRun(trained(name)), exported(name)
    onnx.checker.check_model(path, full_check=True)
    assert metadata(path)["class_names"] == run.class_names
    assert_predicts_alike(run, path, photos)


def test_a_resnet_in_bfloat16_exports_in_float32(
    shapes_root, photos, tmp_path, monkeypatch
):
    monkeypatch.setattr(backbone, "has_fast_bfloat16", lambda: True)
    fields = {"backbone.name": tiny.resnet(tmp_path / "net"), "backbone.bfloat16": True}
    config = api.load_config("custom:closed_form", fields | {"data.root": shapes_root})
    config.backbone.image_size = 48
    api.train(config, tmp_path / "run")
    run = api.TrainedRun(tmp_path / "run")
    assert run.folder.recipe()["precision"] == "bfloat16"
    path = api.export(run, tmp_path / "model.onnx")
    monkeypatch.setattr(
        backbone, "matmul_precision", lambda _: jax.default_matmul_precision("float32")
    )
    assert_predicts_alike(run, path, photos)


def test_parts_are_found_as_predict_finds_them(trained, photos, tmp_path):
    run = api.TrainedRun(trained("s2ga"))
    weights = Locator(9).init(jax.random.key(0), jnp.ones((9, 256)))["params"]
    weights["absent"]["bias"] = jnp.tile(jnp.array([-9.0, -9.0, 9.0]), 3)
    run.config.features.regions, run.folder.locator = "detected", lambda: weights
    assert 0 < run.regions(next(run.stream_grids(photos))).mask.sum() < 9
    assert_predicts_alike(run, api.export(run, tmp_path / "model.onnx"), photos)


@pytest.mark.parametrize("name", ["hrt_plus", "blend"])
def test_a_table_takes_the_place_of_the_classes(name, trained, photos, tmp_path):
    kinds = {"vert é": ("lime", "lime"), "rouge": ("red", "blue"), "b": ("blue", "red")}
    (table := tmp_path / "new.csv").write_text(shapes.table(kinds), "utf-8")
    path = tmp_path / "new" / "model.onnx"
    command.main([f"--workdir={trained(name)}", str(path), f"--classes={table}"])
    assert metadata(path)["class_names"] == list(kinds)
    assert_predicts_alike(api.TrainedRun(trained(name)), path, photos, classes=table)


def test_one_input_serves_both_towers_for_a_square(trained, exported, photos, tmp_path):
    path = exported("blend")
    (only,) = onnxruntime.InferenceSession(path).get_inputs()
    assert (only.type, only.shape) == ("tensor(uint8)", ["image", 56, 56, 3])
    squares = [tmp_path / f"{x}.png" for x in range(len(photos))]
    for photo, square in zip(photos, squares, strict=True):
        Image.open(photo).resize((56, 56)).save(square)
    feeds = {only.name: np.stack([Image.open(x) for x in squares])}
    assert_predicts_alike(api.TrainedRun(trained("blend")), path, squares, feeds)


def test_an_image_s_answer_ignores_the_others(exported, photos):
    images = prepared(path := exported("blend"), photos)["images"]
    together = outputs(path, {"images": images})[0]
    for count in (0, 1, 3):
        some = outputs(path, {"images": images[:count]})[0]
        np.testing.assert_array_equal(some, together[:count], strict=True)


def test_inputs_must_have_as_many_images_as_each_other(exported, photos):
    feeds = prepared(path := exported("blend"), photos)
    with pytest.raises(Exception, match="cannot be reshaped"):
        outputs(path, feeds | {"images": feeds["images"][:2]})


def test_the_manual_s_example_runs_without_jax(trained, exported, photos, tmp_path):
    (tmp_path / "model.onnx").symlink_to(exported("blend"))
    Image.open(photos[0]).save(tmp_path / "photo.jpg")
    page = (ROOT / "docs/export.md").read_text()
    script = "import sys; sys.modules.update(jax=None, hrt_jax=None)\n"
    script += "".join(re.findall(r"(?s)```python\n(.*?)```", page))
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    name, probability = printed.decode().split()
    (best,) = api.predict(api.TrainedRun(trained("blend")), tmp_path / "photo.jpg")
    assert name == best.classes[0]
    assert float(probability) == pytest.approx(best.probabilities[0], abs=CLOSE)


def test_the_file_names_nothing_on_this_machine(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX2ONNX_ENABLE_STACKTRACE_METADATA", "1")
    content = api.export(trained("blend"), tmp_path / "model.onnx").read_bytes()
    for place in (ROOT, sys.prefix, trained("blend").parent, "conversion.py"):
        assert os.fsencode(place) not in content


def test_only_our_own_file_is_replaced(trained, tmp_path):
    path = api.export(trained("closed_form"), tmp_path / "model.onnx")
    first = path.read_bytes()
    assert api.export(trained("closed_form"), path).read_bytes() == first
    model = onnx.load(path)
    model.metadata_props.add(key="licence", value="mine")
    onnx.save(model, path)
    with pytest.raises(api.InputError, match="left alone"):
        api.export(trained("closed_form"), path)
    assert onnx.load(path) == model


@pytest.fixture
def refused(tmp_path):
    def refused(run, message):
        with pytest.raises(api.InputError, match=message):
            api.export(run, tmp_path / "new" / "model.onnx")
        assert not (tmp_path / "new").exists()

    return refused


def test_a_run_on_given_features_is_refused(tmp_path, refused):
    rng, labels = np.random.default_rng(0), np.arange(6).repeat(5)
    features, vectors = rng.normal(size=(30, 7)), rng.normal(size=(6, 4))
    task = api.task_from_arrays(features, labels, vectors, unseen=[4, 5])
    api.train(api.load_config("custom:closed_form"), tmp_path / "run", task)
    refused(tmp_path / "run", "given features")


def test_a_model_that_does_not_convert_is_refused(trained, refused):
    run = api.TrainedRun(trained("closed_form"))
    apply = run.model.apply

    def in_python(*arguments):
        scores = (found := apply(*arguments)).class_scores
        return found._replace(class_scores=jax.pure_callback(np.tanh, scores, scores))

    run.model = run.model._replace(apply=in_python)
    refused(run, "does not convert.*pure_callback")


def test_a_wrong_conversion_is_refused(trained, refused, monkeypatch):
    monkeypatch.setitem(conversion._REWRITES, "exp", lambda x, **_: jax.lax.exp(2 * x))
    refused(trained("closed_form"), "differ from JAX's")


def test_a_model_too_large_for_one_file_is_refused(trained, refused, monkeypatch):
    monkeypatch.setattr(library, "MAX_BYTES", 1000)
    refused(trained("closed_form"), "one ONNX file holds at most 2")


def test_a_missing_extra_is_named(trained, refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    refused(trained("closed_form"), re.escape('pip install "hrt_jax[onnx]"'))
