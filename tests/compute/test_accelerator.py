"""The code that a GPU takes: it lowers for CUDA, and computes what a CPU's does.

Without a GPU, that code is run on the CPU.
"""

import contextlib
import functools
import re
from unittest import mock

import jax
import numpy as np
import pytest
import tiny_checkpoints as tiny

from hrt_jax.backbones import load_backbone
from hrt_jax.compute import allocator
from hrt_jax.compute.precision import matmul_precision
from hrt_jax.config.files import load_config
from hrt_jax.features.inputs import Features, Row
from hrt_jax.models import MODELS, Classes
from hrt_jax.settings import flatten
from hrt_jax.training.step import Batch, Trainer

CONFIGS = ["cub", "cub:released", "cub:dazle", "cub_best", "cub_s2ga"]
BACKBONES = [*tiny.CASES, "random-filters"]
rng = np.random.default_rng(0)
REGIONS = rng.normal(size=(12, 49, 64)).astype(np.float16)
FEATURES = Features(lambda x: Row(REGIONS[x], REGIONS[x, 0]), np.arange(12))
BATCH = Batch(FEATURES.inputs(FEATURES.rows), np.arange(12, dtype=np.int32) % 4)
CLASSES = Classes(rng.random((5, 24), np.float32), np.arange(5) == 4)
WORDS = rng.standard_normal((24, 32), np.float32)


@contextlib.contextmanager
def code_for(backend):
    with mock.patch.object(jax, "default_backend", return_value=backend):
        device = jax.devices("cpu")[0] if backend == "cpu" else jax.devices()[0]
        with jax.default_device(device):
            yield


@functools.cache
def start_of(name):
    config = load_config(name)
    config.model.primary_capsules = 8
    model = MODELS[config.model.name](config, WORDS)
    trainer = Trainer(model, config, steps_per_epoch=1)
    state = jax.eval_shape(trainer.init, jax.random.key(0), BATCH, CLASSES)
    noise = np.random.default_rng(1)
    state = jax.tree.map(lambda x: noise.normal(0, 0.3, x.shape).astype(x.dtype), state)
    if model.statistics:
        measured = model.statistics(FEATURES, BATCH.labels, CLASSES.vectors)
        state.params["statistics"] = measured
    return trainer, state


def backbone_of(case, folder):
    name = tiny.CASES[case][0](folder / "model") if case in tiny.CASES else case
    stride = tiny.CASES[case][1] if case in tiny.CASES else 1
    return load_backbone(name, image_size=42, last_stride=stride)


def for_cuda(function, *arguments):
    """Its products and convolutions, as lines of StableHLO."""
    with code_for("gpu"):
        flat = jax.jit(lambda: jax.tree.leaves(function(*arguments)))
        exported = jax.export.export(flat, platforms=["cuda"])()
    assert exported.platforms == ("cuda",)
    return re.findall("stablehlo.(?:dot_general|convolution).*", exported.mlir_module())


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CONFIGS)
def test_each_models_step_lowers_for_cuda(name, precision):
    trainer, state = start_of(name)
    with matmul_precision(precision):
        products = for_cuda(trainer.step, *jax.device_put((state, BATCH, CLASSES)))
    assert products
    assert all("HIGHEST" in line for line in products) == (precision == "float32")


@pytest.mark.parametrize("case", BACKBONES)
def test_each_backbone_lowers_for_cuda_and_float32_is_not_tf32(tmp_path, case):
    backbone = backbone_of(case, tmp_path)
    with jax.default_matmul_precision("default"):
        exact = for_cuda(backbone, tiny.PIXELS)
    assert exact
    assert all("HIGHEST" in line for line in exact)
    rounded = for_cuda(
        backbone.with_precision_of({"precision": "bfloat16"}), tiny.PIXELS
    )
    assert len(rounded) == len(exact)
    assert not any("HIGHEST" in line for line in rounded)


def test_a_resnet_on_a_gpu_is_plain_convolutions(tmp_path):
    lines = for_cuda(backbone_of("bottleneck", tmp_path), tiny.PIXELS)
    assert len(lines) == 1 + 3 * sum(tiny.DEPTHS) + len(tiny.DEPTHS)
    assert all("convolution" in line for line in lines)


@pytest.mark.parametrize("name", CONFIGS)
def test_losses_and_gradients_are_a_cpus(name):
    trainer, state = start_of(name)

    def results(backend, precision):
        with code_for(backend), matmul_precision(precision):
            gradient = jax.jit(jax.grad(lambda *x: trainer.loss(*x), has_aux=True))
            grads, terms = jax.device_get(gradient(state.params, BATCH, CLASSES))
        return terms["loss"], np.concatenate([*map(np.ravel, flatten(grads).values())])

    expected = results("cpu", "float32")
    for precision, tolerance in [("float32", 1e-4), ("bfloat16", 0.05)]:
        for found, right in zip(results("gpu", precision), expected, strict=True):
            assert error(found, right) < tolerance, precision


@pytest.mark.parametrize("case", tiny.CASES)
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.03)]
)
def test_features_are_pytorchs(tmp_path, case, precision, tolerance):
    with code_for("gpu"), np.load(tiny.TORCH_OUTPUTS) as stored:
        backbone = backbone_of(case, tmp_path).with_precision_of(
            {"precision": precision}
        )
        assert error(backbone(tiny.PIXELS)[0], stored[f"{case}/regions"]) < tolerance


@pytest.mark.parametrize(("plugins", "is_tuned"), [((), True), (["cuda"], False)])
def test_the_allocator_is_tuned_for_a_cpu_alone(monkeypatch, plugins, is_tuned):
    monkeypatch.setattr(allocator, "_GLIBC", glibc := mock.Mock())
    monkeypatch.setattr(
        allocator.importlib.metadata, "entry_points", lambda **_: plugins
    )
    monkeypatch.setattr(allocator, "jax", mock.Mock())
    allocator.jax.config.values = {"jax_platforms": None}
    allocator.reuse_freed_memory()
    assert glibc.mallopt.called == is_tuned
