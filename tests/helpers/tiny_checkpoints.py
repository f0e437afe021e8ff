"""Small models with seeded random weights, in each library's naming."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

PIXELS = np.random.default_rng(0).integers(256, size=(2, 42, 42, 3), dtype=np.uint8)
TORCH_OUTPUTS = Path(__file__).parents[1] / "fixtures/tiny_backbones.npz"
DEPTHS, WIDTHS = [1, 2, 1, 2], [8, 12, 16, 20]


def save(folder, shapes, config):
    rng = np.random.default_rng(0)
    tensors = {}
    for name, shape in shapes.items():
        if len(shape) > 1:
            values = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        else:
            values = rng.uniform(
                -0.3 if name.endswith(("bias", "mean")) else 0.5, 1, shape
            )
        tensors[name] = values.astype(np.float32)
    folder.mkdir(parents=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def resnet(folder, *, layer_type="bottleneck", timm=False, **more_config):
    shapes = {}

    def add(timm_names, name, inputs, outputs, size):
        conv, norm = (
            timm_names if timm else (f"{name}.convolution", f"{name}.normalization")
        )
        shapes[f"{conv}.weight"] = (outputs, inputs, size, size)
        for part in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{norm}.{part}"] = (outputs,)

    old = 6
    add(("conv1", "bn1"), "embedder.embedder", 3, old, 7)
    for stage, (depth, new) in enumerate(zip(DEPTHS, WIDTHS, strict=True)):
        for block in range(depth):
            short, long = (
                f"layer{stage + 1}.{block}",
                f"encoder.stages.{stage}.layers.{block}",
            )
            convs = [(old, new, 3), (new, new, 3)]
            if layer_type == "bottleneck":
                convs = [
                    (old, new // 4, 1),
                    (new // 4, new // 4, 3),
                    (new // 4, new, 1),
                ]
            for index, conv in enumerate(convs):
                names = (f"{short}.conv{index + 1}", f"{short}.bn{index + 1}")
                add(names, f"{long}.layer.{index}", *conv)
            if block == 0:
                names = (f"{short}.downsample.0", f"{short}.downsample.1")
                add(names, f"{long}.shortcut", old, new, 1)
            old = new
    config = {
        "model_type": "resnet",
        "layer_type": layer_type,
        "embedding_size": 6,
        "depths": DEPTHS,
        "hidden_sizes": WIDTHS,
    }
    return save(
        folder, shapes, ({"architecture": "resnet26"} if timm else config) | more_config
    )


def dinov2(folder, width=12):
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.mask_token": (1, width),
        "embeddings.position_embeddings": (1, 26, width),
    }
    layers = {
        "embeddings.patch_embeddings.projection": (width, 3, 14, 14),
        "layernorm": (width,),
    }
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for name in (
            "attention.query",
            "attention.key",
            "attention.value",
            "output.dense",
        ):
            layers[f"{layer}.attention.{name}"] = (width, width)
        layers[f"{layer}.mlp.fc1"] = (4 * width, width)
        layers[f"{layer}.mlp.fc2"] = (width, 4 * width)
        for index in (1, 2):
            layers[f"{layer}.norm{index}"] = (width,)
            shapes[f"{layer}.layer_scale{index}.lambda1"] = (width,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    config = {
        "model_type": "dinov2",
        "hidden_size": width,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
        "layer_norm_eps": 1e-6,
        "patch_size": 14,
        "image_size": 70,
    }
    return save(folder, shapes, config)


def bert(folder, width=6):
    words = ["[PAD]", "[UNK]", "red", "wing", "long", "bill"]
    shapes = {
        f"embeddings.{name}_embeddings.weight": (count, width)
        for name, count in {"word": len(words), "position": 4, "token_type": 2}.items()
    }
    layers = {"embeddings.LayerNorm": (width,)}
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            layers[f"{layer}.attention.{name}"] = (width, width)
        layers[f"{layer}.intermediate.dense"] = (8, width)
        layers[f"{layer}.output.dense"] = (width, 8)
        for name in ("attention.output", "output"):
            layers[f"{layer}.{name}.LayerNorm"] = (width,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    config = {
        "model_type": "bert",
        "vocab_size": len(words),
        "max_position_embeddings": 4,
        "hidden_size": width,
        "intermediate_size": 8,
        "hidden_act": "gelu",
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "layer_norm_eps": 1e-12,
    }
    name = save(folder, shapes, config)
    tokenizer = Tokenizer(
        models.WordLevel({x: i for i, x in enumerate(words)}, "[UNK]")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(f"{name}/tokenizer.json")
    return name


def siglip(folder, width=12):
    """Its images are 2 pixels wider than their patches, as some real ones are."""
    words = ["<pad>", "</s>", "<unk>", "red", "lime", "blue", "photo"]
    head = "vision_model.head"
    shapes = {
        "text_model.embeddings.token_embedding.weight": (len(words), 8),
        "text_model.embeddings.position_embedding.weight": (6, 8),
        "vision_model.embeddings.position_embedding.weight": (25, width),
        f"{head}.probe": (1, 1, width),
        f"{head}.attention.in_proj_weight": (3 * width, width),
        f"{head}.attention.in_proj_bias": (3 * width,),
        "logit_scale": (1,),
        "logit_bias": (1,),
    }
    layers = {
        "text_model.final_layer_norm": (8,),
        "text_model.head": (width, 8),
        "vision_model.embeddings.patch_embedding": (width, 3, 8, 8),
        "vision_model.post_layernorm": (width,),
        f"{head}.attention.out_proj": (width, width),
        f"{head}.layernorm": (width,),
        f"{head}.mlp.fc1": (10, width),
        f"{head}.mlp.fc2": (width, 10),
    }
    config = {"model_type": "siglip"}
    for tower, size in ("text", 8), ("vision", width):
        for layer in (f"{tower}_model.encoder.layers.{x}" for x in (0, 1)):
            for name in ("q", "k", "v", "out"):
                layers[f"{layer}.self_attn.{name}_proj"] = (size, size)
            layers |= {f"{layer}.layer_norm{x}": (size,) for x in (1, 2)}
            layers |= {f"{layer}.mlp.fc1": (10, size), f"{layer}.mlp.fc2": (size, 10)}
        config[f"{tower}_config"] = {
            "hidden_size": size,
            "intermediate_size": 10,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
        }
    config["vision_config"] |= {"image_size": 42, "patch_size": 8}
    config["text_config"] |= {
        "vocab_size": len(words),
        "max_position_embeddings": 6,
        "projection_size": width,
    }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    name = save(folder, shapes, config)
    tokenizer = Tokenizer(
        models.WordLevel({x: i for i, x in enumerate(words)}, "<unk>")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", 1)]
    )
    tokenizer.save(f"{name}/tokenizer.json")
    (folder / "tokenizer_config.json").write_text('{"pad_token": "</s>"}')
    (folder / "preprocessor_config.json").write_text('{"resample": 2}')
    return name


# PyTorch's first two numbers for "red wing", "long bill" and "zzz".
BERT_OUTPUTS = [[0.67419, 0.17587], [0.65764, 0.16228], [0.72592, 0.20519]]

# By name: how to write the checkpoint, and the last stride.
CASES = {
    "bottleneck": (resnet, 1),
    "basic": (lambda folder, **x: resnet(folder, layer_type="basic", **x), 2),
    "dinov2": (dinov2, 1),
}
