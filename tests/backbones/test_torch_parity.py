"""Optional: needs torch, transformers and timm, and downloads about 3 GB.

Run as a script, it writes the PyTorch outputs that test_backbones.py compares with.
"""

import json
import runpy
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tiny_checkpoints as tiny
from released_reference import REFERENCE, as_params

from hrt_jax.backbones import load_backbone
from hrt_jax.backbones.image_text import ImageText
from hrt_jax.models.layers import unit
from hrt_jax.semantics.sentence_encoder import encode_phrases

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
timm = pytest.importorskip("timm")


def torch_features(model, pixels, last_stride):
    images = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    images = torch.tensor(images).float().permute(0, 3, 1, 2)
    model.eval().requires_grad_(False)
    if isinstance(model, transformers.Dinov2Model):
        tokens = model(images).last_hidden_state.numpy()
        return tokens[:, 1:], tokens[:, 0]
    is_timm = isinstance(model, timm.models.ResNet)
    for layer in (model.layer4 if is_timm else model.encoder.stages[-1]).modules():
        if getattr(layer, "stride", None) == (2, 2):
            layer.stride = (last_stride, last_stride)
    maps = (
        model.forward_features(images) if is_timm else model(images).last_hidden_state
    )
    patches = maps.flatten(2).mT.numpy()
    return patches, patches.mean(axis=1)


def assert_parity(name, model, size, last_stride):
    pixels = np.random.default_rng(0).integers(256, size=(1, size, size, 3), dtype="u1")
    ours = load_backbone(name, image_size=size, last_stride=last_stride)(pixels)
    theirs = torch_features(model, pixels, last_stride)
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("name", "size", "last_stride"),
    [
        ("microsoft/resnet-50", 224, 1),
        ("microsoft/resnet-50", 224, 2),
        ("timm/resnet18.a1_in1k", 224, 1),
        ("facebook/dinov2-small", 224, 1),
        ("facebook/dinov2-small", 532, 1),
        ("facebook/dinov2-base", 98, 1),
    ],
)
def test_pretrained_models(name, size, last_stride):
    if name.startswith("timm/"):
        model = timm.create_model(name.removeprefix("timm/"), pretrained=True)
    else:
        model = transformers.AutoModel.from_pretrained(name)
    assert_parity(name, model, size, last_stride)


def test_resnet101_on_random_weights(tmp_path):
    from safetensors.torch import save_file

    torch.manual_seed(0)
    model = timm.create_model("resnet101", zero_init_last=False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.running_var):
                values.data.uniform_(0.5, 1)
            for values in (layer.bias, layer.running_mean):
                values.data.normal_(0, 0.2)
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnet101"}))
    assert_parity(str(tmp_path), model, 224, last_stride=1)


def torch_sentences(name, tokens):
    model = transformers.AutoModel.from_pretrained(name).eval().requires_grad_(False)
    return np.array([model(torch.tensor([x]))[0][0].mean(0).numpy() for x in tokens])


def test_sentence_models(tmp_path):
    name, phrases = "sentence-transformers/all-MiniLM-L6-v2", ["spatulate bill", "red"]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(phrases)["input_ids"]
    expected = torch_sentences(name, tokens)
    np.testing.assert_allclose(encode_phrases(name, phrases), expected, atol=1e-4)
    expected = torch_sentences(tiny.bert(tmp_path / "bert"), [[2, 3], [4, 5], [1]])
    np.testing.assert_allclose(tiny.BERT_OUTPUTS, expected[:, :2], atol=1e-5)


def tiny_outputs(folder):
    outputs = {}
    for case, (write, last_stride) in tiny.CASES.items():
        model = transformers.AutoModel.from_pretrained(write(folder / case))
        regions, summary = torch_features(model, tiny.PIXELS, last_stride)
        outputs |= {f"{case}/regions": regions, f"{case}/summary": summary}
    return outputs


def test_the_stored_outputs_are_pytorchs(tmp_path):
    with np.load(tiny.TORCH_OUTPUTS) as stored:
        for name, expected in tiny_outputs(tmp_path).items():
            np.testing.assert_allclose(stored[name], expected, 1e-5, 1e-5)


@pytest.mark.parametrize("variant", ["released", ""])
def test_the_benchmarks_pytorch_model_is_ours(float64, config_of, variant):
    import jax

    from hrt_jax.models import MODELS, Classes, Inputs
    from hrt_jax.settings import flatten
    from hrt_jax.training.step import Batch, Trainer

    config = config_of("cub", variant)
    config.model.primary_capsules = 6
    params = as_params("param")
    if not variant:
        routing = params["attribute_routing"]
        routing["transform"] = routing["transform"][..., :1]
        layer = np.random.default_rng(0).normal(size=(6, 25))
        params["patch_routing"] |= {
            "activation_layer": layer,
            "beta": 0.3,
            "gamma": 0.2,
        }
    params = jax.tree.map(np.asarray, params)
    patches, labels, vectors, is_unseen = (
        REFERENCE[f"input/{name}"]
        for name in ("patches", "labels", "class_attributes", "is_unseen")
    )
    classes = Classes(vectors, is_unseen)
    batch = Batch(Inputs(patches, np.ones(patches.shape[:2], bool), None), labels)
    trainer = Trainer(MODELS["hrt"](config, params["attribute_vectors"]), config, 1)
    gradient = jax.jit(jax.grad(trainer.loss, has_aux=True))
    grads, _ = gradient(params, batch, classes)

    peer = runpy.run_path(
        str(Path(__file__).parents[2] / "tools/benchmarks/torch_hrt.py")
    )
    weights = {
        k: torch.tensor(v, requires_grad=True) for k, v in flatten(params).items()
    }
    tensors = map(torch.tensor, (patches, labels, *classes))
    peer["Model"](config).loss(weights, *tensors).backward()
    for name, grad in flatten(grads).items():
        np.testing.assert_allclose(weights[name].grad, grad, 1e-6, 1e-12, err_msg=name)


def test_the_benchmarks_pytorch_kernels_are_ours(float64):
    from hrt_jax.routing import em_routing, inverted_routing

    path = Path(__file__).parents[2] / "tools/benchmarks/torch_routing.py"
    peer, rng = runpy.run_path(str(path)), np.random.default_rng(0)
    votes, activations, parents = map(rng.random, [(9, 3, 4), 9, (3, 4)])
    for name, second, ours in [
        (
            "em",
            activations,
            em_routing(votes, activations, num_iters=3, background=True),
        ),
        ("inverted", parents, inverted_routing(votes, parents, num_iters=3)),
    ]:
        found = peer[f"{name}_routing"](
            torch.tensor(votes[None]), torch.tensor(second[None]), 3
        )
        np.testing.assert_allclose(found[0], ours.parents, atol=1e-8)


@pytest.mark.parametrize("name", ["siglip", "siglip2"])
def test_siglip_matches_transformers(name):
    name, texts = f"google/{name}-base-patch16-224", ["a crow, a bird.", "größe " * 90]
    pixels = np.random.default_rng(0).integers(256, size=(1, 224, 224, 3), dtype="u1")
    tokens = transformers.AutoTokenizer.from_pretrained(name)(
        texts, padding="max_length", max_length=64, truncation=True, return_tensors="pt"
    )
    images = torch.tensor(pixels / 127.5 - 1).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(name)(tokens.input_ids, images)
    model = ImageText(name)
    ours = model.image_tower()(pixels)[1], np.array(list(model.encode(texts)))
    np.testing.assert_allclose(unit(ours[0]), theirs.image_embeds, atol=1e-5)
    np.testing.assert_allclose(unit(ours[1]), theirs.text_embeds, atol=1e-5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        np.savez(tiny.TORCH_OUTPUTS, **tiny_outputs(Path(folder)))
