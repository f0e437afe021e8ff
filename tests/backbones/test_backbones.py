import json

import huggingface_hub
import jax
import numpy as np
import pytest
import tiny_checkpoints as tiny
from safetensors.numpy import load_file, save_file

from hrt_jax.backbones import load_backbone
from hrt_jax.backbones.winograd import convolve_3x3
from hrt_jax.errors import InputError
from hrt_jax.semantics.sentence_encoder import encode_phrases


@pytest.mark.parametrize(
    ("case", "options"),
    [(name, {}) for name in tiny.CASES]
    + [(name, {"timm": True}) for name in ("bottleneck", "basic")],
)
def test_outputs_equal_those_stored_from_pytorch(tmp_path, case, options):
    write, last_stride = tiny.CASES[case]
    name = write(tmp_path / "model", **options)
    outputs = load_backbone(name, image_size=42, last_stride=last_stride)(tiny.PIXELS)
    with np.load(tiny.TORCH_OUTPUTS) as stored:
        for kind, actual in zip(("regions", "summary"), outputs, strict=True):
            np.testing.assert_allclose(actual, stored[f"{case}/{kind}"], 1e-4, 1e-4)


@pytest.mark.parametrize("size", [(1, 1), (6, 7)])
def test_winograd_equals_a_plain_convolution(size):
    rng = np.random.default_rng(0)
    maps, kernel = rng.normal(size=(2, *size, 4)), rng.normal(size=(3, 3, 4, 5))
    plain = jax.lax.conv_general_dilated(
        maps, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    np.testing.assert_allclose(jax.jit(convolve_3x3)(maps, kernel), plain, atol=1e-5)


@pytest.mark.parametrize(
    "config",
    [
        {"downsample_in_bottleneck": True},
        {"timm": True, "architecture": "resnetblur50"},
    ],
)
def test_variants_that_compute_something_else_are_refused(tmp_path, config):
    with pytest.raises(InputError, match="not supported"):
        load_backbone(tiny.resnet(tmp_path / "model", **config))


def test_dinov2_needs_a_multiple_of_its_patch(tmp_path):
    with pytest.raises(InputError, match="multiple of 14, such as 56"):
        load_backbone(tiny.dinov2(tmp_path / "model"), image_size=50)


def test_damaged_and_missing_weights_are_named(tmp_path):
    name = tiny.resnet(tmp_path / "model")
    weights = tmp_path / "model/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        load_backbone(name)
    weights.unlink()
    with pytest.raises(InputError, match=r"model\.safetensors is missing"):
        load_backbone(name)
    with pytest.raises(InputError, match="no folder"):
        load_backbone(str(tmp_path / "absent"))


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "clip"},
        {"model_type": "dinov2", "use_swiglu_ffn": True},
        {"model_type": "bert", "hidden_act": "relu"},
    ],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights(
    tmp_path, monkeypatch, config
):
    (path := tmp_path / "config.json").write_text(json.dumps(config))
    asked = []
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, file: asked.append(file) or path
    )
    with pytest.raises(InputError, match="not supported"):
        load_backbone("someone/large-model")
    with pytest.raises(InputError, match="not a standard BERT"):
        encode_phrases("someone/large-model", ["red"])
    assert asked == ["config.json"] * 2


def test_the_first_berts_names_for_layer_norm_are_read(tmp_path):
    name = tiny.bert(tmp_path / "bert")
    tensors = {
        "bert."
        + x.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): y
        for x, y in load_file(f"{name}/model.safetensors").items()
    }
    save_file(tensors, f"{name}/model.safetensors")
    found = encode_phrases(name, ["red wing", "long bill", "zzz"])
    np.testing.assert_allclose(found[:, :2], tiny.BERT_OUTPUTS, atol=1e-4)
